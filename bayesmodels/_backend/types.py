"""Names for what PyMC and PyTensor hand around. Importing them loads neither library."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from bayesmodels._input.types import DataLike

if TYPE_CHECKING:
    import pymc as pm
    from pytensor.tensor import TensorVariable

type Tensor = TensorVariable
"""A PyTensor variable. PyMC's distributions and random variables are such variables."""

type PyMCModel = pm.Model

type Operand = np.ndarray | Tensor
"""An array or a tensor, in code that works on either."""

type Parameter = DataLike | Tensor | None
"""A known value, a prior, a variable of an enclosing model, or None for the default prior."""

type Values = Mapping[str, Tensor | np.ndarray]
"""Parameters by name. Known ones have their own shape; others have one more axis in front."""

type Stacks = dict[str, np.ndarray]
"""Values of the unknown parameters, each with one more axis in front."""
