"""The local level: a random walk seen through noise.

level[t + 1] = level[t] + Normal(0, level_sd²)
y[t]         = level[t] + Normal(0, noise_sd²)
"""

from typing import Any

import numpy as np
import pandas as pd

from bayesmodels._backend.priors import Standard
from bayesmodels._backend.symbolic import as_input_if_symbolic
from bayesmodels._backend.types import Values
from bayesmodels._core.parameters import Slot, check_parameter, data_scale
from bayesmodels._input.series import Series, read_series
from bayesmodels.exact.domains import POSITIVE
from bayesmodels.exact.kalman.system import System
from bayesmodels.models.kalman.gaussian_sequence import GaussianSequence


class LocalLevel(GaussianSequence):
    """A level that drifts as a random walk, observed with noise.

    The data are one series `y`, with NaN for gaps, and optionally `groups=` and `times=`. With
    `times=`, the level's variance grows by `level_sd`² per unit of time; dates count in days.

    Parameters
    ----------
    level_sd, noise_sd : number, prior or variable, optional
        By default half-normal, on the scale of the changes from one observation to the next.
    initial_mean, initial_sd : number, prior or variable
        The first level, before it is observed. `"diffuse"` knows nothing of it.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> fit = bm.LocalLevel().mle(bm.datasets.nile())
    >>> round(fit.level_sd, 1), round(fit.noise_sd, 1)
    (38.3, 122.9)
    """

    _PARAMETERS = ("level_sd", "noise_sd")
    _OPTIONAL = ("initial_mean", "initial_sd")
    _CORRELATED = True  # either scale can explain the changes in y

    def __init__(
        self,
        level_sd: Any = None,
        noise_sd: Any = None,
        initial_mean: Any = 0,
        initial_sd: Any = "diffuse",
    ) -> None:
        super().__init__(
            level_sd=level_sd, noise_sd=noise_sd, initial_mean=initial_mean, initial_sd=initial_sd
        )

    def _check(self, name: str, value: Any) -> Any:
        if name == "initial_sd" and isinstance(value, str):
            if value != "diffuse":
                raise ValueError(
                    f'initial_sd must be a number, a prior or "diffuse"; got {value!r}'
                )
            return value
        if name == "initial_mean":
            return check_parameter(value, name)
        return check_parameter(value, name, POSITIVE, infinite=name == "initial_sd")

    def _check_together(self) -> None:
        if "initial_mean" in self.parameters and isinstance(self.initial_sd, str):
            raise ValueError(
                "initial_mean cannot be learned under a diffuse start; give initial_sd a value"
            )

    def _read(self, y: Any, times: Any = None, groups: Any = None) -> Series:
        series = read_series(y, times, groups)
        if series.values.shape[1] != 1:
            raise ValueError(
                f"y must be one series; got {series.values.shape[1]} columns. Stack them and pass "
                "groups=, or use LinearGaussianSSM"
            )
        return Series(series.values, series.labels, None, series.groups, series.timed)

    def _components(self, data: Series) -> pd.Index:
        return pd.Index(["level"], dtype=object)

    def _slots(self, data: Series) -> dict[str, Slot]:
        def scale(name: str) -> Slot:
            return Slot(
                default=lambda: Standard("HalfNormal", sigma=data_scale(_change(data, name), name)),
                domain=POSITIVE,
                guess=lambda: np.array(_change(data, name) / 2 or np.nan),
            )

        def first_level() -> Standard:
            spread = data_scale(_change(data, "initial_mean"), "initial_mean")
            return Standard(
                "Normal",
                mu=np.nanmean(data.values),
                sigma=2.5 * max(spread, np.nanstd(data.values)),
            )

        return {name: scale(name) for name in (*self._PARAMETERS, "initial_sd")} | {
            "initial_mean": Slot(default=first_level)
        }

    def _target_accept(self, data: Series) -> float:
        """A short series leaves either scale free to vanish: a bend that takes small steps."""
        return 0.95 if self._count_observed(data) < 50 else 0.8

    def _system(self, data: Series, values: Values) -> System:
        start = {"initial_mean": self.initial_mean, "initial_sd": self.initial_sd}
        start["initial_sd"] = np.inf if isinstance(self.initial_sd, str) else self.initial_sd
        mean, sd = (values[key] if key in values else np.asarray(start[key]) for key in start)
        one, zero = np.ones((1, 1, 1)), np.zeros((1, 1))
        drift = (values["level_sd"] ** 2)[..., None, None, None]
        if data.timed:
            drift = drift * as_input_if_symbolic(data.elapsed("D")[:, None, None], drift)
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


def _change(data: Series, name: str) -> float:
    """The typical change between neighbouring observations; for the level, over a unit of time."""
    change = float(data.typical_changes()[0])
    if name == "level_sd" and data.timed and (elapsed := data.elapsed("D")).any():
        return change / np.sqrt(elapsed[elapsed > 0].mean())
    return change
