"""Finding values of the unknowns that hide a diffuse state from the data.

Integrating out flat states multiplies the likelihood by det(XᵀX)^−½, where X holds each
observation's loadings on those states. Where an unknown can take that determinant to zero, the
posterior is improper, unless the prior vanishes there fast enough.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import optimize

from bayesmodels.distributions.priors import Prior
from bayesmodels.exact.domains import Interval
from bayesmodels.exact.kalman import likelihood
from bayesmodels.exact.kalman.system import Sequences, System
from bayesmodels.models.fitting import Coordinates, Stacks

_FAR = 10.0  # in unconstrained coordinates; farther out, rounding error blurs the determinant


def inflation(system: System, data: Sequences) -> tuple[float, int]:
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


def hiding_place(
    system_at: Callable[[Stacks], System], data: Sequences, coordinates: Coordinates,
    priors: Mapping[str, Prior],
) -> dict[str, np.ndarray] | None:  # fmt: skip
    """Values at which prior × det(XᵀX)^−½ blows up, or None if a search finds none."""
    rng, size = np.random.default_rng(0), len(coordinates.start)
    starts = coordinates.start + rng.normal(size=(4, size)) * np.array([[0.3], [1], [4], [4]])
    starts[3] = 2 * coordinates.start - starts[2]
    example = system_at(coordinates.stacks(starts[:1]))
    rank = inflation(example, data)[1]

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
            value, found = inflation(system_at(stacks), rows)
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
