"""Linear regression: y = features(x) · weights + noise, with the noise Normal(0, noise_sd).

Under a Gaussian prior the weights' posterior is Gaussian given the scales, and is found by QR.
Unknown scales are then integrated by quadrature. A horseshoe is such a prior with a scale for each
slope. Student-t noise leaves nothing conjugate.
"""

from functools import partial

import numpy as np

from bayesmodels._backend.types import Parameter
from bayesmodels._core.description import declare, optional, parameter, setting
from bayesmodels._core.inference import Estimate, Search
from bayesmodels._core.parameters import Kind, Slot, check_parameter, describe, kind_of
from bayesmodels._input.arrays import as_number
from bayesmodels._input.predictors import read_response
from bayesmodels._input.types import DataLike
from bayesmodels.exact.domains import POSITIVE
from bayesmodels.models.regression.additive import (
    additive_posterior,
    additive_slots,
    gaussian_prior,
)
from bayesmodels.models.regression.base import (
    RegressionData,
    RegressionSpec,
    read_rows,
)
from bayesmodels.models.regression.design import Basis
from bayesmodels.models.regression.horseshoe import SCALES
from bayesmodels.models.regression.linear_posterior import RegressionPosterior
from bayesmodels.models.regression.normal_noise import AdditiveNoise, NormalNoise, NormalTarget
from bayesmodels.models.regression.sparsity import is_sparse, with_horseshoe
from bayesmodels.models.regression.student_noise import (
    StudentNoise,
    StudentPosterior,
    StudentTarget,
)


def _check_horseshoe(value: object, name: str) -> float | None:
    if isinstance(value, bool | np.bool_):
        raise TypeError(
            "horseshoe must be a guess at how many slopes matter, as a positive number; got "
            f"{value}"
        )
    return None if value is None else as_number(value, name, above=0)


def check_df(value: object, name: str) -> object:
    if value is None:
        raise TypeError("noise_df must be a number, a prior, or np.inf for Gaussian; got None")
    return check_parameter(value, name, POSITIVE, open_ends=True, infinite=True)


class LinearRegression(RegressionSpec[NormalTarget]):
    """A response `y` that is linear in the features of `x`, with Gaussian or Student-t noise.

        y[i] = features(x[i]) · weights + noise_sd · noise[i]

    Parameters
    ----------
    noise_sd : number, prior or variable, optional
        By default half-normal, on the scale of y's standard deviation.
    prior_mean, prior_sd : number, vector, prior or variable, optional
        The weights' Gaussian prior. By default it is centred and scaled from the data. A given
        `prior_sd` applies unscaled to every weight, the intercept too, around `prior_mean` or 0.
        `np.inf` gives a flat prior. A distribution makes `prior_sd` an unknown.
    intercept : bool
        Whether a constant is the first term.
    basis : callable, optional
        Turns `x` into features, as those of `bm.basis` do.
    weights : vector, prior or variable, optional
        Takes the place of the Gaussian prior.
    noise_df : number, prior or variable
        The degrees of freedom of Student-t noise, whose scale is then `noise_sd`. A small value,
        such as 4, limits the influence of outliers. `np.inf` gives Gaussian noise.
    horseshoe : number, optional
        For a sparse regression: a guess at how many slopes are far from 0. The slopes then get a
        regularised horseshoe prior, which shrinks the others towards 0, and is no wider than the
        Gaussian prior. It adds the unknowns `global_scale` and `local_scale`.

    References
    ----------
    Bishop (2006), Pattern Recognition and Machine Learning, chapter 3.

    Piironen and Vehtari (2017), Sparsity information and regularization in the horseshoe and other
    shrinkage priors, Electronic Journal of Statistics 11, 5018–5051.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> line = bm.LinearRegression(noise_sd=1, prior_sd=10)
    >>> exact = line.posterior([1.0, 3.1, 4.9], x=[0, 1, 2])
    >>> exact["weights"].mean().round(2).tolist()
    [1.05, 1.95]
    """

    _ARGUMENTS = declare(
        **RegressionSpec._ARGUMENTS,
        noise_sd=parameter(within=POSITIVE, open_ends=True),
        noise_df=optional(check_df),
        horseshoe=setting(_check_horseshoe, recorded=False),
        global_scale=parameter(when=is_sparse, within=POSITIVE, open_ends=True),
        local_scale=parameter(when=is_sparse, within=POSITIVE, open_ends=True, ndim=1),
        weights=parameter(ndim=1),
    )
    _DATA = RegressionData

    def __init__(
        self,
        noise_sd: Parameter = None,
        prior_mean: Parameter = None,
        prior_sd: Parameter = None,
        intercept: bool = True,
        basis: Basis | None = None,
        weights: Parameter = None,
        *,
        noise_df: Parameter = np.inf,
        horseshoe: float | None = None,
    ) -> None:
        super().__init__(
            noise_sd=noise_sd,
            prior_mean=prior_mean,
            prior_sd=prior_sd,
            intercept=intercept,
            basis=basis,
            weights=weights,
            noise_df=noise_df,
            horseshoe=horseshoe,
            global_scale=None,
            local_scale=None,
        )
        if horseshoe is not None and weights is not None:
            raise ValueError("pass either weights or horseshoe, which is their prior; got both")

    @property
    def _TARGET(self) -> type[NormalTarget]:  # type: ignore[override]
        gaussian = kind_of(self.noise_df) is Kind.KNOWN and self.noise_df == np.inf
        return NormalTarget if gaussian else StudentTarget

    def _check_together(self) -> None:
        for name in ("prior_mean", "prior_sd") if is_sparse(self) else ():
            value = self._arguments[name]
            if value is not None and not (kind_of(value) is Kind.KNOWN and np.all(value < np.inf)):
                raise ValueError(
                    f"with horseshoe, {name} describes the slab (the normal prior on the large "
                    f"weights), and must be finite numbers or None; got {describe(value)}"
                )

    def _read(self, y: DataLike | None, x: DataLike | None = None) -> RegressionData:
        """
        y : array-like
            The response, one number for each row, with NaN for gaps.
        x : array-like or table, optional
            The predictors, (row,) or (row, predictor). Without them there is only an intercept.
        """
        response = read_response(y)
        return RegressionData(response, *read_rows(self, y, len(response), x))

    def _slots(self, data: RegressionData) -> dict[str, Slot]:
        slots = additive_slots(self, data)
        gaussian = partial(gaussian_prior, self, data)
        return with_horseshoe(self, data, slots, gaussian) if is_sparse(self) else slots

    def _likelihood(self, data: RegressionData) -> AdditiveNoise:
        return (NormalNoise if self._TARGET is NormalTarget else StudentNoise)(self, data)

    def _posterior(self, target: NormalTarget) -> RegressionPosterior | StudentPosterior:
        return additive_posterior(target)

    def _maximize(self, target: NormalTarget, search: Search) -> Estimate:
        if search.verb == "mle":
            return target.maximum_likelihood(search)
        if loose := [name for name in SCALES if name in target.unknown]:
            raise ValueError(
                f"map does not exist under a horseshoe: the density grows without bound as "
                f"{loose[0]} goes to 0. Use sample, and the posterior's mean or median"
            )
        return target.mode(search)
