"""Which rows show the diffuse start, and whether together they show all of it. NumPy only."""

import numpy as np
from numpy import ndarray

_NEW = 1e-10  # a row shows something new if this share of it lies outside the earlier rows' span
_COLLINEAR = 1e-8


def effects_of_start(transition: ndarray, loading: ndarray, steps: int) -> ndarray:
    """loading · Aᵗ for each step t: how each state at the start moves y then."""
    rows, power = loading[None], transition
    while len(rows) < steps:
        rows, power = np.vstack([rows, rows[: steps - len(rows)] @ power]), power @ power
    return rows


def hidden_direction(effects: ndarray) -> ndarray | None:
    """A change of the start that moves none of these rows, with each state in its own units."""
    lengths = np.linalg.norm(effects, axis=0)
    if not effects.shape[1]:
        return None
    if (unseen := lengths < _COLLINEAR).any():
        return unseen.astype(float)
    _, sizes, directions = np.linalg.svd(np.linalg.qr(effects / lengths, mode="r"))
    full = len(sizes) == effects.shape[1] and sizes[-1] > _COLLINEAR * sizes[0]
    return None if full else directions[-1]


def pivots(effects: ndarray) -> list[int]:
    """The rows that lie outside the span of those before them."""
    k, found, done = effects.shape[1], list[int](), 0
    basis, block = np.empty((0, k)), 4 * k
    while len(found) < k and done < len(effects):
        rest = rows = effects[done : done + block]
        for _ in range(2):
            rest = rest - rest @ basis.T @ basis
        lengths = np.linalg.norm(rest, axis=1)
        if not (new := lengths > _NEW * np.linalg.norm(rows, axis=1)).any():
            done, block = done + block, 2 * block
            continue
        first = int(np.argmax(new))
        basis = np.vstack([basis, rest[first] / lengths[first]])
        found.append(done + first)
        done += first + 1
    return found
