"""A random variable whose every draw is a whole series, made by one call of a kernel."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.type_other import NoneTypeT


class SeriesRV(RandomVariable):
    """Its first parameter, `like`, has the shape of one draw."""

    dtype = "float64"

    def draw_one(self, rng: np.random.Generator, like: np.ndarray, *parameters: Any) -> np.ndarray:
        raise NotImplementedError

    def rng_fn(self, rng: np.random.Generator, *arguments: Any) -> np.ndarray:
        *parameters, size = arguments
        pairs = list(zip(parameters, self.ndims_params, strict=True))
        size = np.broadcast_shapes(size or (), *(x.shape[: x.ndim - n] for x, n in pairs))
        stacks = [np.broadcast_to(x, (*size, *x.shape[x.ndim - n :])) for x, n in pairs]
        out = np.empty(stacks[0].shape)
        for index in np.ndindex(*size):
            like, *rest = (np.array(stack[index], order="C") for stack in stacks)
            out[index] = self.draw_one(rng, like, *rest).reshape(like.shape)
        return out

    def _infer_shape(self, size: Any, dist_params: Sequence[Any], param_shapes: Any = None) -> Any:
        """Spare one series the general rule, whose graph takes longer than the rest of a model."""
        ndims = tuple(parameter.ndim for parameter in dist_params)
        if isinstance(size.type, NoneTypeT) and ndims == tuple(self.ndims_params):
            return tuple(dist_params[0].shape if param_shapes is None else param_shapes[0])
        return super()._infer_shape(size, dist_params, param_shapes)


def is_one_column(value: Any, like: Any) -> bool:
    """Whether `value` is one series as a column, (time, 1), where the draws are plain vectors.

    If the draws have one step, it is instead several such series, one for each row.
    """
    return value.ndim > 1 and value.type.shape[-1] == 1 and like.type.shape[-1] != 1
