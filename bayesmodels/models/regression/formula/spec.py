"""Regression by formula: y[i] ~ family(terms[i] · weights + offset[i] + its groups' effects)."""

import difflib
from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmodels._backend.priors import Standard
from bayesmodels._backend.types import Parameter
from bayesmodels._core.description import (
    Argument,
    Description,
    declare,
    optional,
    parameter,
    setting,
)
from bayesmodels._core.inference import Estimate, Search
from bayesmodels._core.parameters import Kind, Slot, check_parameter, describe, kind_of
from bayesmodels._core.posterior import ExactPosterior, NoExactPosterior, scalar_names
from bayesmodels._core.target import SpecTarget
from bayesmodels._input.arrays import as_count
from bayesmodels._input.formulas.coding import Coding
from bayesmodels._input.formulas.frames import read_frame
from bayesmodels._input.formulas.response import read_response
from bayesmodels._input.formulas.syntax import read_formula
from bayesmodels._input.types import DataLike
from bayesmodels.exact.domains import POSITIVE
from bayesmodels.exact.regression.families import FAMILIES
from bayesmodels.models.regression import additive
from bayesmodels.models.regression.base import RegressionSpec, weights_slots
from bayesmodels.models.regression.design import ByTerm
from bayesmodels.models.regression.formula import counts, scales
from bayesmodels.models.regression.formula.data import FormulaData
from bayesmodels.models.regression.formula.generalised import GeneralisedTarget
from bayesmodels.models.regression.formula.likelihood import FormulaLikelihood, no_likelihood
from bayesmodels.models.regression.formula.mixed import MixedLikelihood, MixedTarget
from bayesmodels.models.regression.formula.sampled import SampledTarget
from bayesmodels.models.regression.linear import check_df
from bayesmodels.models.regression.normal_noise import NormalTarget
from bayesmodels.models.regression.student_noise import StudentTarget

_DEFAULT_DF = 4.0
_SPELLINGS = {name.replace("_", ""): name for name in FAMILIES}
_SPELLINGS |= {"gaussian": "normal", "t": "student_t"}


def _check_family(value: object, name: str) -> str:
    spelling = "".join(filter(str.isalpha, value.casefold())) if isinstance(value, str) else None
    if spelling not in _SPELLINGS:
        raise ValueError(f"family must be one of {list(FAMILIES)}; got {value!r}")
    return _SPELLINGS[spelling]


def _check_trials(value: object, name: str) -> str | int | None:
    if np.ndim(value):  # type: ignore[arg-type]
        raise TypeError(
            "trials must be the name of a column, or one number for all rows; got an array"
        )
    return value if value is None or isinstance(value, str) else as_count(value, name, least=1)


def _or_by_term(argument: Argument) -> Argument:
    """An argument that also takes a dict of numbers, for some of the terms."""

    def check(value: object, name: str) -> object:
        if not isinstance(value, Mapping):
            return argument.check(value, name)
        numbers = {str(k): argument.check(x, name) for k, x in value.items()}
        by_term = ByTerm({k: x for k, x in numbers.items() if isinstance(x, float)})
        if len(by_term) < len(value):
            raise TypeError(f"{name} must have one number for each term that it names")
        return by_term

    return argument._replace(check=check)


def _check_weights(value: object, name: str) -> object:
    if isinstance(value, Mapping):
        raise TypeError(
            "weights must be one vector or one prior for all the terms. For the priors of some, "
            'pass prior_mean={"term": 0} and prior_sd={"term": 1}'
        )
    return check_parameter(value, name, ndim=1)


def _in_family(spec: Description, name: str) -> bool:
    return name in FAMILIES[spec.family].scales


