"""PPCA bound to its table: priors along the data's principal axes, and coordinates for NUTS."""

from typing import TYPE_CHECKING, Self

import numpy as np
import xarray as xr

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.types import Tensor, Values
from bayesmodels._core.contract import Model
from bayesmodels._core.description import Description
from bayesmodels._core.information.charts import Chart, Entries
from bayesmodels._core.information.errors import StandardErrors
from bayesmodels._core.information.surface import Surface
from bayesmodels._core.parameters import Kind, kind_of, shape_of
from bayesmodels._core.reference.joint import NoReference
from bayesmodels._core.series.data import SeriesData
from bayesmodels._core.series.target import SeriesTarget
from bayesmodels._core.target import Integrand
from bayesmodels.exact.domains import POSITIVE, Interval
from bayesmodels.exact.ppca import ppca_estimates, principal_axes
from bayesmodels.models.ppca.information import Loadings, closed_form_errors
from bayesmodels.models.ppca.likelihood import LowRankRows
from bayesmodels.models.ppca.loadings import PrincipalLoadings

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope


class Matrix(SeriesData):
    """A table of numbers, whose rows lie along the dimension `time`."""

    @classmethod
    def blank_columns(cls, spec: Description) -> int:
        for value, ndim in ((spec.loadings, 2), (spec.mu, 1)):
            if len(shape := shape_of(value)) == ndim:
                return shape[0]
        raise ValueError(
            "simulate needs the number of columns: pass like=, or give loadings or mu a full shape"
        )

    @classmethod
    def restore(cls, stored: xr.Dataset, spec: Description) -> Self:
        spec._read((table := super().restore(stored, spec)).values)
        return table


def known_mean(spec: Description, y: np.ndarray) -> np.ndarray | None:
    """`mu` with an entry for each column, if it is known."""
    return spec.mu * np.ones(y.shape[1]) if kind_of(spec.mu) is Kind.KNOWN else None


def spectrum(spec: Description, y: np.ndarray) -> principal_axes.Spectrum:
    return principal_axes.spectrum(y, spec.n_components, known_mean(spec, y))


class PPCATarget(SeriesTarget[SeriesData, LowRankRows]):
    def argument_dims(self) -> dict[str, tuple[str, ...]]:
        dims = super().argument_dims()
        return dims | {"loadings": dims["loadings"][: len(self.spec._labels.get("loadings", ()))]}

    def adapted(self, name: str, prior: Prior) -> Prior:
        if name == "loadings" and not isinstance(prior, PrincipalLoadings):
            return PrincipalLoadings.of(prior, spectrum(self.spec, self.data.values).axes)
        return prior

    def with_fixed_priors(self) -> Self:
        """A given prior is fixed too, since the signs of its loadings follow the data's axes."""
        return self.with_spec(self.spec._with(self.priors))

    def remembering_data(self) -> Model[SeriesData, LowRankRows]:
        return self.spec._with({}, _columns=self.data.columns)

    @staticmethod
    def realigned(fit: Model, reference: Model, arrays: Values) -> Values:
        signs = principal_axes.signs(fit.loadings, reference.loadings)
        return {"loadings": arrays["loadings"] * signs} if "loadings" in arrays else {}

    def surface(self, values: Values) -> Surface:
        noise_sd = {**self.known, **values}["noise_sd"]
        domains = {"mu": Interval(scale=noise_sd), "noise_sd": POSITIVE}
        charts: dict[str, Chart] = {
            name: Loadings(x) if name == "loadings" else Entries(domains[name], x)
            for name, x in values.items()
        }
        return Surface(charts, self.log_likelihood, self.value_and_gradient)

    def standard_errors(self, values: Values, surface: Surface) -> StandardErrors:
        if "loadings" in values and not np.isnan(self.data.values).any():
            return closed_form_errors(self.data.values, values, self.known)
        return super().standard_errors(values, surface)

    def integrand(self) -> Integrand:
        if self.spec.n_components > 1 and isinstance(
            self.priors.get("loadings"), PrincipalLoadings
        ):
            raise NoReference(
                "the loadings of two or more components can be rotated freely, so the posterior "
                "is a curved ridge. Use one component, fix the loadings, or check with bm.sbc"
            )
        return super().integrand()

    def check_proper(self) -> None:
        y, k = self.data.values, self.spec.n_components
        defaults = self.spec.noise_sd is None and "loadings" in self.unknown
        if defaults and len(y) > k + 1 and not np.isnan(y).any():
            variances = spectrum(self.spec, y).variances
            if variances[k:].mean() < ppca_estimates.NO_NOISE**2 * variances.mean():
                raise ValueError(
                    f"the posterior is improper: {k} component(s) fit y with no error at all. Give "
                    "noise_sd a value, or a prior that vanishes at 0 (LogNormal)"
                )

    def register(self, scope: "Scope", name: str, prior: Prior, variables: Values) -> Tensor:
        y, k = self.data.values, self.spec.n_components
        normal = prior.named_as("Normal") if name == "mu" else None
        if not (isinstance(prior, PrincipalLoadings) or normal) or k >= y.shape[1]:
            return super().register(scope, name, prior, variables)
        from bayesmodels.models.ppca._pymc import principal_frame

        axes = spectrum(self.spec, ppca_estimates.completed(y, k))
        start = ppca_estimates.rough(axes)
        frame = principal_axes.Frame.of(axes, len(y), start.noise_sd)
        if isinstance(prior, PrincipalLoadings):
            loadings = principal_axes.signed(start.loadings, prior.reference)
            return principal_frame.add_loadings(scope, prior, loadings, frame)
        return principal_frame.add_mean(scope, normal or [], start.mu, frame)
