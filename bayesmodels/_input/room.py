"""The limit on the size of one result."""

MAX_BYTES = 2 * 2**30
"""The most memory that one requested result may take."""


def require_room(n_floats: float, what: str, advice: str) -> None:
    """Refuse at once a result of more than `MAX_BYTES`."""
    if 8 * n_floats > MAX_BYTES:
        raise ValueError(
            f"{what} would take {8 * n_floats / 2**30:,.1f} GiB, "
            f"over the limit of {MAX_BYTES / 2**30:g} GiB; {advice}"
        )
