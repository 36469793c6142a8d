"""Telling PyTensor variables from numbers, without importing PyTensor."""


def is_symbolic(*values: object) -> bool:
    """Whether any is a PyTensor variable."""
    return any(
        base.__module__.startswith("pytensor.") for value in values for base in type(value).__mro__
    )


def has_tensor(value: object) -> bool:
    """Whether this is a PyTensor variable, or nested lists with one in them."""
    return any(map(has_tensor, value)) if isinstance(value, list | tuple) else is_symbolic(value)
