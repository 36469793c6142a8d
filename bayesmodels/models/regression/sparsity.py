"""The parameters that `horseshoe=` adds to a linear regression."""

from collections.abc import Callable

import numpy as np

from bayesmodels._core.description import Description, known_values, names_of
from bayesmodels._core.parameters import Kind, Slot, as_prior, kind_of
from bayesmodels.models.regression.base import RegressionData
from bayesmodels.models.regression.design import per_term
from bayesmodels.models.regression.gaussian_weights import GaussianWeights
from bayesmodels.models.regression.horseshoe import HalfCauchy, Horseshoe


def is_sparse(spec: Description, _name: str = "") -> bool:
    return spec.horseshoe is not None and spec.weights is None


def with_horseshoe(
    spec: Description,
    data: RegressionData,
    slots: dict[str, Slot],
    slab: Callable[[], GaussianWeights],
) -> dict[str, Slot]:
    """`slots` with the two scales, and with a horseshoe in the `slab` as the weights' prior."""
    slopes = data.design.terms[spec.intercept :]
    if not spec.horseshoe < (count := len(slopes)):
        raise ValueError(
            f"horseshoe must be below the number of slopes, {count}; got {spec.horseshoe:g}"
        )
    if kind_of(spec.local_scale) is Kind.KNOWN:
        per_term(spec.local_scale, "local_scale", slopes)
    rows = data.inputs[data.seen] if data.n_observed else data.inputs  # the latter to simulate
    odds = spec.horseshoe / (count - spec.horseshoe)
    slots = slots | {
        "global_scale": Slot(default=lambda: HalfCauchy(odds / np.sqrt(len(rows)))),
        "local_scale": Slot((count,), ("slope",), lambda: HalfCauchy(1, (count,))),
    }

    def horseshoe() -> Horseshoe:
        within = slab()
        scales = known_values(spec) | {
            name: as_prior(spec.parameters[name], name, slots[name])
            for name in names_of(spec, Kind.DEFAULT, Kind.PRIOR)
            if name in Horseshoe.NEEDS
        }
        if isinstance(within, Horseshoe):  # one that was fixed from earlier rows
            return Horseshoe(within, within.sizes, scales)
        return Horseshoe.within(within, rows, spec.intercept, scales)

    return slots | {"weights": slots["weights"]._replace(default=horseshoe)}
