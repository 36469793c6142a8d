"""The E-step of EM for a linear Gaussian model, and the function that its M-step maximises.

The start, the transition and the observation are each a regression w = target − M z, with noise
covariance V. By Fisher's identity the likelihood's gradient holds the smoothed moments of the
noise: E[w zᵀ] = V ∂ℓ/∂M and E[w wᵀ] = V + 2 V (∂ℓ/∂V) V. Gaps need no special care.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from bayesmodels.exact.kalman import likelihood, square_root
from bayesmodels.exact.kalman.system import Sequences, System


class Equation(NamedTuple):
    """Smoothed moments of one regression, for each step along axis 0, or summed over all."""

    terms: ndarray  # how many steps each sum has
    matrix: ndarray  # M, with the offset as its last column
    noise: ndarray  # Σ E[w wᵀ]
    cross: ndarray  # Σ E[w zᵀ]
    regressors: ndarray  # Σ E[z zᵀ]
    scale: ndarray  # each row's noise sd, or 1 where it has none
    noiseless: ndarray  # the projector on the directions without noise, in units of `scale`


def expectations(system: System[ndarray], data: Sequences) -> list[Equation]:
    """The moments of the transition, the observation and the start."""
    steps, copies = len(data.y), len(system.initial_mean)
    per_step = [any(len(piece) > 1 for piece in system[i : i + 3]) for i in (0, 3)]
    spread = [
        np.broadcast_to(piece, (steps, *piece.shape[1:])) if per_step[i // 3] else piece
        for i, piece in enumerate(system[:6])
    ]
    system = System._make([*spread, *system[6:]]).packed()
    gradient = likelihood.gradient(system, data)[1]
    states = square_root.smooth_states(system, data)
    if np.isinf(states.cov).any():
        raise ValueError("EM needs data that determine every diffuse state; these do not")
    z = np.pad(states.mean, ((0, 0), (0, 0), (0, 1)), constant_values=1)
    squares = z.mT @ z + np.pad(states.cov.sum(axis=1), ((0, 0), (0, 1), (0, 1)))
    moves = np.ones(steps)
    moves[data.order[data.bounds[1:] - 1]] = 0

    starts = np.full((copies, 1, 1), len(data.bounds) - 1.0)
    regressors = [squares * moves[:, None, None], squares]
    regressors = [
        x if each else x.sum(axis=0)[None] for x, each in zip(regressors, per_step, strict=True)
    ]
    equations = []
    for zz, (M, V), (gM, gV) in zip(
        [*regressors, starts], _regressions(system), _regressions(gradient), strict=True
    ):
        count = zz[:, -1, -1]
        scale = np.sqrt(np.einsum("tii->ti", V))
        scale = np.where(scale > 0, scale, 1)
        values, vectors = np.linalg.eigh(V / scale[:, :, None] / scale[:, None, :])
        noiseless = (vectors * (values < 1e-13)[:, None, :]) @ vectors.mT
        noise = count[:, None, None] * V + 2 * V @ gV @ V
        equations.append(Equation(count, M, noise, V @ gM, zz, scale, noiseless))
    return equations


def expected_log_density(equations: list[Equation], systems: System[ndarray]) -> ndarray:
    """E[log p(states, y)] up to a constant, for each system of a stack."""
    total = np.zeros(())
    for equation, (M, V) in zip(equations, _regressions(systems), strict=True):
        if M.ndim == V.ndim == 3:
            continue  # it holds no unknown
        shift = M - equation.matrix
        mixed = shift @ equation.cross.mT
        squares = equation.noise - mixed - mixed.mT + shift @ equation.regressors @ shift.mT
        units = equation.scale[:, :, None] * equation.scale[:, None, :]
        full = V / units + equation.noiseless
        sign, log_det = np.linalg.slogdet(full)
        usable = (sign > 0) & np.isfinite(log_det)
        full = np.where(usable[..., None, None], full, np.eye(full.shape[-1]))
        traces = np.einsum("...ii", np.linalg.solve(full, squares / units))
        terms = equation.terms * log_det + traces
        total = total - 0.5 * np.where(usable, terms, np.inf).sum(axis=-1)
    return total


def moves_without_noise(equations: list[Equation], systems: System[ndarray]) -> ndarray:
    """Whether each system of a stack changes an equation where it has no noise.

    The smoothed states satisfy such an equation exactly, so EM could never change it.
    """
    moved = np.zeros((), bool)
    for equation, (M, V) in zip(equations, _regressions(systems), strict=True):
        for change in (M - equation.matrix, V - V[:1] if V.ndim > 3 else 0 * V):
            change = change / equation.scale[:, :, None] * (equation.terms > 0)[:, None, None]
            part = np.abs(equation.noiseless @ change).max(axis=(-3, -2, -1))
            moved = moved | (part > 1e-6 * np.abs(change).max(axis=(-3, -2, -1)))
    return moved


def _regressions(system: System[ndarray]) -> list[tuple[ndarray, ndarray]]:
    """(M, V) of each equation. A diffuse state's start counts as having no noise."""
    A, c, Q, B, d, R, a0, P0 = system
    start = a0[..., None], np.where(np.isinf(P0), 0, P0)
    return [(_with_offset(A, c), Q), (_with_offset(B, d), R), start]


def _with_offset(matrix: ndarray, offset: ndarray) -> ndarray:
    """`matrix` with `offset` as one more column."""
    lead = np.broadcast_shapes(matrix.shape[:-1], offset.shape)
    parts = [np.broadcast_to(x, (*lead, x.shape[-1])) for x in (matrix, offset[..., None])]
    return np.concatenate(parts, axis=-1)
