"""A random variable whose every draw is a whole series, made by one call of a kernel."""

import inspect
from collections.abc import Mapping

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.type_other import NoneTypeT

from bayesmodels._backend.graphs import Tensors
from bayesmodels._backend.kernel_op import Shapes
from bayesmodels._backend.symbolic import is_symbolic
from bayesmodels._backend.types import Parameter, Tensor
from bayesmodels._input.arrays import as_floats

ONE_SEQUENCE = (np.empty(0, np.int64), np.empty(0, np.int64))
"""The `order` and `bounds` that stand for one sequence of any length."""


class SeriesRV(RandomVariable):
    """Its first parameter, `like`, has the shape of one draw."""

    dtype = "float64"

    def draw_one(
        self, rng: np.random.Generator, like: np.ndarray, *parameters: np.ndarray
    ) -> np.ndarray:
        raise NotImplementedError

    def rng_fn(self, rng: np.random.Generator, *arguments: np.ndarray) -> np.ndarray:
        *parameters, wanted = arguments  # the last is the size: a tuple, or None
        pairs = list(zip(parameters, self.ndims_params, strict=True))
        size = np.broadcast_shapes(wanted or (), *(x.shape[: x.ndim - n] for x, n in pairs))
        stacks = [np.broadcast_to(x, (*size, *x.shape[x.ndim - n :])) for x, n in pairs]
        out = np.empty(stacks[0].shape)
        for index in np.ndindex(*size):
            like, *rest = (np.array(stack[index], order="C") for stack in stacks)
            out[index] = self.draw_one(rng, like, *rest).reshape(like.shape)
        return out

    def _infer_shape(
        self, size: Tensor, dist_params: Tensors, param_shapes: Shapes | None = None
    ) -> Tensors:
        """A shortcut for one series: the general rule's graph is slow to build."""
        ndims = tuple(parameter.ndim for parameter in dist_params)
        if isinstance(size.type, NoneTypeT) and ndims == tuple(self.ndims_params):
            return tuple(dist_params[0].shape if param_shapes is None else param_shapes[0])
        return super()._infer_shape(size, dist_params, param_shapes)


class SeriesDistribution(pm.distributions.Continuous):
    """Its `dist` is given the observed series as `_like`, and PyMC imputes none of its gaps."""

    def __new__(
        cls, name: str, *args: object, observed: Parameter = None, **kwargs: object
    ) -> Tensor:
        given = inspect.signature(cls.dist).bind_partial(*args).arguments | kwargs
        cls._require_aligned(given, observed)
        if observed is not None:
            if not is_symbolic(observed):
                observed = pt.as_tensor(as_floats(observed, "observed", gaps=True))
            kwargs["_like"] = observed
        return super().__new__(cls, name, *args, observed=observed, **kwargs)

    @staticmethod
    def _require_aligned(given: Mapping[str, object], observed: Parameter) -> None:
        """Refuse labels that would be paired with the wrong states, rows or columns."""


def is_one_column(value: Tensor, like: Tensor) -> bool:
    """Whether `value` is one series as a column, (time, 1), where the draws are plain vectors.

    If the draws have one step, it is instead several such series, one for each row.
    """
    return value.ndim > 1 and value.type.shape[-1] == 1 and like.type.shape[-1] != 1
