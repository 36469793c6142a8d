"""Gaussian emissions."""

from collections.abc import Collection
from typing import Any

import numpy as np

from bayesmodels._backend.priors import Standard
from bayesmodels._backend.symbolic import has_tensor
from bayesmodels._backend.types import Values
from bayesmodels._core.parameters import (
    Kind,
    Slot,
    check_parameter,
    data_scale,
    describe,
    frozen,
    kind_of,
)
from bayesmodels._input.precision import rounding_error
from bayesmodels.exact.domains import POSITIVE, Domain, Interval
from bayesmodels.exact.hmm import tables
from bayesmodels.models.hmm.array_priors import StackedCovariances, Wisharts
from bayesmodels.models.hmm.data import Observations
from bayesmodels.models.hmm.emissions.base import Emission, ratio
from bayesmodels.models.hmm.probabilities import stacked

_IMAGINED = 0.1  # the sd of a gentle M-step's imagined observation, as a share of a state's


class Normal(Emission):
    """Gaussian observations, with the columns of `y` independent given the state.

    Parameters
    ----------
    mu : optional
        (state,), or (state, series). By default normal about the middle of the data's range, with
        half that range as its sd.
    sd : optional
        Shaped like `mu`. By default log-normal about the data's sd over the number of states.
    """

    _PARAMETERS = ("mu", "sd")
    _FAMILY = tables.NORMAL

    def __init__(self, mu: Any = None, sd: Any = None) -> None:
        super().__init__(mu=mu, sd=sd)

    def _check(self, name: str, value: Any) -> Any:
        if name == "sd":
            return check_parameter(stacked(value), name, POSITIVE, 2, open_ends=True)
        return check_parameter(stacked(value), name, ndim=2)

    def _slots(self, data: Observations, states: int) -> dict[str, Slot]:
        shape, dims = self._layout(data, states)

        def sd() -> Standard:
            typical = _scales(data, "sd").reshape(shape[1:]) / states
            return Standard("LogNormal", shape, mu=np.log(typical), sigma=1)

        return {"mu": _mean_slot(data, shape, dims), "sd": Slot(shape, dims, sd, POSITIVE)}

    def _domains(self, data: Observations) -> dict[str, Domain]:
        return {"mu": _mean_domain(data)}

    def _update(
        self, data: Observations, weights: np.ndarray, values: Values, free: Collection[str],
        regularize: bool,
    ) -> dict[str, np.ndarray]:  # fmt: skip
        mu, sd = values["mu"], values["sd"]
        if "mu" in free:
            count, first, _ = tables.moments(data.y, weights, mu)
            mu = mu + ratio(first, count, 0)
        if "sd" in free:
            count, _, second = tables.moments(data.y, weights, mu)
            imagined = regularize * (_IMAGINED * _unit(data) / len(mu)) ** 2
            sd = np.sqrt(ratio(second + imagined, count + regularize, sd**2))
        return {"mu": mu, "sd": sd}

    def _collapsed(self, data: Observations, values: Values) -> np.ndarray:
        return (values["sd"] <= _resolution(data, values["mu"])).any(axis=1)

    def _errors(self, values: Values, counts: np.ndarray) -> dict[str, np.ndarray]:
        return {"mu": values["sd"] / np.sqrt(counts), "sd": values["sd"] / np.sqrt(2 * counts)}

    def _position(self, values: Values, reference: Values) -> np.ndarray:
        return _gaussian_position(values["mu"], values["sd"], reference["mu"], reference["sd"])

    def _moments(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        return values["mu"], values["sd"] ** 2


class MvNormal(Emission):
    """Gaussian observations whose columns are correlated within each state.

    Parameters
    ----------
    mu : optional
        (state, series). By default as for `Normal`.
    cov : optional
        (state, series, series). By default Wishart, with two more degrees of freedom than there
        are series, and the data's variances as its mean.
    """

    _PARAMETERS = ("mu", "cov")
    _FAMILY = tables.MVNORMAL

    def __init__(self, mu: Any = None, cov: Any = None) -> None:
        super().__init__(mu=mu, cov=cov)

    def _check(self, name: str, value: Any) -> Any:
        given, value = value, check_parameter(stacked(value), name, ndim=2 if name == "mu" else 3)
        if name == "cov" and kind_of(value) is Kind.KNOWN:
            value = frozen(_covariances(np.asarray(value), given))
        elif name == "cov" and kind_of(value) is Kind.PRIOR and hasattr(value, "owner"):
            from bayesmodels._backend.started_priors import is_covariance

            if not is_covariance(value):
                raise ValueError(
                    "cov needs a prior on covariance matrices, such as pm.Wishart.dist; "
                    f"got {describe(value)}"
                )
        return value

    def _core_ndim(self, name: str) -> int:
        return 1 if name == "mu" else 2

    def _columns(self) -> int:
        return max((shape[-1] for shape in self._shapes.values() if shape), default=1)

    def _slots(self, data: Observations, states: int) -> dict[str, Slot]:
        shape, dims = self._layout(data, states)
        if (columns := self._shapes.get("cov", shape)[-1]) != shape[1]:
            raise ValueError(f"y must have {columns} columns, as cov has; got {shape[1]}")
        cov = Slot(
            (*shape, shape[1]),
            (*dims, "series_2"),
            lambda: Wisharts(states, _scales(data, "cov")),
        )
        return {"mu": _mean_slot(data, shape, dims), "cov": cov}

    def _domains(self, data: Observations) -> dict[str, Domain]:
        return {"mu": _mean_domain(data), "cov": StackedCovariances(_unit(data))}

    def _update(
        self, data: Observations, weights: np.ndarray, values: Values, free: Collection[str],
        regularize: bool,
    ) -> dict[str, np.ndarray]:  # fmt: skip
        mu, cov = values["mu"], _matrices(values)
        count, first, second = np.zeros((len(mu), 1)), np.zeros(mu.shape), np.zeros(cov.shape)
        for seen, steps in _gap_patterns(data):
            # A gap counts through its mean and covariance given the entries beside it.
            gain = np.linalg.solve(cov[:, seen][:, :, seen], cov[:, seen]).mT
            offsets, share = gain @ (data.y[seen][:, steps] - mu[:, seen, None]), weights[:, steps]
            count += share.sum(axis=1, keepdims=True)
            first += (offsets @ share[..., None])[..., 0]
            second += (offsets * share[:, None]) @ offsets.mT
            second += (
                share.sum(1)[:, None, None] * (cov - gain @ cov[:, seen]) * np.outer(~seen, ~seen)
            )
        shift = ratio(first, count, 0) * ("mu" in free)
        if "cov" in free:
            second -= first[:, :, None] * shift[:, None]
            second += regularize * np.diag((_IMAGINED * _unit(data) / len(mu)) ** 2)
            cov = ratio(second, count[..., None] + regularize, cov)
        return {"mu": mu + shift, "cov": ((cov + cov.mT) / 2).reshape(len(mu), -1)}

    def _collapsed(self, data: Observations, values: Values) -> np.ndarray:
        cov = _matrices(values)
        small = (np.einsum("kpp->kp", cov) <= _resolution(data, values["mu"]) ** 2).any(axis=1)
        return small if small.any() else np.linalg.eigvalsh(_correlations(cov))[:, 0] < 1e-12

    def _errors(self, values: Values, counts: np.ndarray) -> dict[str, np.ndarray]:
        sd = np.sqrt(self._moments(values)[1])
        products = (sd[:, :, None] * sd[:, None]).reshape(len(sd), -1)
        return {"mu": sd / np.sqrt(counts), "cov": products * np.sqrt(2 / counts)}

    def _position(self, values: Values, reference: Values) -> np.ndarray:
        sds = [np.sqrt(self._moments(x)[1]) for x in (values, reference)]
        along = _gaussian_position(values["mu"], sds[0], reference["mu"], sds[1])
        rows, columns = np.tril_indices(sds[0].shape[-1], -1)
        return np.concatenate([along, _correlations(_matrices(values))[..., rows, columns]], -1)

    def _moments(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        return values["mu"], np.einsum("...pp->...p", _matrices(values))


def _matrices(values: Values) -> np.ndarray:
    return values["cov"].reshape(*values["cov"].shape[:-1], *values["mu"].shape[-1:] * 2)


def _correlations(cov: np.ndarray) -> np.ndarray:
    sd = np.sqrt(np.einsum("...pp->...p", cov))
    return cov / sd[..., None] / sd[..., None, :]


def _covariances(cov: np.ndarray, given: Any) -> np.ndarray:
    if cov.ndim < 2 or cov.shape[-1] != cov.shape[-2] or not cov.size:
        raise ValueError(f"cov must be a square matrix, or one for each state; got {cov.shape}")
    if not (np.einsum("...pp->...p", cov) > 0).all():
        raise ValueError("cov must be positive definite; got a variance that is not positive")
    unit = _correlations(cov)
    error = rounding_error(cov if has_tensor(given) else given, cov)
    if np.abs(unit - unit.mT).max() > max(1e-8, 4 * len(unit.T) * error):
        raise ValueError("cov must be symmetric; got a matrix that differs from its transpose")
    unit = (unit + unit.mT) / 2
    if (least := np.linalg.eigvalsh(unit).min()) <= 1e-15:
        raise ValueError(
            f"cov must be positive definite; got correlations with the eigenvalue {least:.3g}"
        )
    return (cov + cov.mT) / 2


def _gap_patterns(data: Observations) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each set of entries that is observed together, with its steps."""
    if "patterns" not in data.memo:
        patterns, kinds = np.unique(~np.isnan(data.y), axis=1, return_inverse=True)
        data.memo["patterns"] = [
            (seen, np.flatnonzero(kinds == i)) for i, seen in enumerate(patterns.T) if seen.any()
        ]
    return data.memo["patterns"]


def _scales(data: Observations, name: str) -> np.ndarray:
    return np.array([data_scale(spread, name) for spread in data.spread])


def _unit(data: Observations) -> np.ndarray:
    return np.where(data.spread > 0, data.spread, 1)


def _resolution(data: Observations, mu: np.ndarray) -> np.ndarray:
    """An sd this small describes rounding error, not data."""
    return 1e-13 * np.maximum(np.abs(mu), _unit(data))


def _mean_slot(data: Observations, shape: tuple[int, ...], dims: tuple[str, ...]) -> Slot:
    def default() -> Standard:
        _scales(data, "mu")
        low, high = (end(data.y, axis=1).reshape(shape[1:]) for end in (np.nanmin, np.nanmax))
        return Standard("Normal", shape, mu=(low + high) / 2, sigma=(high - low) / 2)

    return Slot(shape, dims, default)


def _mean_domain(data: Observations) -> Interval:
    center = np.array([x.mean() if len(x) else 0.0 for x in data.observed_columns()])
    return Interval(center=center, scale=_unit(data))


def _gaussian_position(
    mu: np.ndarray, sd: np.ndarray, usual_mu: np.ndarray, usual_sd: np.ndarray
) -> np.ndarray:
    level = (mu - usual_mu.mean(axis=0)) / np.exp(np.log(usual_sd).mean(axis=0))
    return np.concatenate([level, np.sqrt(2) * np.log(sd)], axis=-1)
