"""What `HMM` and `Mixture` share: decoding, the exact posterior, and point estimates."""

from typing import ClassVar, Self

import xarray as xr

from bayesmodels._core.description import require_known, setting
from bayesmodels._core.inference import Estimate, Search
from bayesmodels._core.posterior import ExactPosterior, NoExactPosterior
from bayesmodels._core.series.spec import SequenceSpec
from bayesmodels._core.spec import bind
from bayesmodels._input.arrays import as_count
from bayesmodels._input.types import DataLike
from bayesmodels.exact.domains import Interval
from bayesmodels.models.hmm import answer, estimate, labels
from bayesmodels.models.hmm.data import Observations
from bayesmodels.models.hmm.emissions.base import Emission
from bayesmodels.models.hmm.labels import Key
from bayesmodels.models.hmm.likelihood import HiddenStates
from bayesmodels.models.hmm.target import DiscreteTarget


def _check_emission(value: object, name: str) -> Emission:
    if not isinstance(value, Emission):
        got = f"the class {value.__name__}" if isinstance(value, type) else repr(value)
        raise TypeError(
            f"emission must be one of bm.emissions, such as bm.emissions.Normal(); got {got}. "
            "For any other distribution, use bm.distributions.HiddenMarkov in a PyMC model"
        )
    return value


SIZE = setting(as_count, recorded="the number of states", least=1)
EMISSION = setting(_check_emission, recorded=True)


class DiscreteSpec(SequenceSpec[DiscreteTarget]):
    """A model whose discrete states are summed out."""

    _DATA = Observations
    _TARGET: ClassVar[type[DiscreteTarget]] = DiscreteTarget
    _fixed_key: Key | None = None  # set together with fixed priors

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

        A state that collapses onto a point has an unbounded likelihood. That is a warning, or an
        error if no start escapes it.

        Parameters
        ----------
        y : array-like
            The data, with the model's other data by keyword.
        method : {"em", "gradient"}
            Expectation-maximisation, which for an HMM is Baum-Welch, or BFGS.
        starts : int
            The number of starting points. The best few are followed to the end.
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
        """The path of states that maximises p(path | y). All parameters must be known.

        It is the best path as a whole, which the best state at each step need not add up to.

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
        if target.key is None and target.exchangeable and target.problem.emission_unknown:
            raise NoExactPosterior(
                "no single number orders these states, so their labels come "
                "from matching draws to a fit. Give the states priors that tell them apart"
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
                key = labels.choose(
                    problem, keys, point, problem.expect(point)[1] @ target.data.seen
                )
        if reorder:
            point = labels.relabelled(point, target.order_of(point, key))
        return problem.values(point), convergence
