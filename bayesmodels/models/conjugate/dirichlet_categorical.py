"""Labels drawn with the same chances each time, with probs ~ Dirichlet(alpha).

After n[k] labels of each category, probs ~ Dirichlet(alpha + n). As for a coin, the likelihood and
the evidence are those of the sequence, with no multinomial coefficient.
"""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd
from scipy import special, stats

from bayesmodels._backend.types import Parameter, Stacks
from bayesmodels._core import inference
from bayesmodels._core.categories.dirichlet import DirichletRows, draw_rows
from bayesmodels._core.contract import Model
from bayesmodels._core.description import declare, parameter, setting
from bayesmodels._core.inference import Estimate, Search
from bayesmodels._core.parameters import (
    Kind,
    Slot,
    as_prior,
    check_parameter,
    describe,
    frozen,
    kind_of,
    shape_of,
)
from bayesmodels._core.posterior import Answer, ExactPosterior, covariance_of
from bayesmodels._core.spec import Spec
from bayesmodels._core.target import SpecTarget
from bayesmodels._input.arrays import as_count, as_floats
from bayesmodels._input.classes import read_classes
from bayesmodels._input.types import DataLike
from bayesmodels.exact.domains import POSITIVE, UNIT
from bayesmodels.exact.hmm.simplex import Simplex
from bayesmodels.exact.marginals import Family, Marginal
from bayesmodels.models.conjugate.draws_of_labels import LabelDraws, LabelLikelihood
from bayesmodels.models.conjugate.pairs import PairPosterior


def _check_alpha(value: object, name: str) -> object:
    return check_parameter(as_floats(value, name), name, POSITIVE, 1, open_ends=True)


def _check_probs(value: object, name: str) -> object:
    checked = check_parameter(value, name, UNIT, 1)
    if kind_of(checked) is Kind.KNOWN and not abs(np.sum(checked) - 1) <= 1e-8:
        raise ValueError(f"probs must sum to 1; got {np.sum(checked):g}")
    if kind_of(checked) is Kind.PRIOR and not as_prior(checked, name, None).named_as("Dirichlet"):
        raise ValueError(f"probs needs a Dirichlet as its prior; got {describe(checked)}")
    return checked


class CategoricalTarget(SpecTarget[LabelDraws, LabelLikelihood]):
    def argument_dims(self) -> dict[str, tuple[str, ...]]:
        return super().argument_dims() | {"alpha": ("category",)}

    def remembering_data(self) -> Model[LabelDraws, LabelLikelihood]:
        return self.spec._with({"classes": self.data.classes})

    def with_fixed_priors(self) -> "CategoricalTarget":
        return self.with_spec(self.remembering_data())

    def pseudo_counts(self) -> np.ndarray:
        """The alpha of the prior of `probs`."""
        if isinstance(prior := self.prior("probs"), DirichletRows):
            return prior.alpha
        return np.ravel(prior.named_as("Dirichlet") or [])


