"""Finding values of the unknowns that hide a diffuse state from the data.

Integrating out flat states multiplies the likelihood by det(XᵀX)^−½, where X holds each
observation's loadings on those states. Where an unknown can take that determinant to zero, the
posterior is improper, unless the prior vanishes there fast enough.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import optimize

from bayesmodels._backend.priors import Prior, brief
from bayesmodels._backend.types import Stacks
from bayesmodels._core.fitting import Coordinates
from bayesmodels._input.series import Series
from bayesmodels.exact.domains import Interval
from bayesmodels.exact.kalman import likelihood
from bayesmodels.exact.kalman.system import Sequences, System
from bayesmodels.models.kalman.gaussian_sequence import sequences

_FAR = 10.0  # in unconstrained coordinates; farther out, rounding error blurs the determinant


def require_visible(
    system_at: Callable[[Stacks], System], data: Series, coordinates: Coordinates,
    priors: Mapping[str, Prior],
) -> None:  # fmt: skip
    """Refuse unknowns that can hide a diffuse state, or that rows with no data would inform."""
    if (found := _hiding_place(system_at, sequences(data), coordinates, priors)) is not None:
        where = ", ".join(f"{name} = {brief(np.round(x, 4) + 0.0)}" for name, x in found.items())
        raise ValueError(
            f"the posterior is improper: near {where} the data cannot see a diffuse state, and "
            'the diffuse likelihood grows without bound. Use initial_cov="stationary", a word '
            'for each state as in ["diffuse", "stationary"], or a proper initial_cov'
        )
    if not (empty := data.before_first_value().all(axis=1)).any():
        return
    volumes = []
    for point in coordinates.starts(2):
        system = system_at(coordinates.stacks(point[None]))
        flat = np.isinf(np.diag(system.initial_cov[0]))
        steps = system.transition[empty] if len(system.transition) > 1 else system.transition
        volumes.append(np.abs(np.linalg.det(steps[:, flat][:, :, flat])))
    if not np.allclose(volumes[0], volumes[1], rtol=1e-9, atol=0):
        raise ValueError(
            "y begins with rows that are all gaps, which under a diffuse start would count as "
            "evidence for a transition that shrinks the state. Drop those rows, or use a "
            '"stationary" or proper initial_cov'
        )


def _inflation(system: System, data: Sequences) -> tuple[float, int]:
    """−½ log det(XᵀX) up to a constant, and the rank of X."""
    _, p, m = system.observation.shape
    probe = system._replace(
        transition_offset=np.zeros((1, m)),
        transition_cov=np.zeros((1, m, m)),
        observation_offset=np.zeros((1, p)),
        observation_cov=np.eye(p)[None],
        initial_mean=np.zeros_like(system.initial_mean),
        initial_cov=np.where(system.initial_cov == np.inf, np.inf, 0.0),
    )
    step = likelihood.one_step(probe, data._replace(y=data.y * 0))
    diffuse = step.diffuse_variance > 0
    variances = np.where(diffuse, step.diffuse_variance, step.variance)
    return -0.5 * float(np.log(variances[variances > 0]).sum()), int(diffuse.sum())


def _hiding_place(
    system_at: Callable[[Stacks], System], data: Sequences, coordinates: Coordinates,
    priors: Mapping[str, Prior],
) -> dict[str, np.ndarray] | None:  # fmt: skip
    """Values at which prior × det(XᵀX)^−½ blows up, or None if a search finds none."""
    rng, size = np.random.default_rng(0), len(coordinates.start)
    starts = coordinates.start + rng.normal(size=(4, size)) * np.array([[0.3], [1], [4], [4]])
    starts[3] = 2 * coordinates.start - starts[2]
    example = system_at(coordinates.stacks(starts[:1]))
    rank = _inflation(example, data)[1]

    # Search on the first rows alone, where the determinant has the fewest bumps.
    diffuse_rows = likelihood.one_step(example, data).diffuse_variance.any(axis=1)[data.order]
    early = data.y.copy()
    for start, stop in zip(data.bounds, data.bounds[1:], strict=False):
        last = np.max(np.flatnonzero(diffuse_rows[start:stop]), initial=0)
        early[data.order[start + last + 1 + example.transition.shape[1] : stop]] = np.nan

    def height(point: np.ndarray, rows: Sequences) -> float:
        point = np.clip(point, coordinates.start - _FAR, coordinates.start + _FAR)
        stacks = coordinates.stacks(point[None])
        with np.errstate(all="ignore"):
            value, found = _inflation(system_at(stacks), rows)
            for name, prior in priors.items():
                log_density = prior.log_density(stacks[name], {})[0]
                if isinstance(domain := prior.domain, Interval):
                    log_density += domain.log_slope(domain.unconstrain(stacks[name])).sum()
                value += 0.9 * log_density  # so that a tail that merely levels off still rises
        if (
            0 <= found < rank
            and np.isfinite(value)
            and np.isfinite(system_at(stacks).transition).all()
        ):
            return 1e6
        return value if np.isfinite(value) else -1e6

    for start in starts:
        options: dict[str, Any] = {
            "xatol": 1e-7,
            "fatol": 1e-3,
            "maxfev": 150 * size,
            "adaptive": size > 2,
        }
        options["initial_simplex"] = np.vstack([start, start + 0.5 * np.eye(size)])
        point = optimize.minimize(
            lambda u: -height(u, data._replace(y=early)),
            start,
            method="Nelder-Mead",
            options=options,
        ).x
        point = np.clip(point, coordinates.start - _FAR, coordinates.start + _FAR)
        top, nudge = height(point, data), 1e-3 * rng.normal(size=size)
        spike = top > 3 + max(height(point + nudge, data), height(point - nudge, data))
        runaway = (
            np.abs(point - coordinates.start).max() > _FAR - 1
            and top > height(coordinates.start + 0.8 * (point - coordinates.start), data) + 0.05
        )
        if top == 1e6 or spike or runaway:
            return {name: stack[0] for name, stack in coordinates.stacks(point[None]).items()}
    return None