class Regression(RegressionSpec[SpecTarget]):
    """A regression on the columns of a data frame, with effects that may vary between groups.

        eta[i] = terms[i] · weights + offset[i] + Σ over factors g of z[i] · g_effects[group of i]
        g_effects[j] ~ MvNormal(0, the covariance that g_sd and g_corr make)
        y[i] ~ family(eta[i])

    `eta` is the linear predictor, and `z[i]` holds the terms whose effects vary by group. Pass the
    data frame where other models take `y`. In the normal family the weights and the effects are
    integrated out, so NUTS and quadrature see only the sds and the correlations.

    Parameters
    ----------
    formula : str
        As in R's lme4, such as `"reaction ~ days * sex + (days | subject)"`.
    family : str
        `"normal"`, `"student_t"`, `"bernoulli"`, `"binomial"`, `"poisson"` or
        `"negative_binomial"`. Successes have the logit link, and counts the log link.
    trials : str or int, optional
        For the binomial: the column that holds each row's trials, or one number for all rows.
    noise_sd : number, prior or variable, optional
        For the normal and the Student-t. By default half-normal, on the scale of y's sd.
    noise_df : number, prior or variable, optional
        For the Student-t: its degrees of freedom, 4 by default.
    dispersion : number, prior or variable, optional
        For the negative binomial, whose variance is mean + mean² / dispersion.
    prior_mean, prior_sd, weights : number, vector, prior or variable, optional
        The weights' prior or values, as in `LinearRegression`. The first two also take a dict by
        term, such as `prior_sd={"days": 5}`. The terms that it leaves out keep their defaults.
    **groups : number, vector, prior or variable
        For a grouping factor `g`: `g_sd` has the sd of each effect that varies by group, and
        `g_corr` the correlation of each pair of them.

    References
    ----------
    Bates, Mächler, Bolker and Walker (2015), Fitting linear mixed-effects models using lme4,
    Journal of Statistical Software 67.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> firms = bm.datasets.grunfeld().melt(value_name="invest", ignore_index=False)
    >>> spec = bm.Regression("log(invest) ~ center(year) + (1 | firm)")
    >>> list(spec.parameters)
    ['noise_sd', 'firm_sd', 'weights']
    >>> spec.posterior(firms)["weights"].mean().round(2).tolist()
    [3.91, 0.06]
    """

    _ARGUMENTS = declare(
        formula=setting(lambda value, _: value, recorded=False),
        family=setting(_check_family, recorded=True),
        trials=setting(_check_trials, recorded=False),
        **dict(RegressionSpec._ARGUMENTS)
        | {k: _or_by_term(RegressionSpec._ARGUMENTS[k]) for k in ("prior_mean", "prior_sd")},
        noise_sd=parameter(when=_in_family, within=POSITIVE, open_ends=True),
        noise_df=optional(check_df),
        dispersion=parameter(when=_in_family, within=POSITIVE, open_ends=True, infinite=True),
        groups=setting(lambda value, _: value, recorded=False),
        weights=parameter(_check_weights),
    )
    _DATA = FormulaData
    _coding: Coding | None = None  # how the rows were read that fitted weights belong to
    _entry_names: Mapping[str, pd.Index]  # of each of a fit's vectors

    def __init__(
        self,
        formula: str,
        family: str = "normal",
        *,
        trials: str | int | None = None,
        noise_sd: Parameter = None,
        noise_df: Parameter = None,
        dispersion: Parameter = None,
        prior_mean: Parameter = None,
        prior_sd: Parameter = None,
        weights: Parameter = None,
        **groups: Parameter,
    ) -> None:
        parsed, family = read_formula(formula), _check_family(family, "family")
        own = {"noise_sd": noise_sd, "noise_df": noise_df, "dispersion": dispersion}
        for name, value in own.items():
            if value is not None and name not in FAMILIES[family].scales:
                raise TypeError(f"the {family} family has no {name}")
        if (trials is None) == (family == "binomial"):
            raise TypeError(
                "trials= is required for the binomial family, and not allowed for any other. It is "
                "the name of a column, or one number for all rows"
            )
        if parsed.success is not None and family != "bernoulli":
            raise ValueError(f"a response {parsed.response}[label] needs the bernoulli family")
        if noise_df is None:
            own["noise_df"] = _DEFAULT_DF if family == "student_t" else np.inf
        names = [
            f"{g.name}_{what}"
            for g in parsed.factors
            for what in ("sd", "corr")[: 1 + g.correlated]
        ]
        if taken := [x for x in names if names.count(x) > 1 or x in ("noise_sd", "prior_sd")]:
            raise ValueError(
                f"two parameters would be named {taken[0]}; rename the grouping column"
            )
        if strangers := [name for name in groups if name not in names]:
            near = difflib.get_close_matches(strangers[0], [*names, *own, "prior_sd", "weights"], 1)
            raise TypeError(
                f"Regression takes no {strangers[0]}=; this formula's groups have {names}"
                + "".join(f". Did you mean {name}?" for name in near)
            )
        super().__init__(
            formula=formula,
            family=family,
            trials=trials,
            intercept=() in parsed.terms,
            basis=None,
            prior_mean=prior_mean,
            prior_sd=prior_sd,
            groups=scales.GroupScales(**dict.fromkeys(names) | groups),
            weights=weights,
            **own,
        )

    def given(self, **values: Parameter) -> Self:
        """The same spec with these parameters known, or given other priors.

        An estimate remembers the levels of its factors and the knots of its splines. It forgets
        them if its weights are made unknown again.

        Parameters
        ----------
        **values : number, array, prior, variable or None
            By the names in `parameters`.

        Returns
        -------
        Regression
        """
        spec = super().given(**values)
        if kind_of(spec.weights) is Kind.KNOWN:
            return spec
        return spec._with({}, _coding=None)

    def summary(self) -> pd.DataFrame:
        """A table of the values that `mle` estimated, with their standard errors.

        Returns
        -------
        pd.DataFrame
            With a row for each estimated number. Its heading names the response.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> bm.Regression("loss ~ air_flow").mle(bm.datasets.stack_loss()).summary().round(2)
        loss                estimate  standard_error
        noise_sd                3.90            0.60
        weights[intercept]    -44.13            5.81
        weights[air_flow]       1.02            0.10
        """
        rows: dict[str, tuple[float, float]] = {}
        for name, error in self._assessed("summary").errors().items():
            labels = scalar_names(name, [self._entry_names[name]] if np.ndim(error) else [])
            pairs = zip(np.ravel(self.parameters[name]), np.ravel(error), strict=True)
            rows.update(zip(labels, pairs, strict=True))
        table = pd.DataFrame.from_dict(rows, "index", columns=["estimate", "standard_error"])
        event = "".join(
            f" = {label}" for label in (self._coding.classes[1:] if self._coding else ())
        )
        return table.rename_axis(columns=read_formula(self.formula).response + event)

    def _check_together(self) -> None:
        if self.family != "student_t" and self._has_df:
            raise TypeError(f"the {self.family} family has no noise_df")

    def __repr__(self) -> str:
        usual_df = _DEFAULT_DF if self.family == "student_t" else np.inf
        usual = {"family": "normal", "noise_df": usual_df}
        named = ("family", "trials", "noise_df", "prior_mean", "prior_sd")
        given = {name: self._arguments[name] for name in named} | dict(self.parameters)
        listed = [
            f"{k}={describe(x)}" for k, x in given.items() if describe(x) != describe(usual.get(k))
        ]
        return f"Regression({', '.join([repr(self.formula), *listed])})"

    @property
    def _has_df(self) -> bool:
        return not (isinstance(self.noise_df, float) and self.noise_df == np.inf)

    @property
    def _blank_coding(self) -> Coding:
        return Coding(self.formula, self.trials)

    @property
    def _effect_names(self) -> list[str]:
        return [f"{factor.name}_effects" for factor in read_formula(self.formula).factors]

    @property
    def _TARGET(self) -> type[Any]:  # type: ignore[override]
        if self._effect_names:
            return MixedTarget if self.family == "normal" else SampledTarget
        if FAMILIES[self.family].discrete:
            return GeneralisedTarget
        return StudentTarget if self._has_df else NormalTarget

    def _read(self, y: DataLike | None, x: DataLike | None = None) -> FormulaData:
        """
        y : table
            A data frame with the columns that the formula names. Only the response may be missing.
        x : table, optional
            In place of `y`, a frame that has no response, to simulate one for.
        """
        if y is not None and x is not None:
            raise TypeError("pass one data frame, which holds the response too; got both y and x=")
        name = "y" if x is None else "x"
        frame = read_frame(y if x is None else x, name)
        coding = self._coding or self._blank_coding.with_kinds(frame, name)
        response = np.full(len(frame), np.nan)
        if x is None:
            response, coding = read_response(coding, frame, self.family == "bernoulli")
        data = FormulaData.of(response, coding.cleaned(frame, name), coding, self._coding is None)
        if FAMILIES[self.family].discrete:
            counts.require_counts(data, self.family)
        return data

    def _slots(self, data: FormulaData) -> dict[str, Slot]:
        if not FAMILIES[self.family].discrete:
            spread = partial(additive.spread_of_y, self, data)
            return additive.additive_slots(self, data) | scales.group_slots(self, data, spread)
        dispersion = partial(Standard, "LogNormal", mu=np.log(10), sigma=1.5)
        return {
            "dispersion": Slot(default=dispersion, domain=POSITIVE),
            **weights_slots(self, data, partial(counts.link_prior, self, data)),
            **scales.group_slots(self, data, lambda _: 1.0),
        }

    def _likelihood(self, data: FormulaData) -> FormulaLikelihood:
        return (MixedLikelihood if self._TARGET is MixedTarget else FormulaLikelihood)(self, data)

    def _posterior(self, target: SpecTarget) -> ExactPosterior:
        if isinstance(target, SampledTarget):
            raise NoExactPosterior(
                f"the {self.family} family's group effects cannot be integrated out"
            )
        if isinstance(target, MixedTarget):
            return target.posterior()
        if isinstance(target, NormalTarget):
            return additive.additive_posterior(target)
        return super()._posterior(target)

    def _maximize(self, target: SpecTarget, search: Search) -> Estimate:
        if isinstance(target, NormalTarget):
            return (target.maximum_likelihood if search.verb == "mle" else target.mode)(search)
        if isinstance(target, GeneralisedTarget | MixedTarget):
            return target.maximum(search)
        raise no_likelihood(self, search.verb)
