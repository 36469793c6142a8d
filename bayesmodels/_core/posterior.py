"""An exact posterior, as users see it."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._core import results
from bayesmodels._core.fingerprint import Fingerprint
from bayesmodels._input.arrays import Seed, as_count, as_generator
from bayesmodels._input.label_order import axis_labels
from bayesmodels._input.room import require_room
from bayesmodels._stored import Stored
from bayesmodels.exact.marginals import Marginal


@dataclass(frozen=True)
class Answer:
    """What a model works out."""

    method: str
    marginals: dict[str, Marginal]
    draw: Callable[[int, np.random.Generator], dict[str, np.ndarray]]
    log_evidence: float
    error: float = 0.0


class NoExactPosterior(ValueError):
    """No exact method applies, though an approximate one may."""

    def __init__(self, why: str) -> None:
        super().__init__(f"no exact posterior: {why.removeprefix('no exact posterior: ')}")


type _Covariance = Callable[..., np.ndarray]
_COVARIANCES: dict[Callable[..., object], _Covariance] = {}
_INTERVALS = "The last two columns are the ends of a central 89% interval."


def covariance_of(draw: Callable[..., object]) -> Callable[[_Covariance], _Covariance]:
    """Mark a function as the covariance of what `draw` draws, given the same leading arguments.

    An `Answer`, a pickled one too, holds its joint distribution only as a `partial` of `draw`.
    """
    return partial(_COVARIANCES.setdefault, draw)


class Posterior(Stored, Mapping[str, Marginal]):
    """A posterior that was reached with no Markov chain. It maps each name to its marginal."""

    _observations: int | None = None  # how many values it was given, where that is known
    _given: Fingerprint | None = None  # of those values; an older pickle has only their number
    _effects: tuple[str, ...] = ()  # the group effects, which a model may have integrated out

    def __init__(
        self,
        answer: Answer,
        axes: Mapping[str, Mapping[str, pd.Index]],
        improper: str | None = None,
    ) -> None:
        self._answer, self._axes, self._improper = answer, axes, improper

    @property
    def method(self) -> str:
        """How the posterior was worked out.

        One of `"closed form"`, `"quadrature"`, `"enumeration"` or `"importance sampling"`.
        """
        return self._answer.method

    @property
    def is_exact(self) -> bool:
        """Whether the result is exact to within `error`, as opposed to a Monte Carlo estimate.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> bm.Coin().posterior("HHT").is_exact
        True
        """
        return True

    @property
    def error(self) -> float:
        """The numerical error of this posterior, in posterior standard deviations.

        For an exact result it is a cautious bound. Otherwise it is the largest standard error of
        any mean.
        """
        return self._answer.error

    @property
    def log_evidence_error(self) -> float:
        """A cautious bound on the error of `log_evidence`."""
        return self._answer.error

    @property
    def log_evidence(self) -> float:
        """The log of the evidence p(y), every constant included.

        It is not defined under a flat prior or a diffuse start.
        """
        if self._improper:
            raise ValueError(f"log_evidence needs proper priors: {self._improper}")
        return float(self._answer.log_evidence)

    def __getitem__(self, name: str) -> Marginal:
        if name not in self._answer.marginals:
            raise KeyError(f"{name!r} is not an unknown of this posterior; those are {list(self)}")
        return self._answer.marginals[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._answer.marginals)

    def __len__(self) -> int:
        return len(self._answer.marginals)

    def coords(self, name: str) -> dict[str, pd.Index]:
        """The labels along each axis of a parameter.

        Parameters
        ----------
        name : str
            One of the unknowns.

        Returns
        -------
        dict
            A `pd.Index` for each dimension.
        """
        return dict(self._axes[name])

    def summary(self, prob: float = 0.89) -> pd.DataFrame:
        """The mean, sd and equal-tailed interval of each scalar.

        Parameters
        ----------
        prob : float
            The interval's probability.

        Returns
        -------
        pd.DataFrame
            Laid out like `az.summary`.
        """
        if not 0 < prob < 1:
            raise ValueError(f"prob must be between 0 and 1; got {prob}")
        return self._table(self, prob)

    def _table(self, marginals: Mapping[str, Marginal], prob: float = 0.89) -> pd.DataFrame:
        columns = ["mean", "sd", f"eti{100 * prob:g}_lb", f"eti{100 * prob:g}_ub"]
        parts = [
            pd.DataFrame(
                np.reshape([marginal.mean(), marginal.std(), *marginal.interval(prob)], (4, -1)).T,
                scalar_names(name, list(self._axes[name].values())),
                columns,
            )
            for name, marginal in marginals.items()
        ]
        return pd.concat(parts)

    def correlation(self) -> pd.DataFrame:
        """The correlation of each pair of scalars, worked out as `method` says, with no draws.

        Returns
        -------
        pd.DataFrame
            Square, with the rows of `summary`. A scalar that is constant, or that has no finite
            variance, has NaN throughout its row and column.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> exact = bm.LinearRegression(1, prior_sd=100).posterior([1, 3, 5], x=[0, 1, 2])
        >>> exact.correlation().round(2)
                            weights[intercept]  weights[x]
        weights[intercept]                1.00       -0.77
        weights[x]                       -0.77        1.00
        """
        names = self._scalar_names()
        require_room(len(names) ** 2, f"the correlations of {len(names):,} scalars", "use sample")
        # A sum over nodes cannot show that a variance is infinite or exactly 0. The marginals do.
        variances = np.concatenate([np.ravel(marginal.var()) for marginal in self.values()])
        varying = np.flatnonzero(np.isfinite(variances) & (variances > 0))
        covariance = self._covariance()[np.ix_(varying, varying)]
        sds = np.sqrt(np.diag(covariance))
        within = covariance / sds / sds[:, None]
        matrix = np.full((len(names), len(names)), np.nan)
        matrix[np.ix_(varying, varying)] = np.clip((within + within.T) / 2, -1, 1)
        matrix[varying, varying] = 1
        return pd.DataFrame(matrix, names, names)

    def _scalar_names(self) -> list[str]:
        return [x for name in self for x in scalar_names(name, list(self._axes[name].values()))]

    def _covariance(self) -> np.ndarray:
        """Scalars by scalars, as `summary` orders them. Any number may stand for an infinity."""
        if len(self._scalar_names()) == 1:
            return np.concatenate([np.ravel(marginal.var()) for marginal in self.values()])[None]
        draw = self._answer.draw
        if not (isinstance(draw, partial) and draw.func in _COVARIANCES):
            raise NotImplementedError(
                f"this {type(self).__name__} has only marginal distributions, so its correlations "
                "are not available"
            )
        return _COVARIANCES[draw.func](*draw.args)

    def sample(self, draws: int = 4000, *, random_seed: Seed = None) -> xr.DataTree:
        """Independent draws from the joint posterior.

        Parameters
        ----------
        draws : int
            How many.
        random_seed : int or Generator, optional

        Returns
        -------
        xr.DataTree
            With one chain, in the group `posterior`.
        """
        draws = as_count(draws, "draws", least=1)
        size = sum(math.prod(map(len, self._axes[name].values())) for name in self)
        require_room(draws * size, f"{draws:,} draws", "ask for fewer")
        stacks = self._answer.draw(draws, as_generator(random_seed))
        variables = {
            name: (("chain", "draw", *self._axes[name]), stacks[name][None]) for name in self
        }
        coords = {dim: labels for name in self for dim, labels in self._axes[name].items()}
        coords |= {"chain": pd.RangeIndex(1), "draw": pd.RangeIndex(draws)}
        return xr.DataTree.from_dict({"posterior": results.dataset(variables, coords)})

    def _fingerprint(self) -> Fingerprint:
        """What is known of all the values that it was given, those of updates included."""
        return self._given or Fingerprint(self._observations)

    def _heading(self) -> str:
        error = f", error below {max(self.error, 1e-12):.0e}" if self.method == "quadrature" else ""
        evidence = "" if self._improper else f"; log evidence {self.log_evidence:.4f}"
        return f"Exact posterior ({self.method}{error}){evidence}"

    def _shown(self) -> pd.DataFrame:
        return self.summary()

    def __repr__(self) -> str:
        table = self._shown().to_string(float_format="{:.6g}".format)
        return f"{self._heading()}\n{table}\n{_INTERVALS}"

    def _repr_html_(self) -> str:
        table = self._shown().to_html(float_format="{:.6g}".format)
        return f"<p>{self._heading()}</p>{table}<p>{_INTERVALS}</p>"


class ExactPosterior(Posterior):
    """The posterior of a spec's unknown parameters, reached without sampling.

    `exact["theta"]` is one parameter's marginal, with SciPy's methods: `mean()`, `std()`, `pdf`,
    `cdf`, `ppf`, `interval` and `rvs`, entry by entry for an array.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> exact = bm.Coin().posterior("HHT")
    >>> exact.method, round(exact.log_evidence, 3)
    ('closed form', -2.485)
    >>> exact.summary().round(2)
           mean   sd  eti89_lb  eti89_ub
    theta   0.6  0.2      0.26       0.9
    >>> exact.sample(100)["posterior"]["theta"].shape
    (1, 100)
    """


def with_row_labels[M: Marginal](predictive: M, x: object) -> M:
    """The predictive at the rows of `x`, holding their labels for scores to check y's against."""
    if isinstance(x, pd.Series | pd.DataFrame | xr.DataArray):
        vars(predictive)["_row_labels"] = next(iter(axis_labels(x)), None)
    return predictive


def scalar_names(name: str, axes: Sequence[Sequence[object] | pd.Index]) -> list[str]:
    """`weights[x]`, `transition[0, 1]`: a name for each entry, as ArviZ writes them."""
    if not axes:
        return [name]
    return [f"{name}[{', '.join(map(str, labels))}]" for labels in pd.MultiIndex.from_product(axes)]
