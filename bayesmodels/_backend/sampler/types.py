"""Names for what the sampler takes and gives. Importing them does not load PyMC."""

from collections.abc import Mapping
from typing import Any

import xarray as xr

type Options = Mapping[str, Any]
"""The options of `pm.sample`, by name."""

type Groups = dict[str, xr.Dataset]
"""The groups of a fit, by name."""
