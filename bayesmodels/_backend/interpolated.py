"""`pm.Interpolated` with a density in plain tensor operations.

PyMC's own calls a SciPy spline, which Numba cannot compile, and cannot be broadcast to a shape.
"""

from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.continuous import InterpolatedRV
from pymc.distributions.mixture import MixtureRV

from bayesmodels._backend.extension_points import register_logp
from bayesmodels._backend.types import Tensor


class PiecewiseLinearRV(InterpolatedRV):
    """Its inputs are the points, the normalised density at them, and the cdf at them."""

    name = "piecewise_linear"

    @classmethod
    def rng_fn(
        cls,
        rng: np.random.Generator,
        x: np.ndarray,
        pdf: np.ndarray,
        cdf: np.ndarray,
        size: tuple[int, ...] | None = None,
    ) -> np.ndarray:
        x, pdf, cdf = x.ravel(), pdf.ravel(), cdf.ravel()
        p = (1 - rng.random(size)) * cdf[-1]
        i = np.clip(np.searchsorted(cdf, p) - 1, 0, len(x) - 2)
        mass, slope = p - cdf[i], np.diff(pdf)[i] / np.diff(x)[i]
        # The root of pdf·t + slope·t²/2 = mass, in the form that allows a slope of 0.
        reached = np.sqrt(np.maximum(pdf[i] ** 2 + 2 * slope * mass, 0))
        return np.asarray(x[i] + 2 * mass / (pdf[i] + reached))


@register_logp(PiecewiseLinearRV)
def _log_density(
    op: PiecewiseLinearRV, values: Sequence[Tensor], *inputs: Tensor, **_: object
) -> Tensor:
    (value,), x, pdf = values, inputs[2].ravel(), inputs[3].ravel()
    i = pt.sum(value[..., None] > x[1:-1], axis=-1)
    density = pdf[i] + (value - x[i]) * (pdf[i + 1] - pdf[i]) / (x[i + 1] - x[i])
    # In a mixture the value may lie outside, where a logarithm of 0 would spoil the gradient.
    inside = (value >= x[0]) & (value <= x[-1]) & (density > 0)
    return pt.switch(inside, pt.log(pt.switch(inside, density, 1)), -np.inf)


def without_splines(variable: Tensor) -> Tensor:
    """The same distribution, with a `PiecewiseLinearRV` for each `pm.Interpolated` in it."""
    op, inputs = variable.owner.op, variable.owner.inputs
    if type(op) is InterpolatedRV:
        return PiecewiseLinearRV().make_node(*inputs).default_output()
    if isinstance(op, MixtureRV):
        components = [without_splines(component) for component in inputs[2:]]
        if components != inputs[2:]:
            return op.make_node(*inputs[:2], *components).outputs[variable.index]
    return variable
