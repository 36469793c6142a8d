"""Finding values of the unknowns at which the data say nothing of a diffuse state.

Integrating out flat states multiplies the likelihood by det(XᵀX)^−½, where X holds each
observation's loadings on those states. Where an unknown can take that determinant to zero, the
posterior is improper, unless the prior vanishes there fast enough.
"""

from collections.abc import Callable, Mapping

import numpy as np
from scipy import optimize

from bayesmodels._backend.priors import Prior, brief
from bayesmodels._backend.types import Stacks
from bayesmodels._core.fitting import Coordinates
from bayesmodels._input.series import Series
from bayesmodels.exact.domains import Interval
from bayesmodels.exact.kalman import likelihood
from bayesmodels.exact.kalman.system import Sequences, System
from bayesmodels.models.kalman.likelihood import sequences

_FAR = 10.0  # in unconstrained coordinates; farther out, rounding error blurs the determinant
_SINGULAR = 1e6  # the log weight of a point at which X has lost rank


def require_identifiable(
    system_at: Callable[[Stacks], System],
    data: Series,
    coordinates: Coordinates,
    priors: Mapping[str, Prior],
) -> None:
    """Refuse unknowns that can make a diffuse state unobservable, or that empty rows inform."""
    if (found := _find_singularity(system_at, sequences(data), coordinates, priors)) is not None:
        where = ", ".join(f"{name} = {brief(np.round(x, 4) + 0.0)}" for name, x in found.items())
        raise ValueError(
            f"the posterior is improper: near {where} a diffuse state cannot be identified from "
            "the data, and the diffuse likelihood grows without bound. Use "
            'initial_cov="stationary", a choice for each state such as ["diffuse", "stationary"], '
            "or a finite initial_cov"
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
            "y begins with rows that are entirely missing, which under a diffuse start would count "
            "as evidence for a transition that shrinks the state. Drop those rows, or use a "
            '"stationary" or finite initial_cov'
        )


def _log_volume(system: System, data: Sequences) -> tuple[float, int]:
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


def _find_singularity(
    system_at: Callable[[Stacks], System],
    data: Sequences,
    coordinates: Coordinates,
    priors: Mapping[str, Prior],
) -> dict[str, np.ndarray] | None:
    """Values at which prior × det(XᵀX)^−½ is unbounded, or None if a search finds none."""
    rng, size = np.random.default_rng(0), len(coordinates.start)
    starts = coordinates.start + rng.normal(size=(4, size)) * np.array([[0.3], [1], [4], [4]])
    starts[3] = 2 * coordinates.start - starts[2]
    example = system_at(coordinates.stacks(starts[:1]))
    rank = _log_volume(example, data)[1]

    # Search on the first rows alone, where the determinant has the fewest local extrema.
    diffuse_rows = likelihood.one_step(example, data).diffuse_variance.any(axis=1)[data.order]
    early = data.y.copy()
    for start, stop in zip(data.bounds, data.bounds[1:], strict=False):
        last = np.max(np.flatnonzero(diffuse_rows[start:stop]), initial=0)
        early[data.order[start + last + 1 + example.transition.shape[1] : stop]] = np.nan

    limits = coordinates.start - _FAR, coordinates.start + _FAR

    def log_weight(point: np.ndarray, rows: Sequences) -> float:
        stacks = coordinates.stacks(np.clip(point, *limits)[None])
        with np.errstate(all="ignore"):
            value, found = _log_volume(system := system_at(stacks), rows)
            for name, prior in priors.items():
                log_density = prior.log_density(stacks[name], {})[0]
                if isinstance(domain := prior.domain, Interval):
                    log_density += domain.log_slope(domain.unconstrain(stacks[name])).sum()
                value += 0.9 * log_density  # so that a tail that merely levels off still rises
        if 0 <= found < rank and np.isfinite(value) and np.isfinite(system.transition).all():
            return _SINGULAR
        return value if np.isfinite(value) else -_SINGULAR

    settings = {"xatol": 1e-7, "fatol": 1e-3, "maxfev": 150 * size, "adaptive": size > 2}
    for start in starts:
        point = optimize.minimize(
            lambda u: -log_weight(u, data._replace(y=early)),
            start,
            method="Nelder-Mead",
            options={**settings, "initial_simplex": np.vstack([start, start + 0.5 * np.eye(size)])},
        ).x
        point = np.clip(point, *limits)
        top, offset = log_weight(point, data), 1e-3 * rng.normal(size=size)
        spike = top > 3 + max(log_weight(point + offset, data), log_weight(point - offset, data))
        shift = point - coordinates.start
        far = np.abs(shift).max() > _FAR - 1
        rising = far and top > log_weight(coordinates.start + 0.8 * shift, data) + 0.05
        if top == _SINGULAR or spike or rising:
            return {name: stack[0] for name, stack in coordinates.stacks(point[None]).items()}
    return None
