"""Normal emissions whose mean is linear in some regressors: covariates, or earlier values of y."""

from abc import abstractmethod
from collections.abc import Collection, Hashable, Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy import ndarray

from bayesmodels._backend.priors import Standard
from bayesmodels._core.parameters import Slot, data_scale
from bayesmodels.exact import observations
from bayesmodels.exact.domains import POSITIVE
from bayesmodels.models.hmm.data import Observations, Point
from bayesmodels.models.hmm.emissions.common.base import Emission, MStep, ratio
from bayesmodels.models.hmm.emissions.common.partitions import partitions
from bayesmodels.models.hmm.priors.weights import standardizing

_LOG_ROOT_TAU = 0.5 * np.log(2 * np.pi)


class Design(NamedTuple):
    """y and its regressors, centred. Both are 0 at a step that has no term."""

    regressors: ndarray  # (regressor, step), as they are; NaN for a lag that was not observed
    used: ndarray  # 1 at each step that has a term
    z: ndarray  # (1 + regressor, step): a row of ones, and the standardised regressors
    y: ndarray
    level: float  # y's mean
    matrix: ndarray  # takes coefficients to those of z
    pooled: ndarray  # the coefficients of z by least squares, for all states together
    leftover: float  # the sd of what they leave

    @classmethod
    def of(cls, y: ndarray, regressors: ndarray) -> Self:
        used = ~np.isnan(y + regressors.sum(axis=0))
        matrix, level = standardizing(regressors[:, used]), y[used].mean() if used.any() else 0.0
        z = (regressors - matrix[1:, :1]) / np.diag(matrix)[1:, None]
        z, y = np.where(used, np.vstack([used, z]), 0), np.where(used, y - level, 0)
        pooled = np.linalg.lstsq(z.T, y)[0]
        leftover = np.sqrt(np.sum((y - pooled @ z) ** 2) / max(used.sum() - len(z), 1))
        return cls(regressors, used * 1.0, z, y, level, matrix, pooled, leftover)


