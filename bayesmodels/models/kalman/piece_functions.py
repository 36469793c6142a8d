"""Pieces of a linear Gaussian model that are functions of the user's unknowns."""

from collections.abc import Callable, Mapping

import numpy as np

from bayesmodels._backend.symbolic import has_tensor
from bayesmodels._backend.types import Tensor, Values
from bayesmodels.models.kalman.system_matrices import read_piece

type Shapes = Mapping[str, tuple[int, ...]]


def at_numbers(name: str, function: Callable[..., object], values: Values) -> np.ndarray:
    """The piece at known values, checked as if given as numbers. Plain code needs no PyTensor."""
    try:
        with np.errstate(all="ignore"):
            made = function(**{key: np.array(value)[()] for key, value in values.items()})
    except (AttributeError, TypeError):  # it uses methods that only tensors have
        import pytensor.tensor as pt

        made = at_tensors(name, function, {k: pt.as_tensor(np.array(v)) for k, v in values.items()})
    if has_tensor(made):
        from bayesmodels._backend.graphs import as_tensor

        with np.errstate(all="ignore"):
            made = as_tensor(made).eval(mode="FAST_COMPILE")
    try:
        return read_piece(name, made)
    except ValueError as error:
        where = ", ".join(f"{key}={np.asarray(value).tolist()}" for key, value in values.items())
        raise ValueError(f"{error}, at {where}") from None


def at_tensors(name: str, function: Callable[..., object], variables: Values) -> Tensor:
    """The piece as a PyTensor graph."""
    from bayesmodels._backend.graphs import random_ancestors
    from bayesmodels.models.kalman._pymc.linear_gaussian import as_piece

    try:
        made = function(**variables)
        piece = as_piece(name, made.tolist() if isinstance(made, np.ndarray) else made)
    except (AttributeError, TypeError, ValueError, NotImplementedError) as error:
        raise TypeError(
            f"{name} must work on PyTensor variables: use pytensor.tensor's functions and nested "
            f"lists, not math or np.array. It raised {type(error).__name__}: {error}"
        ) from error
    if random_ancestors([piece])[1]:
        raise ValueError(f"{name} must not draw from a distribution; put that prior in parameters")
    return piece


def traced(
    name: str, function: Callable[..., object], shapes: Shapes
) -> tuple[list[Tensor], Tensor]:
    """New variables for the function's arguments, and the piece in terms of them."""
    import pytensor.tensor as pt

    from bayesmodels._backend.graphs import random_ancestors

    variables = {key: pt.tensor(dtype="float64", shape=shape) for key, shape in shapes.items()}
    piece = at_tensors(name, function, variables)
    if named := random_ancestors([piece])[0]:
        raise ValueError(
            f"{name} uses the variable {named[0].name!r} directly; pass it in parameters, and take "
            "it as an argument"
        )
    return list(variables.values()), piece


def over_stacks(
    name: str, function: Callable[..., object], shapes: Shapes
) -> Callable[..., np.ndarray]:
    """The piece as a function of stacks of its arguments, in the order of `shapes`."""
    from bayesmodels._backend.graphs import batched_function

    variables, piece = traced(name, function, shapes)
    evaluate = batched_function(variables, [piece])
    return lambda *stacks: evaluate(*stacks)[0]
