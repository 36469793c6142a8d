"""Probabilistic PCA: independent rows that lie near a plane of few dimensions."""

from collections.abc import Callable
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._backend.priors import Prior, Standard
from bayesmodels._backend.types import Parameter
from bayesmodels._core import inference
from bayesmodels._core.description import declare, known_values, parameter, require_known, setting
from bayesmodels._core.inference import Estimate, Search
from bayesmodels._core.parameters import Kind, Slot, check_parameter, data_scale, frozen, kind_of
from bayesmodels._core.series.spec import SequenceSpec
from bayesmodels._core.spec import bind, bind_checked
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
from bayesmodels._input.types import DataLike
from bayesmodels.exact.domains import POSITIVE, Interval
from bayesmodels.exact.ppca import ppca_estimates, principal_axes
from bayesmodels.models.ppca import estimates
from bayesmodels.models.ppca.likelihood import LowRankRows
from bayesmodels.models.ppca.loadings import PrincipalLoadings
from bayesmodels.models.ppca.target import Matrix, PPCATarget, known_mean, spectrum


def _check_loadings(value: object, name: str) -> object:
    value = check_parameter(value, name, ndim=2)
    return frozen(value[:, None]) if isinstance(value, np.ndarray) and value.ndim == 1 else value


class PPCA(SequenceSpec[PPCATarget]):
    """Probabilistic principal components of a table `y`, (row, column), with NaN for gaps.

        state[n] ~ MvNormal(0, I),  y[n] ~ MvNormal(mu + loadings @ state[n], noise_sd² I)

    Results call the rows `time` and the columns `series`, as the state-space models do. The
    states are the latent scores. Unknown loadings come with orthogonal columns, longest first,
    each pointing along the data's own principal axis.

    Parameters
    ----------
    n_components : int
        Fewer than the columns of y.
    loadings : matrix (column, component), prior or variable, optional
        By default normal with mean 0, on the scale of the columns. They are rotated as described
        above only if their prior treats all rotations alike, as the default does.
    mu : number, vector, prior or variable, optional
        By default normal, centred on the columns' means.
    noise_sd : number, prior or variable, optional
        All columns share it, so put them on one scale. By default half-normal, on that scale.

    References
    ----------
    Tipping and Bishop (1999), Probabilistic principal component analysis, JRSS B 61, 611–622.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> y = bm.PPCA(1, loadings=[2, 1, -1], mu=0, noise_sd=0.5).simulate(5000, random_seed=1)["y"]
    >>> fit = bm.PPCA(1).mle(y)
    >>> fit.loadings.round().tolist(), round(fit.noise_sd, 1)
    ([[2.0], [1.0], [-1.0]], 0.5)
    """

    _ARGUMENTS = declare(
        n_components=setting(as_count, recorded=True, least=1),
        loadings=parameter(_check_loadings),
        mu=parameter(ndim=1),
        noise_sd=parameter(within=POSITIVE, open_ends=True),
    )
    _DATA, _TARGET = Matrix, PPCATarget
    _columns: pd.Index | None = None  # the names that a fit's parameters belong to

    def __init__(
        self,
        n_components: int,
        loadings: Parameter = None,
        mu: Parameter = None,
        noise_sd: Parameter = None,
    ) -> None:
        super().__init__(n_components=n_components, loadings=loadings, mu=mu, noise_sd=noise_sd)

    def mle(
        self,
        y: DataLike | None = None,
        *,
        method: str = "auto",
        max_iterations: int = 500,
        **data: object,
    ) -> Self:
        """The maximum likelihood estimate: the θ that maximises p(y | θ).

        Parameters
        ----------
        y : array-like
            The table.
        method : {"auto", "closed form", "em", "gradient"}
            `"auto"` is the closed form if y has no gaps and the loadings are unknown, and else EM.
        max_iterations : int
            A search that has not converged by then gives a warning.

        Returns
        -------
        PPCA
            This spec with every parameter a number. Its `convergence` holds the search's trace.
            It also has `standard_errors`, `aic` and `bic`.

        Examples
        --------
        >>> PPCA(1).mle([[0, 1], [2, 1], [4, 4]]).convergence.method
        'closed form'
        """
        if method not in estimates.METHODS:
            raise ValueError(f"method must be one of {estimates.METHODS}; got {method!r}")
        return self._estimate(bind(self, y, data), Search("mle", max_iterations, method))

    def impute(self, y: DataLike) -> xr.Dataset:
        """The distribution of each gap given the rest of its row. All parameters must be known.

        Parameters
        ----------
        y : array-like or table
            (row, column), with NaN for gaps.

        Returns
        -------
        xr.Dataset
            `y_mean` and `y_sd`. An observed entry keeps its value, with an sd of 0.

        Examples
        --------
        >>> PPCA(1, [1, 2], mu=0, noise_sd=1).impute([[2, None]])["y_mean"].values.round(6)
        array([[2., 2.]])
        """
        likelihood = bind(self, y).likelihood
        return likelihood.labelled(likelihood.filled(require_known(self, "impute")))

    def sample_imputed(
        self, idata: xr.DataTree, *, name: str | None = None, random_seed: Seed = None
    ) -> xr.DataTree:
        """Draw the gaps jointly, with the uncertainty of the parameters, scores and noise.

        Parameters
        ----------
        idata, name, random_seed
            As for `sample_predictive`.

        Returns
        -------
        xr.DataTree
            A copy of `idata` with a completed table for each draw, as `predictions["y"]`.
        """
        fit, rng = self._read_fit(idata, name), as_generator(random_seed)
        likelihood = fit.target.likelihood
        size = fit.count * likelihood.data.values.size
        require_room(size, "the completed tables", "thin idata first")
        variables = likelihood.draw_gaps(fit.values, fit.count, rng)
        return fit.adding(likelihood.labelled(variables, portable=True))

    def simulate(
        self,
        n: int | None = None,
        *,
        like: DataLike | None = None,
        random_seed: Seed = None,
        **data: object,
    ) -> xr.Dataset:
        """Made-up data. Unknown parameters are first drawn from their priors.

        Drawn loadings have the rotation and signs that a fit to the made-up `y` gives them.

        Parameters
        ----------
        n : int, optional
            The number of rows.
        like : array-like, optional
            A `y` that supplies the shape, gaps, labels and default priors.
        random_seed : int or Generator, optional

        Returns
        -------
        xr.Dataset
            `y`, the scores as `state`, and the parameters that were drawn.

        Examples
        --------
        >>> PPCA(1, [1, 2], mu=0, noise_sd=1).simulate(5)["y"].shape
        (5, 2)
        """
        made = super().simulate(n, like=like, random_seed=random_seed, **data)
        if "loadings" in made:
            prior = bind_checked(self, self._read(made["y"])).prior("loadings")
            if isinstance(prior, PrincipalLoadings):
                signs = principal_axes.signs(made["loadings"].values, prior.reference)
                return made.assign(loadings=made["loadings"] * signs, state=made["state"] * signs)
        return made

    def _check_together(self) -> None:
        shape, k = np.shape(known_values(self).get("loadings", 0)), self.n_components
        if kind_of(self.loadings) is Kind.KNOWN and shape[1:] != (k,):
            raise ValueError(f"loadings must have shape (column, {k}); got {shape}")

    def _read(self, y: DataLike | None) -> Matrix:
        """
        y : array-like or table
            (row, column), with NaN for gaps.
        """
        if y is None:
            raise TypeError("y is needed: a table with one row for each observation; got None")
        values, k = as_floats(y, "y", gaps=True), self.n_components
        if values.ndim != 2 or not values.size:
            raise ValueError(f"y must be a table, of shape (row, column); got {values.shape}")
        rows, width = values.shape
        if kind_of(self.loadings) is not Kind.KNOWN and k >= width:
            raise ValueError(f"n_components must be below the {width} columns of y; got {k}")
        for name, value in known_values(self).items():
            if value.ndim and len(value) != width:
                raise ValueError(f"{name} is for {len(value)} columns of y, but y has {width}")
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
        return Matrix(values, labels, columns)

    def _slots(self, data: Matrix) -> dict[str, Slot]:
        y = data.values
        width = y.shape[1]

        def sizes(name: str) -> tuple[float, np.ndarray]:
            """The spread of all columns, and of each if that is greater."""
            center = known_mean(self, y)
            if center is None:
                center = principal_axes.column_means(y)
                data_scale(float((np.fmax.reduce(y) > np.fmin.reduce(y)).any()), name)
            counts, squares = np.count_nonzero(~np.isnan(y), 0), np.nansum((y - center) ** 2, 0)
            spread = data_scale(np.sqrt(squares.sum() / max(counts.sum(), 1)), name)
            return spread, np.maximum(np.sqrt(squares / np.maximum(counts, 1)), spread)

        def slot(
            name: str, shape: tuple[int, ...], dims: tuple[str, ...], default: Callable[[], Prior]
        ) -> Slot:
            def guess() -> np.ndarray:
                return getattr(ppca_estimates.rough(spectrum(self, y)), name)

            return Slot(shape, dims, default, guess=guess)

        def loadings() -> Prior:
            return PrincipalLoadings(sizes("loadings")[1], spectrum(self, y).axes)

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

    def _likelihood(self, data: Matrix) -> LowRankRows:
        return LowRankRows(data, pd.RangeIndex(self.n_components))

    def _maximize(self, target: PPCATarget, search: Search) -> Estimate:
        y, k, known = target.data.values, self.n_components, dict(target.known)
        if (mu := known_mean(self, y)) is not None:
            known["mu"] = mu
        if search.method is not None:
            return estimates.maximum_likelihood(
                target.data, k, known, search.method, search.max_iterations
            )
        priors = target.priors
        normal = all(estimates.normal_of(x) for name, x in priors.items() if name != "noise_sd")
        noise = priors["noise_sd"].domain if "noise_sd" in priors else POSITIVE
        free = isinstance(noise, Interval) and (noise.lower, noise.upper) == (0, np.inf)
        if normal and free and k < y.shape[1]:
            return estimates.mode(y, k, known, priors, search.max_iterations)
        size = sum(int(np.prod(prior.shape)) for prior in priors.values())
        require_room(8 * size**2, "map under these priors", "use normal priors, or mle")
        values, convergence = inference.by_gradient(target, search)
        if isinstance(priors.get("loadings"), PrincipalLoadings):
            values = {**values, "loadings": principal_axes.canonical(values["loadings"])}
        return values, convergence
