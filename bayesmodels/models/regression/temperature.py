"""A frozen classifier's temperature: label ~ Categorical(softmax(logits / temperature))."""

from functools import partial

import numpy as np

from bayesmodels._backend.priors import Standard
from bayesmodels._backend.types import Parameter
from bayesmodels._core import fitting, inference
from bayesmodels._core.description import declare, parameter, setting
from bayesmodels._core.inference import Estimate, Search
from bayesmodels._core.parameters import Slot
from bayesmodels._core.posterior import ExactPosterior
from bayesmodels._core.quadrature import by_quadrature
from bayesmodels._core.spec import Spec
from bayesmodels._core.target import SpecTarget
from bayesmodels._input.arrays import as_flag
from bayesmodels._input.types import DataLike
from bayesmodels.exact.domains import POSITIVE
from bayesmodels.exact.regression import scaling
from bayesmodels.models.regression.logits import (
    TemperatureLikelihood,
    Validation,
    read_more,
    tempered,
)


class TemperatureTarget(SpecTarget[Validation, TemperatureLikelihood]):
    def check_proper(self) -> None:
        if not all(prior.proper for prior in self.priors.values()):
            raise ValueError(
                "temperature needs a proper prior, such as a LogNormal: the likelihood levels off "
                "as it grows, so under a flat prior the posterior is improper"
            )


class BayesianTemperature(Spec[TemperatureTarget]):
    """Temperature scaling with its uncertainty. The data are labels `y` and their `logits=`.

        y[i] ~ Categorical(softmax(logits[i] / temperature))

    A wide posterior says that the validation set is too small to settle the temperature.

    Parameters
    ----------
    temperature : number, prior or variable, optional
        By default LogNormal(0, 1): the classifier is as likely to be overconfident as
        underconfident.
    probabilities : bool, optional
        Whether `logits=` will be given probabilities.

    References
    ----------
    Guo, Pleiss, Sun and Weinberger (2017), On calibration of modern neural networks, ICML.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> spec = bm.calibration.BayesianTemperature()
    >>> exact = spec.posterior([1, 0, 1, 1, 0], logits=[4.0, -3.0, -2.0, 5.0, -6.0])
    >>> [round(float(end), 1) for end in exact["temperature"].interval(0.9)]
    [0.7, 4.9]
    """

    _ARGUMENTS = declare(
        temperature=parameter(within=POSITIVE, open_ends=True),
        probabilities=setting(
            lambda flag, name: None if flag is None else as_flag(flag, name), recorded=False
        ),
    )
    _DATA, _TARGET = Validation, TemperatureTarget

    def __init__(self, temperature: Parameter = None, probabilities: bool | None = None) -> None:
        super().__init__(temperature=temperature, probabilities=probabilities)

    def _read(
        self, y: DataLike | None, logits: DataLike | None = None, classes: DataLike | None = None
    ) -> Validation:
        """
        y : array-like
            One class label for each row. A missing one is a gap.
        logits : array-like or table
            The classifier's output: (row, class), or (row,) for the second of two classes.
        classes : sequence, optional
            The class of each column of `logits`.
        """
        return Validation.read(logits, y, self.probabilities, classes)

    def _slots(self, data: Validation) -> dict[str, Slot]:
        def guess() -> float:
            if not data.n_observed:
                return 1.0
            return scaling.fit_temperature(data.labelled_logits, data.codes).value

        default = partial(Standard, "LogNormal", mu=0, sigma=1)
        return {"temperature": Slot(default=default, domain=POSITIVE, guess=guess)}

    def _likelihood(self, data: Validation) -> TemperatureLikelihood:
        return TemperatureLikelihood(data, self.probabilities)

    def _posterior(self, target: TemperatureTarget) -> "TemperaturePosterior":
        return TemperaturePosterior(target)

    def _maximize(self, target: TemperatureTarget, search: Search) -> Estimate:
        if search.verb == "map":
            return inference.by_gradient(target, search)
        best = scaling.fit_temperature(target.data.labelled_logits, target.data.codes)
        if best.trouble:
            raise ValueError(f"mle does not exist: {best.trouble}. Use map or posterior")
        return {"temperature": best.value}, fitting.Convergence("Newton", True, np.empty(0))


class TemperaturePosterior(ExactPosterior):
    """The exact posterior of a temperature. Called on logits, it averages over the temperature."""

    def __init__(self, target: TemperatureTarget) -> None:
        answer, grid = by_quadrature(target)
        super().__init__(answer, {"temperature": {}})
        self._nodes, self._masses = grid.nodes[:, 0], grid.weights
        self._probabilities, self._classes = target.spec.probabilities, target.data.classes

    def __call__(self, logits: DataLike) -> np.ndarray:
        """The posterior mean of softmax(logits / temperature), in the shape of `logits`."""
        z = read_more(logits, self._probabilities, self._classes)
        gaps = scaling.gaps(z)
        p, step = np.zeros(gaps.shape), max(1, 2**18 // max(1, gaps.size))
        for start in range(0, len(self._nodes), step):
            logs = tempered(gaps, self._nodes[start : start + step]).log_probs
            p += np.tensordot(self._masses[start : start + step], np.exp(logs), 1)
        p /= p.sum(axis=1, keepdims=True)
        return p[:, 1] if z.ndim == 1 else p
