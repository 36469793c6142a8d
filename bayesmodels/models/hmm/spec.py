"""What `HMM` and `Mixture` share: decoding, the exact posterior, and point estimates."""

from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar, Self

import xarray as xr

from bayesmodels._core.description import require_known, setting
from bayesmodels._core.inference import Estimate, Search
from bayesmodels._core.parameters import describe
from bayesmodels._core.posterior import ExactPosterior, NoExactPosterior
from bayesmodels._core.series.spec import SequenceSpec
from bayesmodels._core.spec import bind
from bayesmodels._input.arrays import as_count, column_labels
from bayesmodels._input.predictors import Columns
from bayesmodels._input.series import Series
from bayesmodels._input.types import DataLike
from bayesmodels.exact.domains import Interval
from bayesmodels.models.hmm import answer, labels
from bayesmodels.models.hmm.covariates import Chosen, places_of, together
from bayesmodels.models.hmm.data import Categories, Observations
from bayesmodels.models.hmm.emissions.common.base import Emission
from bayesmodels.models.hmm.emissions.common.by_column import ByColumn
from bayesmodels.models.hmm.estimation import estimate
from bayesmodels.models.hmm.labels import Key
from bayesmodels.models.hmm.likelihood import HiddenStates
from bayesmodels.models.hmm.priors.circle import Circle, wrapped
from bayesmodels.models.hmm.target import DiscreteTarget
from bayesmodels.models.hmm.transitions import WEIGHTS, Logistic


def check_emission(value: object, name: str) -> Emission | dict[str, Emission]:
    return check_parts(value) if isinstance(value, Mapping) else _check_one(value, "emission")


def check_parts(value: Mapping[str, object]) -> dict[str, Emission]:
    if not value:
        raise ValueError("emission must have an entry for each column of y; got an empty dict")
    parts = {str(key): _check_one(part, f"the emission for {key!r}") for key, part in value.items()}
    for key, part in parts.items():
        if part._columns() is not None:
            raise ValueError(
                f"the emission for {key!r} must describe that one column, with one value of each "
                f"parameter for each state; got {part!r}"
            )
    return parts


def _check_one(value: object, name: str) -> Emission:
    if not isinstance(value, Emission):
        got = f"the class {value.__name__}" if isinstance(value, type) else describe(value)
        raise TypeError(
            f"{name} must be one of bm.emissions, such as bm.emissions.Normal(); got {got}. For "
            "several columns, pass a dict with an emission for each. For any other distribution, "
            "use bm.emissions.Custom"
        )
    return value


SIZE = setting(as_count, recorded="the number of states", least=1)
EMISSION = setting(check_emission, recorded=True)