class DirichletCategorical(Spec[CategoricalTarget]):
    """Independent labels, such as the faces of a die, that come up with the chances `probs`.

        probs ~ Dirichlet(alpha),  y[i] ~ Categorical(probs)

    Parameters
    ----------
    alpha : float, vector or dict
        The prior, as an imagined count of each category. A dict or a Series also names them.
    probs : vector, Dirichlet prior or variable, optional
        Takes the place of that prior.
    classes : sequence, optional
        Every category, in order. By default a categorical's categories, or y's labels sorted. List
        them if one may be absent from y.

    References
    ----------
    Gelman and others (2013), Bayesian Data Analysis, third edition, section 3.4.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> exact = bm.DirichletCategorical().posterior(counts={"no": 2, "unsure": 0, "yes": 5})
    >>> exact["probs"].mean().round(2).tolist()
    [0.3, 0.1, 0.6]
    """

    _ARGUMENTS = declare(
        alpha=setting(_check_alpha, recorded=False),
        probs=parameter(_check_probs),
        classes=setting(
            lambda value, _: None if value is None else read_classes(value), recorded=False
        ),
    )
    _DATA, _TARGET = LabelDraws, CategoricalTarget

    def __init__(
        self, alpha: DataLike = 1, probs: Parameter = None, *, classes: DataLike | None = None
    ) -> None:
        alpha, probs = (pd.Series(x) if isinstance(x, Mapping) else x for x in (alpha, probs))
        if classes is None:
            classes = next((x.index for x in (alpha, probs) if isinstance(x, pd.Series)), None)
        super().__init__(alpha=alpha, probs=probs, classes=classes)
        if probs is not None and np.any(self.alpha != 1):
            raise ValueError("pass either alpha or probs, which replaces it; got both")

    def _read(self, y: DataLike | None, counts: DataLike | None = None) -> LabelDraws:
        """
        y : array-like
            One label for each row: numbers, booleans or text. A missing one is a gap.
        counts : vector, dict or Series, optional
            How often each category came up, in place of `y`.
        """
        sized = {
            "alpha": np.shape(self.alpha),
            "probs": () if self.probs is None else shape_of(self.probs),
        }
        size = next((shape[0] for shape in sized.values() if shape), None)
        data = LabelDraws.read(y, counts, self.classes, size)
        for name, shape in sized.items():
            if shape not in ((), (len(data.classes),)):
                raise ValueError(
                    f"{name} must have one entry for each of the {len(data.classes)} categories; "
                    f"got {shape[0]}"
                )
        return data

    def _slots(self, data: LabelDraws) -> dict[str, Slot]:
        shape = (len(data.classes),)
        default = partial(DirichletRows, self.alpha * np.ones(shape))
        return {"probs": Slot(shape, ("category",), default, Simplex.whole(shape))}

    def _likelihood(self, data: LabelDraws) -> LabelLikelihood:
        return LabelLikelihood(data)

    def _posterior(self, target: CategoricalTarget) -> ExactPosterior:
        before = target.pseudo_counts()
        after = before + target.data.counts
        probs = Family(stats.beta(after, after.sum() - after))
        evidence = _log_beta(after) - _log_beta(before)
        answer = Answer("closed form", {"probs": probs}, partial(draw_probs, after), evidence)
        exact = CategoricalPosterior(answer, target.axes)
        exact._next = DirichletCategorical(after, classes=target.data.classes)
        return exact

    def _maximize(self, target: CategoricalTarget, search: Search) -> Estimate:
        counts = target.data.counts + (0 if search.verb == "mle" else target.pseudo_counts() - 1)
        if (counts < 0).any() or not counts.any():
            raise ValueError(
                "map has no single answer: the posterior is flat, or its density grows without "
                "bound as an unseen category's probability goes to 0. Raise alpha to 1 or more, "
                "and pass labels in y"
            )
        return inference.closed_form({"probs": frozen(counts / counts.sum())})


def _log_beta(alpha: np.ndarray) -> float:
    return float(special.gammaln(alpha).sum() - special.gammaln(alpha.sum()))


def draw_probs(alpha: np.ndarray, count: int, rng: np.random.Generator) -> Stacks:
    return {"probs": draw_rows(Simplex.whole(alpha.shape), np.tile(alpha, (count, 1)), rng)}


@covariance_of(draw_probs)
def _covariance(alpha: np.ndarray) -> np.ndarray:
    return stats.dirichlet.cov(alpha)


class CategoricalPosterior(PairPosterior):
    """The Dirichlet posterior of the chances, which can also predict and learn from more labels."""

    def predictive(self, n: int = 1) -> Marginal:
        """How often each category comes up among further labels: beta-binomial, for each.

        Parameters
        ----------
        n : int
            The number of labels. With one, the mean is each category's chance of coming next.

        Returns
        -------
        Marginal
            With one entry for each category.
        """
        alpha = self._next.alpha
        return Family(stats.betabinom(as_count(n, "n", least=1), alpha, alpha.sum() - alpha))

    def update(
        self, y: DataLike | None = None, *, counts: DataLike | None = None
    ) -> "CategoricalPosterior":
        """Learn from further labels of the same categories.

        Parameters
        ----------
        y, counts
            As for `DirichletCategorical.posterior`.

        Returns
        -------
        CategoricalPosterior
            A new one. Its evidence is that of all labels so far.
        """
        return self._updated(y, counts=counts)
