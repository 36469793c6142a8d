"""The local level: a random walk seen through noise."""

import numpy as np
import pandas as pd

from bayesmodels._backend.priors import Standard
from bayesmodels._backend.sampler.arrays import Scale, Scales, half_normal_sigmas
from bayesmodels._backend.types import Parameter, Values
from bayesmodels._core.contract import Sampler
from bayesmodels._core.description import declare, optional, parameter
from bayesmodels._core.parameters import Slot, check_parameter, data_scale
from bayesmodels._core.series.data import SeriesData
from bayesmodels._core.series.decomposition import Decomposable
from bayesmodels._input.series import read_series
from bayesmodels._input.types import DataLike
from bayesmodels.exact.domains import POSITIVE
from bayesmodels.exact.kalman import random_walk
from bayesmodels.exact.kalman.system import System
from bayesmodels.models.kalman.gaussian_sequence import GaussianSequence, KalmanTarget
from bayesmodels.models.kalman.likelihood import KalmanLikelihood
from bayesmodels.models.kalman.pieces import as_input_if_symbolic


def _check_initial_sd(value: object, name: str) -> object:
    if not isinstance(value, str):
        return check_parameter(value, name, POSITIVE, infinite=True)
    if value != "diffuse":
        raise ValueError(f'initial_sd must be a number, a prior or "diffuse"; got {value!r}')
    return value


class LevelTarget(KalmanTarget[KalmanLikelihood]):
    def without_pymc(self) -> Scales | None:
        names = "level_sd", "noise_sd"
        if not set(self.unknown) <= {*names} or not (sigmas := half_normal_sigmas(self.priors)):
            return None
        self.check_proper()
        unit = self.likelihood.system(self.known | dict.fromkeys(names, np.ones(())))
        return Scales(
            random_walk.density,
            {name: Scale(sigma) for name, sigma in sigmas.items()},
            [name if name in sigmas else float(self.known[name]) for name in names],
            random_walk.arguments(unit, self.likelihood.rows),
        )


class LocalLevel(GaussianSequence, Decomposable[KalmanTarget]):
    """A level that drifts as a random walk, observed with noise.

        level[t + 1] = level[t] + Normal(0, level_sd)
        y[t]         = level[t] + Normal(0, noise_sd)

    The data are one series `y`, with NaN for gaps, and optionally `groups=` and `times=`. With
    `times=`, the level's variance grows by `level_sd`² per unit of time; dates count in days.

    Parameters
    ----------
    level_sd, noise_sd : number, prior or variable, optional
        By default half-normal, on the scale of the changes from one observation to the next.
    initial_mean, initial_sd : number, prior or variable
        The normal prior of the first level. With `"diffuse"`, nothing is assumed about it.

    References
    ----------
    Durbin and Koopman (2012), Time Series Analysis by State Space Methods, second edition.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> fit = bm.LocalLevel().mle(bm.datasets.nile())
    >>> round(fit.level_sd, 1), round(fit.noise_sd, 1)
    (38.3, 122.9)
    """

    _ARGUMENTS = declare(
        level_sd=parameter(within=POSITIVE),
        noise_sd=parameter(within=POSITIVE),
        initial_mean=optional(),
        initial_sd=optional(_check_initial_sd),
    )
    _TARGET = LevelTarget

    def __init__(
        self,
        level_sd: Parameter = None,
        noise_sd: Parameter = None,
        initial_mean: Parameter = 0,
        initial_sd: Parameter | str = "diffuse",
    ) -> None:
        super().__init__(
            level_sd=level_sd, noise_sd=noise_sd, initial_mean=initial_mean, initial_sd=initial_sd
        )

    def _check_together(self) -> None:
        if "initial_mean" in self.parameters and isinstance(self.initial_sd, str):
            raise ValueError(
                "initial_mean cannot be learned under a diffuse start; give initial_sd a value"
            )

    def _read(
        self, y: DataLike | None, times: DataLike | None = None, groups: DataLike | None = None
    ) -> SeriesData:
        """
        y : array-like
            One series, with NaN for gaps.
        times : array-like, optional
            The time of each row, if they are uneven: numbers, or dates, which count in days.
        groups : array-like, optional
            One label for each row, for independent sequences that share the parameters.
        """
        series = read_series(y, times, groups)
        if series.values.shape[1] != 1:
            raise ValueError(
                f"y must be one series; got {series.values.shape[1]} columns. Stack them and pass "
                "groups=, or use LinearGaussianSSM"
            )
        return SeriesData(series.values, series.labels, None, series.groups, series.timed)

    def _slots(self, data: SeriesData) -> dict[str, Slot]:
        def scale(name: str) -> Slot:
            return Slot(
                default=lambda: Standard("HalfNormal", sigma=data_scale(_change(data, name), name)),
                domain=POSITIVE,
                guess=lambda: _change(data, name) / 2 or np.nan,
            )

        def first_level() -> Standard:
            spread = data_scale(_change(data, "initial_mean"), "initial_mean")
            return Standard(
                "Normal",
                mu=np.nanmean(data.values),
                sigma=2.5 * max(spread, np.nanstd(data.values)),
            )

        return {name: scale(name) for name in ("level_sd", "noise_sd", "initial_sd")} | {
            "initial_mean": Slot(default=first_level)
        }

    def _likelihood(self, data: SeriesData) -> KalmanLikelihood:
        likelihood = _RandomWalk(self, data, pd.Index(["level"], dtype=object))
        # Either scale can explain the changes in y. In a short series either can also vanish,
        # which bends the posterior sharply and takes small steps.
        target_accept = 0.95 if data.n_observed < 50 else 0.8
        likelihood.sampler = Sampler(target_accept=target_accept, correlated=True)
        return likelihood


class _RandomWalk(KalmanLikelihood):
    part_names = ("level", "noise")

    def parts(self, values: Values, count: int, rng: np.random.Generator | None) -> np.ndarray:
        y, unseen = self.data.values[:, 0], np.zeros(1)
        if rng is None:
            level = self.states(values, True)["y_mean"][1].T
            if np.isnan(level).any():
                raise ValueError("decompose needs an observed value of y in each sequence")
        else:
            level = self.draw_states(values, count, rng)["state"][1][..., 0]
            unseen = np.reshape(values["noise_sd"], (-1, 1)) * rng.standard_normal(level.shape)
        return np.stack([level, np.where(np.isnan(y), unseen, y - level)], axis=-1)

    def system(self, values: Values) -> System:
        sd = np.inf if isinstance(self.spec.initial_sd, str) else self.spec.initial_sd
        start = {"initial_mean": self.spec.initial_mean, "initial_sd": sd}
        mean, sd = (values[key] if key in values else np.asarray(start[key]) for key in start)
        one, zero = np.ones((1, 1, 1)), np.zeros((1, 1))
        drift = (values["level_sd"] ** 2)[..., None, None, None]
        if self.data.timed:
            drift = drift * as_input_if_symbolic(self.data.elapsed("D")[:, None, None], drift)
        return System(
            transition=one,
            transition_offset=zero,
            transition_cov=drift,
            observation=one,
            observation_offset=zero,
            observation_cov=(values["noise_sd"] ** 2)[..., None, None, None],
            initial_mean=mean[..., None, None],
            initial_cov=(sd**2)[..., None, None, None],
        )


def _change(data: SeriesData, name: str) -> float:
    """The typical change between neighbouring observations; for the level, over a unit of time."""
    change = float(data.typical_changes()[0])
    if name == "level_sd" and data.timed and (elapsed := data.elapsed("D")).any():
        return change / np.sqrt(elapsed[elapsed > 0].mean())
    return change
