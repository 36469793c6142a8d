"""Names for the forms in which users hold their data."""

from collections.abc import Hashable, Sequence

import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

type DataLike = ArrayLike | pd.Series | pd.DataFrame | pd.Index | xr.DataArray | Sequence[object]
"""A number, a list, an array, or a column or table of pandas, Polars or xarray."""

type Coords = dict[str, pd.Index]
"""The labels along each named dimension."""

type Classes = tuple[Hashable, ...]
"""Every class of a classifier, in the order of its columns."""
