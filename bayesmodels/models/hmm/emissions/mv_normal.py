"""Multivariate normal emissions."""

from collections.abc import Collection
from types import MappingProxyType

import numpy as np

from bayesmodels._backend.symbolic import has_tensor
from bayesmodels._backend.types import Parameter, Values
from bayesmodels._core.description import declare, parameter
from bayesmodels._core.parameters import Kind, Slot, check_parameter, describe, frozen, kind_of
from bayesmodels._input.precision import rounding_error
from bayesmodels._input.types import Coords
from bayesmodels.exact import observations
from bayesmodels.exact.domains import Domain
from bayesmodels.exact.hmm.emissions import mv_normal
from bayesmodels.models.hmm.data import Observations, Point
from bayesmodels.models.hmm.emissions.common.base import MStep, ratio
from bayesmodels.models.hmm.emissions.common.compiled import CompiledEmission
from bayesmodels.models.hmm.emissions.common.per_state import SHARED
from bayesmodels.models.hmm.emissions.common.slots import data_scales, location_slot, per_state
from bayesmodels.models.hmm.emissions.normal import normal_position, pseudo_variance
from bayesmodels.models.hmm.priors.arrays import StackedCovariances, Wisharts
from bayesmodels.models.hmm.probabilities import stacked


def _check_cov(given: Parameter, name: str) -> Parameter:
    value = check_parameter(stacked(given), name, ndim=3)
    if kind_of(value) is Kind.KNOWN:
        return frozen(_covariances(np.asarray(value), given))
    if kind_of(value) is Kind.PRIOR and hasattr(value, "owner"):
        from bayesmodels._backend.started_priors import is_covariance

        if not is_covariance(value):
            raise ValueError(
                "cov needs a prior on covariance matrices, such as pm.Wishart.dist; "
                f"got {describe(value)}"
            )
    return value


class MvNormal(CompiledEmission):
    """Gaussian observations whose columns are correlated within each state.

    In state k, y ~ MvNormal(mu[k], cov[k]). A gap in part of a row is integrated out.

    Parameters
    ----------
    mu : optional
        (state, series). By default as for `Normal`.
    cov : optional
        (state, series, series). By default Wishart, with two more degrees of freedom than there
        are series, and the data's variances as its mean.
    shared : list of str
        The parameters that are the same in every state.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> emission = bm.emissions.MvNormal([[0, 0], [3, 3]], [[1, 0.8], [0.8, 1]])
    >>> bm.Mixture(2, emission, [0.5, 0.5]).decode([[0.2, 0.1], [2.9, float("nan")]]).values
    array([0, 1])
    """

    _ARGUMENTS = declare(mu=per_state(), cov=parameter(_check_cov), shared=SHARED)
    _DISTRIBUTION = observations.MvNormal
    _KERNELS = mv_normal
    _SCALES = ("cov",)
    _COLLAPSE_REMEDY = (
        "Use fewer states, a known cov, or Normal emissions with "
        "sd=pm.InverseGamma.dist(2, s) for a typical sd s"
    )
    _COVARIANCES = ("cov",)
    _DIMS = MappingProxyType({"cov": ("series", "series_2")})

    def __init__(
        self, mu: Parameter = None, cov: Parameter = None, *, shared: Collection[str] = ()
    ) -> None:
        super().__init__(mu=mu, cov=cov, shared=shared)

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
            lambda: Wisharts(states, data_scales(data, "cov")),
        )
        return {"mu": location_slot(data, "mu", shape, dims), "cov": cov}

    def _coords(self, data: Observations) -> Coords:
        assert data.columns is not None
        return {"series_2": data.columns}

    def _distribution(self, values: Values) -> observations.MvNormal:
        return observations.MvNormal(values["mu"], _matrices(values))

    def _given_left(self, data: Observations, point: Point) -> observations.Normal:
        mu, cov = point["mu"], _matrices(point)
        mean, sd = np.zeros((len(data), *mu.shape)), np.ones((len(data), *mu.shape))
        for seen, steps in data.gap_patterns:
            root, y = np.linalg.cholesky(cov[:, seen][..., seen]), data.y[seen][:, steps]
            scores = np.linalg.solve(root, y - mu[:, seen, None]).transpose(2, 0, 1)
            place = np.ix_(steps, np.arange(len(mu)), np.flatnonzero(seen))
            sd[place] = np.linalg.diagonal(root)
            mean[place] = y.T[:, None] - scores * sd[place]
        return observations.Normal(mean, sd)

    def _start_values(self, data: Observations) -> Point:
        return {"mu": data.center, "cov": np.diag(data.unit**2)}

    def _domains(self, data: Observations, states: int) -> dict[str, Domain]:
        return super()._domains(data, states) | {"cov": StackedCovariances(data.unit)}

    def _m_step(self, step: MStep) -> Point:
        data, weights, point, free, regularize = step
        mu, cov = point["mu"], _matrices(point)
        count, first, second = np.zeros((len(mu), 1)), np.zeros(mu.shape), np.zeros(cov.shape)
        for seen, steps in data.gap_patterns:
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
            second += regularize * np.diag(pseudo_variance(data, len(mu)))
            cov = ratio(second, count[..., None] + regularize, cov)
        return {"mu": mu + shift, "cov": ((cov + cov.mT) / 2).reshape(len(mu), -1)}

    def _has_collapsed(self, data: Observations, point: Point, free: Collection[str]) -> bool:
        return "cov" in free and bool(
            (_sds(point) <= data.resolution(point["mu"])).any()
            or (np.linalg.eigvalsh(_correlations(_matrices(point)))[:, 0] < 1e-12).any()
        )

    def _errors(self, data: Observations, point: Point, counts: np.ndarray) -> Point:
        sd = _sds(point)
        products = (sd[:, :, None] * sd[:, None]).reshape(len(sd), -1)
        return {"mu": sd / np.sqrt(counts), "cov": products * np.sqrt(2 / counts)}

    def _position(self, points: Point, reference: Point) -> np.ndarray:
        along = normal_position(points["mu"], _sds(points), reference["mu"], _sds(reference))
        rows, columns = np.tril_indices(reference["mu"].shape[-1], -1)
        return np.concatenate([along, _correlations(_matrices(points))[..., rows, columns]], -1)


def _matrices(values: Values) -> np.ndarray:
    series = values["mu"].shape[-1]
    return values["cov"].reshape((*values["cov"].shape[:-1], series, series))


def _sds(point: Point) -> np.ndarray:
    """Rounding may take a collapsed state's variance below 0, which counts as 0."""
    return np.sqrt(np.linalg.diagonal(_matrices(point)).clip(0))


def _correlations(cov: np.ndarray) -> np.ndarray:
    sd = np.sqrt(np.einsum("...pp->...p", cov))
    return cov / sd[..., None] / sd[..., None, :]


def _covariances(cov: np.ndarray, given: Parameter) -> np.ndarray:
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
