"""Probabilistic PCA: independent rows that lie near a plane of few dimensions.

state[n] ~ Normal(0, I)
y[n]     = mu + loadings @ state[n] + Normal(0, noise_sd² I)
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._backend.priors import Prior, Standard
from bayesmodels._backend.types import Stacks, Values
from bayesmodels._core import fits, results
from bayesmodels._core.parameters import Kind, Slot, check_parameter, data_scale, frozen, kind_of
from bayesmodels._core.sequence import SequenceSpec, Variables
from bayesmodels._input.arrays import (
    Seed,
    as_count,
    as_floats,
    as_generator,
    column_labels,
    row_labels,
)
from bayesmodels._input.label_order import require_label_order
from bayesmodels._input.room import require_room
from bayesmodels._input.series import Series
from bayesmodels._progress import progress
from bayesmodels.exact.domains import POSITIVE
from bayesmodels.exact.optimize.maximize import slopes
from bayesmodels.exact.ppca import low_rank, ppca_estimates, principal_axes
from bayesmodels.exact.ppca.low_rank import Point
from bayesmodels.models.ppca import estimates
from bayesmodels.models.ppca.loadings import PrincipalLoadings

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope

_STATE, _Y = ("sample", "time", "component"), ("sample", "time", "series")


class PPCA(SequenceSpec):
    """Probabilistic principal components of a table `y`, (row, column), with NaN for gaps.

    Results call the rows `time` and the columns `series`, as the state-space models do. The
    states are the latent scores. Unknown loadings come with orthogonal columns, longest first,
    each pointing along the data's own principal axis.

    Parameters
    ----------
    n_components : int
        Fewer than the columns of y.
    loadings : matrix (column, component), prior or variable, optional
        By default normal about 0, on the scale of the columns. A prior that tells rotations apart,
        which is any but a normal about 0, is used as it is.
    mu : number, vector, prior or variable, optional
        By default normal about the columns' means.
    noise_sd : number, prior or variable, optional
        One for all columns, so put them on one scale. By default half-normal, on that scale.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> y = bm.PPCA(1, loadings=[2, 1, -1], mu=0, noise_sd=0.5).simulate(5000, random_seed=1)["y"]
    >>> fit = bm.PPCA(1).mle(y)
    >>> fit.loadings.round().tolist(), round(fit.noise_sd, 1)
    ([[2.0], [1.0], [-1.0]], 0.5)
    """

    _PARAMETERS = ("loadings", "mu", "noise_sd")
    _SETTINGS = ("n_components",)
    _ADVICE = (
        "A prior on loadings other than a normal about 0 keeps their sign and rotation free: give "
        "one that pins those down. Otherwise try fewer components, or a higher target_accept."
    )
    _columns: pd.Index | None = None  # the names that a fit's parameters belong to

    def __init__(
        self, n_components: int, loadings: Any = None, mu: Any = None, noise_sd: Any = None
    ) -> None:
        super().__init__(n_components=n_components, loadings=loadings, mu=mu, noise_sd=noise_sd)

    def mle(
        self, y: Any = None, *, method: str = "auto", max_iterations: int = 500, **data: Any
    ) -> Self:
        """The same spec with every parameter at its maximum likelihood value.

        `method` is `"closed form"`, `"em"` or `"gradient"`. `"auto"` is the first if y has no gaps
        and the loadings are unknown, and otherwise EM. The result's `convergence` has the trace.
        """
        if method not in estimates.METHODS:
            raise ValueError(f"method must be one of {estimates.METHODS}; got {method!r}")
        table = self._data(y, data)
        max_iterations = as_count(max_iterations, "max_iterations", least=1)
        self._require_own("mle")
        if not self._unknown():
            return self
        self._require_observations(table, "mle")
        fit = estimates.maximum_likelihood(
            table, self.n_components, self._fixed(table), method, max_iterations
        )
        return self._fitted(*fit, _columns=table.columns)

    def impute(self, y: Any) -> xr.Dataset:
        """`y_mean` and `y_sd` of each gap given the rest of its row. All parameters must be known.

        An observed entry keeps its value, with an sd of 0.
        """
        table = self._data(y, {})
        (at,) = self._points(table, self._require_known("impute"), 1)
        mean, sd = ppca_estimates.fill(table.values, at)
        return self._labelled({"y_mean": (_Y[1:], mean), "y_sd": (_Y[1:], sd)}, table)

    def sample_imputed(
        self, idata: xr.DataTree, *, name: str | None = None, random_seed: Seed = None
    ) -> xr.DataTree:
        """A copy of `idata` with a completed table for each draw, as `predictions["y"]`.

        The gaps are drawn jointly, and carry the uncertainty of parameters, scores and noise.
        """
        table, values, posterior = fits.read_fit(self, idata, name)
        count, rng = posterior.sizes["chain"] * posterior.sizes["draw"], as_generator(random_seed)
        require_room(count * table.values.size, "the completed tables", "thin idata first")
        y = np.empty((count, *table.values.shape))
        for i, at in enumerate(self._points(table, values, count, "Filling gaps")):
            drawn = _observations(at, _scores(table.values, at, rng), rng)
            y[i] = np.where(np.isnan(table.values), drawn, table.values)
        made = results.by_chain(self._labelled({"y": (_Y, y)}, table, portable=True), posterior)
        return results.with_draws(idata, "predictions", made, name, replace=True)

    def simulate(
        self, n: int | None = None, *, like: Any = None, random_seed: Seed = None, **data: Any
    ) -> xr.Dataset:
        """`n` rows of made-up `y` with their `state`, and the unknown parameters from their priors.

        `like=y` supplies the shape, gaps, labels and default priors. Drawn loadings have the
        rotation and signs that a fit to the made-up `y` gives them.
        """
        made = super().simulate(n, like=like, random_seed=random_seed, **data)
        if "loadings" in made:
            prior = self._priors(self._read(made["y"]), ["loadings"])["loadings"]
            if isinstance(prior, PrincipalLoadings):
                signs = principal_axes.signs(made["loadings"].values, prior.reference)
                return made.assign(loadings=made["loadings"] * signs, state=made["state"] * signs)
        return made

    def _check(self, name: str, value: Any) -> Any:
        if name == "n_components":
            return as_count(value, name, least=1)
        if name == "noise_sd":
            return check_parameter(value, name, POSITIVE, open_ends=True)
        value = check_parameter(value, name, ndim=2 if name == "loadings" else 1)
        if name == "loadings" and isinstance(value, np.ndarray) and value.ndim == 1:
            return frozen(value[:, None])
        return value

    def _check_together(self) -> None:
        shape, k = np.shape(self._known().get("loadings", 0)), self.n_components
        if kind_of(self.loadings) is Kind.KNOWN and shape[1:] != (k,):
            raise ValueError(f"loadings must have shape (column, {k}); got {shape}")

    def _read(self, y: Any) -> Series:
        if y is None:
            raise TypeError("y is needed: a table with one row for each observation; got None")
        values, k = as_floats(y, "y", gaps=True), self.n_components
        if values.ndim != 2 or not values.size:
            raise ValueError(f"y must be a table, of shape (row, column); got {values.shape}")
        rows, width = values.shape
        if kind_of(self.loadings) is not Kind.KNOWN and k >= width:
            raise ValueError(f"n_components must be below the {width} columns of y; got {k}")
        for name, value in self._known().items():
            if value.ndim and len(value) != width:
                raise ValueError(f"{name} is for {len(value)} columns of y; got {width}")
        labels, columns = row_labels(y), column_labels(y, "y")
        columns = pd.RangeIndex(width) if columns is None else columns.to_flat_index()
        if self._columns is not None:
            named = [c for c in (columns, self._columns) if not c.equals(pd.RangeIndex(width))]
            if len(named) == 2 and not columns.equals(self._columns):
                raise ValueError(
                    f"y must have the fitted columns, {list(self._columns)}; got {list(columns)}"
                )
            require_label_order(columns, self._columns, "y", "the fitted columns", same=True)
        labels = pd.RangeIndex(rows) if labels is None else labels.to_flat_index()
        return Series(values, labels, columns)

    def _restore(self, stored: xr.Dataset) -> Series:
        table = super()._restore(stored)
        return replace(table, values=self._read(table.values).values)

    def _n_series(self) -> int:
        for name, ndim in (("loadings", 2), ("mu", 1)):
            value = self.parameters[name]
            if kind_of(value) is Kind.PRIOR and not isinstance(value, Prior):
                from bayesmodels._backend.user_priors import shape_of

                shape = shape_of(value)
            else:
                shape = getattr(value, "shape", ())
            if len(shape) == ndim:
                return shape[0]
        raise ValueError(
            "simulate needs the number of columns: pass like=, or give loadings or mu a full shape"
        )

    def _components(self, data: Series) -> pd.Index:
        return pd.RangeIndex(self.n_components)

    def _argument_dims(self, data: Series) -> dict[str, tuple[str, ...]]:
        dims = super()._argument_dims(data)
        return dims | {"loadings": dims["loadings"][: len(self._labels.get("loadings", ()))]}

    def _fixed(self, data: Series) -> dict[str, Any]:
        """The known parameters, at their full shapes."""
        known: dict[str, Any] = self._known()
        if "mu" in known:
            known["mu"] = known["mu"] * np.ones(data.values.shape[1])
        return known

    def _spectrum(self, data: Series) -> principal_axes.Spectrum:
        return principal_axes.spectrum(data.values, self.n_components, self._fixed(data).get("mu"))

    def _slots(self, data: Series) -> dict[str, Slot]:
        y = data.values
        width = y.shape[1]

        def sizes(name: str) -> tuple[float, np.ndarray]:
            """The spread of all columns, and of each if that is greater."""
            center = self._fixed(data).get("mu", principal_axes.column_means(y))
            if (
                kind_of(self.mu) is not Kind.KNOWN
                and not (np.fmax.reduce(y) > np.fmin.reduce(y)).any()
            ):
                data_scale(0, name)
            counts, squares = np.count_nonzero(~np.isnan(y), 0), np.nansum((y - center) ** 2, 0)
            spread = data_scale(np.sqrt(squares.sum() / max(counts.sum(), 1)), name)
            return spread, np.maximum(np.sqrt(squares / np.maximum(counts, 1)), spread)

        def slot(name: str, shape: tuple[int, ...], dims: tuple[str, ...], default: Any) -> Slot:
            def guess() -> np.ndarray:
                return getattr(ppca_estimates.rough(self._spectrum(data)), name)

            return Slot(shape, dims, default, guess=guess)

        def loadings() -> Prior:
            return PrincipalLoadings(sizes("loadings")[1], self._spectrum(data).axes)

        def mu() -> Prior:
            center = principal_axes.column_means(y)
            return Standard("Normal", (width,), mu=center, sigma=2.5 * sizes("mu")[1])

        def noise_sd() -> Prior:
            return Standard("HalfNormal", sigma=sizes("noise_sd")[0])

        return {
            "loadings": slot(
                "loadings", (width, self.n_components), ("series", "component"), loadings
            ),
            "mu": slot("mu", (width,), ("series",), mu),
            "noise_sd": slot("noise_sd", (), (), noise_sd),
        }

    def _priors(self, data: Series, names: list[str] | None = None) -> dict[str, Prior]:
        priors = super()._priors(data, names)
        if "loadings" in priors and not isinstance(priors["loadings"], PrincipalLoadings):
            priors["loadings"] = PrincipalLoadings.of(priors["loadings"], self._spectrum(data).axes)
        return priors

    def _with_fixed_priors(self, data: Series) -> Self:
        return self._with(self._priors(data, self._names(Kind.DEFAULT, Kind.PRIOR)))

    def _aligned_to(self, reference: "PPCA") -> Self:
        """This fit with each component's sign turned to agree with that of `reference`."""
        loadings = principal_axes.signed(self.loadings, reference.loadings)
        return self._fitted({"loadings": loadings}, self.__dict__.get("convergence"))

    def _require_posterior(self, data: Series) -> None:
        y, k = data.values, self.n_components
        defaults = self.noise_sd is None and kind_of(self.loadings) is not Kind.KNOWN
        if defaults and len(y) > k + 1 and not np.isnan(y).any():
            variances = self._spectrum(data).variances
            if variances[k:].mean() < ppca_estimates.NO_NOISE**2 * variances.mean():
                raise ValueError(
                    f"the posterior is improper: {k} component(s) fit y with no error at all. Give "
                    "noise_sd a value, or a prior that vanishes at 0 (LogNormal)"
                )

    def _add_parameter(
        self, scope: "Scope", data: Series, name: str, prior: Prior, variables: Values
    ) -> Any:
        normal = prior.named_as("Normal") if name == "mu" else None
        framed = isinstance(prior, PrincipalLoadings) or normal is not None
        if not framed or self.n_components >= data.values.shape[1]:
            return super()._add_parameter(scope, data, name, prior, variables)
        from bayesmodels.models.ppca._pymc import principal_frame

        filled = ppca_estimates.completed(data.values, self.n_components)
        spectrum = self._spectrum(replace(data, values=filled))
        start = ppca_estimates.rough(spectrum)
        frame = principal_axes.Frame.of(spectrum, len(data), start.noise_sd)
        if isinstance(prior, PrincipalLoadings):
            loadings = principal_axes.signed(start.loadings, prior.reference)
            return principal_frame.add_loadings(scope, prior, loadings, frame)
        return principal_frame.add_mean(scope, normal or [], start.mu, frame)

    def _observe(self, scope: "Scope", data: Series, variables: Values) -> None:
        from bayesmodels._backend.scope import as_model_input
        from bayesmodels.models.ppca._pymc.low_rank_normal import LowRankNormal

        observed, dims = self._observed_container(scope, data)
        variables = {**variables, **self._fixed(data)}
        parameters = [as_model_input(variables[name]) for name in self._PARAMETERS]
        scope.variable("y", LowRankNormal.dist([observed, *parameters]), dims, observed=observed)

    def _points(
        self, data: Series, values: Values, count: int, what: str = "Quadrature"
    ) -> Iterator[Point]:
        width = data.values.shape[1]
        shapes = ((width, self.n_components), (width,), ())
        stacks = (
            np.broadcast_to(values[name], (count, *shape))
            for name, shape in zip(self._PARAMETERS, shapes, strict=True)
        )
        return progress(map(Point, *stacks), count, what)

    def _log_likelihoods(self, data: Series, values: Values, count: int) -> np.ndarray:
        points = self._points(data, values, count)
        return np.array([low_rank.log_likelihood(data.values, at) for at in points])

    def _score(self, data: Series, stacks: Stacks) -> tuple[float, np.ndarray]:
        (at,) = self._points(data, self._known() | {k: x[0] for k, x in stacks.items()}, 1)
        value, slope = low_rank.gradient(data.values, at)
        pulls = (np.tensordot(slopes(x), getattr(slope, k), x.ndim - 1) for k, x in stacks.items())
        return value, sum(pulls, np.zeros(()))

    def _maximize(self, data: Series, verb: str, max_iterations: int) -> Self:
        priors = self._priors(data)
        noise = priors.get("noise_sd")
        normal = all(estimates.normal_of(p) for p in priors.values() if p is not noise)
        ends = None if noise is None else (noise.domain.lower, noise.domain.upper)  # type: ignore[attr-defined]
        if normal and ends in (None, (0, np.inf)) and self.n_components < data.values.shape[1]:
            known = self._fixed(data)
            found = estimates.mode(data.values, self.n_components, known, priors, max_iterations)
            return self._fitted(*found, _columns=data.columns)
        size = sum(int(np.prod(prior.shape)) for prior in priors.values())
        require_room(8 * size**2, "map under these priors", "use normal ones, or mle")
        fit, values = super()._maximize(data, verb, max_iterations), {}
        if isinstance(priors.get("loadings"), PrincipalLoadings):
            values["loadings"] = principal_axes.canonical(fit.loadings)
        return fit._fitted(values, fit.convergence, _columns=data.columns)

    def _states(self, data: Series, values: Values, smoothed: bool) -> Variables:
        (at,) = self._points(data, values, 1)
        scores = low_rank.scores(data.values, at)
        return {
            "state_mean": (_STATE[1:], scores.mean),
            "state_cov": ((*_STATE[1:], "component_2"), scores.cov),
        }

    def _forecast(self, longer: Series, values: Values, first: int) -> Variables:
        new = _rows_from(longer, first)
        mean, sd = ppca_estimates.fill(new.values, next(self._points(new, values, 1)))
        return self._states(new, values, True) | {"y_mean": (_Y[1:], mean), "y_sd": (_Y[1:], sd)}

    def _draw_states(
        self, data: Series, values: Values, count: int, rng: np.random.Generator
    ) -> Variables:
        states = np.empty((count, len(data), self.n_components))
        for i, at in enumerate(self._points(data, values, count, "Drawing scores")):
            states[i] = _scores(data.values, at, rng)
        return {"state": (_STATE, states)}

    def _draw_future(
        self, longer: Series, values: Values, count: int, rng: np.random.Generator, first: int
    ) -> Variables:
        return self._replicate(_rows_from(longer, first), values, count, rng, True)

    def _replicate(
        self, data: Series, values: Values, count: int, rng: np.random.Generator, states: bool
    ) -> Variables:
        scores = rng.standard_normal((count, len(data), self.n_components))
        y = np.empty((count, *data.values.shape))
        for i, at in enumerate(self._points(data, values, count, "Replicating")):
            y[i] = _observations(at, scores[i], rng)
        return {"y": (_Y, y), **({"state": (_STATE, scores)} if states else {})}

    def _pointwise(
        self, data: Series, values: Values, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        seen = ~np.isnan(data.values)
        terms, predictive = np.empty((2, count, np.count_nonzero(seen)))
        for i, at in enumerate(self._points(data, values, count, "Pointwise terms")):
            error, variance = (x[seen] for x in low_rank.scores(data.values, at)[2:])
            terms[i] = -0.5 * (error**2 / variance + np.log(2 * np.pi * variance))
            predictive[i] = rng.normal(data.values[seen] - error, np.sqrt(variance))
        return terms, predictive


def _rows_from(data: Series, first: int) -> Series:
    return replace(data, values=data.values[first:], labels=data.labels[first:])


def _scores(y: np.ndarray, at: Point, rng: np.random.Generator) -> np.ndarray:
    """One draw of each row's scores, given the row."""
    scores = low_rank.scores(y, at)
    return scores.mean + np.einsum(
        "nij,nj->ni", scores.root, rng.standard_normal(scores.mean.shape)
    )


def _observations(at: Point, scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.normal(at.mu + scores @ at.loadings.T, at.noise_sd)