class DiscreteSpec(SequenceSpec[DiscreteTarget]):
    """A model whose discrete states are summed out."""

    _DATA: ClassVar[type[Observations]] = Observations
    _TARGET: ClassVar[type[DiscreteTarget]] = DiscreteTarget
    _fixed_key: Key | None = None  # set together with fixed priors
    _predictors: Columns | None = None  # the covariates that its weights belong to

    @cached_property
    def _emission(self) -> Emission:
        """The argument `emission`, with a dict of them as one."""
        return ByColumn(self.emission) if isinstance(self.emission, dict) else self.emission

    def _with_emission(self, emission: Emission) -> Self:
        return self._with(
            {"emission": emission.parts if isinstance(emission, ByColumn) else emission}
        )

    @property
    def _logistic(self) -> Logistic | None:
        return None

    @property
    def _covariates(self) -> Chosen:
        moves = () if self._logistic is None else self._logistic.columns
        return together([self._emission._covariates, moves])

    def _takes_x(self) -> bool:
        return self._covariates != ()

    def _check_covariates(self, names: tuple[str, ...]) -> None:
        if self._takes_x() and not names:
            raise TypeError(f"x is needed: the covariates of {self!r}; got none")
        if names and not self._takes_x():
            raise TypeError(
                "x was given, but nothing in this model uses covariates. Use the emission "
                "bm.emissions.Regression(), or an HMM's transition=bm.transitions.Logistic()"
            )
        places_of(self._covariates, names)

    def _observations(
        self, series: Series, coded: Categories, y: object, x: object
    ) -> Observations:
        """With x, of which only the columns in use need be numbers."""
        like, chosen = self._predictors, self._covariates
        if like is None and chosen and (labels := column_labels(x, "x")) is not None:
            names = tuple(map(str, labels))  # in x's own order, which a later array will have
            like = Columns(tuple(names[j] for j in sorted(places_of(chosen, names))), named=True)
        return self._DATA.paired(series, y, x, like).checked(coded, self)

    @property
    def _size(self) -> int:
        """The number of states, which is the first argument."""
        return self._arguments[next(iter(self._ARGUMENTS))]

    def mle(
        self,
        y: DataLike | None = None,
        *,
        method: str = "em",
        starts: int = 10,
        max_iterations: int = 10_000,
        **data: object,
    ) -> Self:
        """The maximum likelihood estimate: the θ that maximises p(y | θ).

        The likelihood is unbounded if a state collapses onto a single value, with no spread. That
        gives a warning, or an error if it happens from every starting point.

        Parameters
        ----------
        y : array-like
            The data, with the model's other data by keyword.
        method : {"em", "gradient"}
            Expectation-maximisation, which for an HMM is Baum-Welch, or the gradient-based
            optimiser BFGS. Where EM's update has no formula, EM only finds starting points for
            BFGS.
        starts : int
            The number of starting points. The best few are run until they converge.
        max_iterations : int
            A search that has not converged by then gives a warning.

        Returns
        -------
        spec
            This spec with every parameter a number. Its `convergence` holds the search's trace.
            It also has `standard_errors`, `aic` and `bic`.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> bm.Mixture(2).mle([0.9, 1.1, 4.9, 5.1], starts=3).mu.round(6)
        array([1., 5.])
        """
        if method not in ("em", "gradient"):
            raise ValueError(f'method must be "em" or "gradient"; got {method!r}')
        search = Search("mle", max_iterations, method, as_count(starts, "starts", least=1))
        return self._estimate(bind(self, y, data), search)

    def decode(self, y: DataLike, **data: object) -> xr.DataArray:
        """The most probable path of states (Viterbi's algorithm). All parameters must be known.

        It maximises p(path | y) as a whole. So it may differ from the most probable state at each
        step, which `smooth` gives.

        Parameters
        ----------
        y : array-like
            The data, with the model's other data by keyword.

        Returns
        -------
        xr.DataArray
            The state at each step. Its attribute `log_joint` is log p(path, y).

        References
        ----------
        Viterbi (1967), Error bounds for convolutional codes and an asymptotically optimum decoding
        algorithm, IEEE Transactions on Information Theory 13, 260–269.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> bm.Mixture(2, bm.emissions.Poisson([1, 9]), [0.5, 0.5]).decode([0, 8, 2]).values
        array([0, 1, 0])
        """
        likelihood = bind(self, y, data).likelihood
        value, path = likelihood.most_probable_path(require_known(self, "decode"))
        made = likelihood.labelled({"state": (("time",), path)})
        return made["state"].assign_attrs(log_joint=value)

    def _likelihood(self, data: Observations) -> HiddenStates:
        return HiddenStates(self, data)

    def _posterior(self, target: DiscreteTarget) -> ExactPosterior:
        target.check_proper()
        if target.key is None and target.exchangeable and labels.by_state(target.problem):
            raise NoExactPosterior(
                "the states cannot be put in order by any one parameter, so the exact posterior "
                "cannot label them. Give the states priors that tell them apart"
            )
        return ExactPosterior(answer.solve(target), target.axes, target.why_no_evidence())

    def _maximize(self, target: DiscreteTarget, search: Search) -> Estimate:
        problem, patterns, domains = target.problem, target.patterns, target.domains
        if search.method is None:
            target.check_proper()
            priors = target.plain_priors
            domains |= {k: p.domain for k, p in priors.items() if isinstance(p.domain, Interval)}
            points = [mode.point for mode in target.modes]
            point, convergence = estimate.by_gradient(
                problem, priors, domains, points, "map", search.max_iterations
            )
            key, reorder = target.key, target.exchangeable
        else:
            point, convergence = estimate.maximum_likelihood(problem, patterns, domains, search)
            key, reorder = None, target.symmetric
            if reorder:
                keys = labels.keys(problem, patterns, problem.unknown)
                key = labels.choose(problem, keys, point, problem.counts(problem.expect(point)[1]))
        for name in set(problem.emission._ANGLES) & set(problem.unknown):
            if search.method is not None or isinstance(target.plain_priors[name], Circle):
                point[name] = wrapped(point[name])
        if search.method is not None and problem.logistic and WEIGHTS in problem.unknown:
            problem.logistic._warn_of_separation(problem.data, point[WEIGHTS])
        if reorder:
            point = labels.relabelled(point, target.order_of(point, key))
        return problem.values(point), convergence
