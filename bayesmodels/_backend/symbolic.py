"""Telling PyTensor variables from numbers, without importing PyTensor."""

import numpy as np

from bayesmodels._backend.types import Operand


def is_symbolic(*values: object) -> bool:
    """Whether any is a PyTensor variable."""
    return any(
        base.__module__.startswith("pytensor.") for value in values for base in type(value).__mro__
    )


def has_tensor(value: object) -> bool:
    """Whether this is a PyTensor variable, or nested lists with one in them."""
    return any(map(has_tensor, value)) if isinstance(value, list | tuple) else is_symbolic(value)


def as_input_if_symbolic(array: np.ndarray, *partners: object) -> Operand:
    """`array` as an input of the compiled model if it is to meet a PyTensor variable."""
    if not is_symbolic(*partners):
        return array
    from bayesmodels._backend.scope import as_model_input

    return as_model_input(array)