class LinearEmission(Emission):
    """In history m, y ~ Normal(coefficients[m] · (1, regressors), sd[m's newest state])."""

    _DISTRIBUTION = observations.Normal
    _SCALES = ("sd",)
    _matrix: ndarray | None = None  # that of the fitted design, by which states are compared

    @property
    @abstractmethod
    def _regressors_key(self) -> Hashable:
        """What tells its regressors from those of another such emission."""

    @abstractmethod
    def _regressors(self, data: Observations) -> ndarray:
        """(regressor, step)."""

    @abstractmethod
    def _coefficients(self, point: Point) -> ndarray:
        """(history, 1 + regressor)."""

    @abstractmethod
    def _jacobians(self, point: Point) -> Point:
        """Their derivatives in each parameter but `sd`: (history, coefficient, state, entry)."""

    def _design(self, data: Observations) -> Design:
        return data.remembered(
            ("design", self._regressors_key), lambda: Design.of(data.y[0], self._regressors(data))
        )

    def _columns(self) -> None:
        return None

    def _check_data(self, data: Observations) -> None:
        self._require_one_column(data)

    def _for_data(self, data: Observations) -> Self:
        return self._with({}, _matrix=self._design(data).matrix)

    def _sd_slot(self, data: Observations, states: int) -> Slot:
        """Log-normal about what one regression for all the states leaves, or somewhat less."""

        def default() -> Standard:
            leftover = self._design(data).leftover
            leftover *= leftover > data.resolution(data.center)[0]
            typical = data_scale(leftover, "sd", "the regression does not fit exactly") / np.sqrt(
                states
            )
            return Standard("LogNormal", (states,), mu=np.log(typical), sigma=1)

        return Slot((states,), ("component",), default, POSITIVE)

    # The density.

    def _at_steps(self, data: Observations, point: Point) -> observations.Normal:
        coefficients = self._coefficients(point)
        mean = coefficients[:, 0] + self._design(data).regressors.T @ coefficients[:, 1:].T
        return observations.Normal(mean[..., None], self._sds(point, len(coefficients)))

    def _sds(self, point: Point, histories: int) -> ndarray:
        return np.resize(point["sd"], (histories, 1))

    def _residuals(self, design: Design, point: Point) -> ndarray:
        """(history, step)."""
        standard = self._coefficients(point) @ design.matrix
        standard[:, 0] -= design.level
        return design.y - standard @ design.z

    def _table(self, data: Observations, point: Point) -> ndarray:
        residuals = self._residuals(design := self._design(data), point)
        with np.errstate(all="ignore"):
            residuals /= (sd := self._sds(point, len(residuals)))
            return (-np.log(sd) - _LOG_ROOT_TAU) * design.used - 0.5 * residuals * residuals

    def _log_densities(self, data: Observations, point: Point) -> ndarray:
        return self._table(data, point)[None]

    def _pullback(
        self, data: Observations, weights: ndarray, point: Point, free: Collection[str]
    ) -> Point:
        residuals, sd = self._residuals(design := self._design(data), point), point["sd"]
        pull = weights * residuals / self._sds(point, len(weights)) ** 2
        slopes = (pull @ design.z.T @ design.matrix.T).ravel()
        gradients = {
            name: (slopes @ jacobian.reshape(len(slopes), -1)).reshape(point[name].shape)
            for name, jacobian in self._jacobians(point).items()
        }
        excess = np.vecdot(pull, residuals) - weights @ design.used
        return gradients | {"sd": excess.reshape(-1, *sd.shape).sum(axis=0) / sd}

    # Fitting.

    def _has_closed_step(self, free: Collection[str]) -> bool:
        return not self._memory

    def _m_step(self, step: MStep) -> Point:
        """Weighted least squares, by a step of Gauss and Newton's method; and then `sd`."""
        data, weights, point, free, regularize = step
        design, point, K = self._design(data), dict(point), len(point["sd"])
        if len(weights) == K:  # of states alone, which are taken as independent
            states = weights
            for lag in range(1, self._memory + 1):
                weights = (np.roll(states, lag, axis=1)[:, None] * weights).reshape(-1, len(data))
        if moving := [name for name in free if name != "sd"]:
            point |= self._least_squares(design, weights, point, moving, regularize)
        if "sd" in free:
            sums = np.vecdot(weights, self._residuals(design, point) ** 2), weights @ design.used
            squares, count = (x.reshape(-1, 1 if "sd" in self._shared else K).sum(0) for x in sums)
            squares = squares + regularize * (0.1 * (design.leftover or data.unit[0]) / K) ** 2
            point["sd"] = np.sqrt(
                ratio(squares[:, None], count[:, None] + regularize, point["sd"] ** 2)
            )
        return point

    def _least_squares(
        self, design: Design, weights: ndarray, point: Point, free: list[str], regularize: bool
    ) -> Point:
        """It works with square roots of the sums of squares, so a large level costs few digits."""
        M, P, jacobians = len(weights), len(design.z), self._jacobians(point)
        weighted = (weights / self._sds(point, M) ** 2)[:, None] * design.z
        sums = weighted @ design.z.T
        damping = 0.01 / M / self._sds(point, M)[..., None] ** 2 * regularize
        roots = np.linalg.cholesky(sums + (damping + 1e-12 * sums.max() + 1e-300) * np.eye(P))
        target = np.linalg.solve(roots, weighted @ self._residuals(design, point)[..., None])
        blocks = [
            jacobians[name].sum(2) if name in self._shared else jacobians[name].reshape(M, P, -1)
            for name in free
        ]
        system = ((design.matrix @ roots).mT @ np.concatenate(blocks, axis=2)).reshape(M * P, -1)
        lengths = np.sqrt(np.vecdot(system.T, system.T)) + 1e-300
        change, moved = np.linalg.lstsq(system / lengths, target.ravel())[0] / lengths, {}
        for name, block in zip(free, blocks, strict=True):
            own, change = change[: block.shape[2]], change[block.shape[2] :]
            moved[name] = point[name] + own.reshape(-1, point[name].shape[1])
        return moved

    def _pooled(self, data: Observations) -> tuple[ndarray, ndarray]:
        """The coefficients and the sd of one regression for all the states."""
        design = self._design(data)
        slopes = design.pooled[1:] / np.diag(design.matrix)[1:]
        intercept = design.level + design.pooled[0] - slopes @ design.matrix[1:, 0]
        return np.r_[intercept, slopes], np.array([design.leftover or data.unit[0]])

    def _features(self, data: Observations) -> ndarray:
        design = self._design(data)
        return np.where(design.used > 0, design.y - design.pooled @ design.z, np.nan)[None]

    def _partitions(
        self, data: Observations, states: int, rng: np.random.Generator
    ) -> Iterator[ndarray]:
        """By the residuals of one regression, by y itself, and by what each row says of a slope."""
        residuals, design = self._features(data), self._design(data)
        views = [residuals, data.y, *([residuals * design.z[1:]] if len(design.z) > 1 else [])]
        for guesses in zip(
            *(partitions(x, design.used > 0, states, rng) for x in views), strict=True
        ):
            yield from guesses

    def _coefficient_errors(self, data: Observations, point: Point, counts: ndarray) -> ndarray:
        """(state, 1 + regressor), were each state's regressors spread as all are."""
        design = self._design(data)
        moments = (design.z @ design.z.T + np.eye(len(design.z))) / (design.used.sum() + 1)
        unscale = np.linalg.inv(design.matrix)
        return point["sd"] * np.sqrt(
            np.vecdot(unscale.T, np.linalg.solve(moments, unscale).T) / counts
        )

    def _standard_position(self, coefficients: ndarray, sd: ndarray, usual_sd: ndarray) -> ndarray:
        """The effects of typical regressors in units of the usual sd, and then each log sd."""
        effects = coefficients if self._matrix is None else coefficients @ self._matrix
        return np.concatenate([effects / np.exp(np.log(usual_sd).mean()), 2**0.5 * np.log(sd)], -1)
