"""Choosing and running a route to PPCA's point estimates."""

from collections.abc import Mapping

import numpy as np

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.types import Tensor
from bayesmodels._core import inference
from bayesmodels._core.fitting import Convergence, warn_unconverged
from bayesmodels._input.series import Series
from bayesmodels.exact.optimize.maximize import neighbours, slopes
from bayesmodels.exact.ppca import low_rank, ppca_estimates
from bayesmodels.exact.ppca.low_rank import Point
from bayesmodels.exact.ppca.ppca_estimates import NO_NOISE, Estimate
from bayesmodels.exact.ppca.principal_axes import Frame, canonical, spectrum
from bayesmodels.models.ppca.loadings import PrincipalLoadings

type _Known = Mapping[str, Tensor]

METHODS = ("auto", "closed form", "em", "gradient")


def maximum_likelihood(
    data: Series, k: int, known: _Known, method: str, max_iterations: int
) -> inference.Estimate:
    """The values of the parameters that are not `known`."""
    y, gaps = data.values, np.isnan(data.values)
    closed = not gaps.any() and "loadings" not in known
    if method == "auto":
        method = "closed form" if closed else "em"
    if (empty := gaps.all(axis=0)).any() and not {"loadings", "mu"} <= set(known):
        raise ValueError(
            "y must have an observed value in every column for mle; got none in "
            f"{np.asarray(data.columns)[empty].tolist()}. Drop those, or use map"
        )
    if method == "closed form":
        if not closed:
            raise ValueError(
                'method="closed form" needs y without gaps, and the loadings left unknown; use '
                'method="em"'
            )
        point = ppca_estimates.closed_form(spectrum(y, k, known.get("mu")), known.get("noise_sd"))
        return _finished(y, Estimate(point, np.empty(0), True), known, "mle", method)
    y, starts = y[~gaps.all(axis=1)], ppca_estimates.em_starts(y, k, known)
    if method == "gradient":
        return _finished(y, _ascend(y, k, known, {}, max_iterations), known, "mle", method)
    try:
        with np.errstate(all="ignore"):
            runs = [ppca_estimates.em(y, start, known, max_iterations) for start in starts]
    except np.linalg.LinAlgError:  # the scores have no variance left
        raise _exact_fit("mle") from None
    best = max(run.trace[-1] for run in runs)
    found = max(runs, key=lambda run: (run.trace[-1] >= best - 1e-9, run.converged))
    return _finished(y, found, known, "mle", method)


def normal_of(prior: Prior) -> list[np.ndarray] | None:
    """The means and sds of a prior with independent normal entries."""
    if isinstance(prior, PrincipalLoadings):
        return [np.zeros(()), prior.sd[:, None]]
    return prior.named_as("Normal")


def mode(
    y: np.ndarray, k: int, known: _Known, priors: Mapping[str, Prior], max_iterations: int
) -> inference.Estimate:
    """The posterior's mode, where `loadings` and `mu` are known or have normal priors."""
    rotate = isinstance(priors.get("loadings"), PrincipalLoadings)
    found = _ascend(y, k, known, priors, max_iterations)
    return _finished(y, found, known, "map", "gradient", rotate)


def _ascend(
    y: np.ndarray, k: int, known: _Known, priors: Mapping[str, Prior], max_iterations: int
) -> Estimate:
    normals = {name: normal for name, prior in priors.items() if (normal := normal_of(prior))}

    def objective(at: Point) -> tuple[float, Point]:
        value, slope = low_rank.gradient(y, at)
        for name, (mean, sd) in normals.items():
            z = (getattr(at, name) - mean) / sd
            value -= np.sum(0.5 * z**2 + np.log(sd * np.sqrt(2 * np.pi)))
            slope = slope._replace(**{name: getattr(slope, name) - z / sd})
        if "noise_sd" in priors:
            near = at.noise_sd * np.exp(neighbours(np.zeros(1))[:, 0])
            heights = priors["noise_sd"].log_density(near, {})
            value += heights[0]
            slope = slope._replace(noise_sd=slope.noise_sd + slopes(heights)[0] / at.noise_sd)
        return value, slope

    data = spectrum(y, k, known.get("mu"))
    start = ppca_estimates.rough(data)._replace(**known)
    frame = Frame.of(data, len(y), start.noise_sd)
    with np.errstate(all="ignore"):
        return ppca_estimates.ascend(objective, start, frame, known, max_iterations)


def _finished(
    y: np.ndarray, found: Estimate, known: _Known, verb: str, method: str, rotate: bool = True
) -> inference.Estimate:
    values = {name: value for name, value in found.point._asdict().items() if name not in known}
    if "noise_sd" in values:
        seen = max(np.count_nonzero(~np.isnan(y)), 1)
        size = np.sqrt(np.nansum((y - found.point.mu) ** 2) / seen)
        if not values["noise_sd"] > (NO_NOISE if found.converged else 1e3 * NO_NOISE) * size:
            raise _exact_fit(verb)
    if not found.converged:
        warn_unconverged(verb, method, found.trace)
    if rotate and "loadings" in values:
        values["loadings"] = canonical(values["loadings"])
    return values, Convergence(method, found.converged, found.trace)


def _exact_fit(verb: str) -> ValueError:
    return ValueError(
        f"{verb} does not exist: the components fit y with no error at all, so the density grows "
        "without bound as noise_sd goes to 0. Use fewer components, or give noise_sd a value"
    )
