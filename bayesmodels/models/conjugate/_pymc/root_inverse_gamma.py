"""The standard deviation whose square is inverse gamma, as a PyMC distribution."""

from functools import partial

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import LogTransform, Transform

from bayesmodels._backend.extension_points import register_default_transform
from bayesmodels._backend.printing import Call, Writer
from bayesmodels._backend.random_variables import Normals, NormalsRV, print_name
from bayesmodels._backend.types import Tensor


class RootInverseGammaRV(NormalsRV):
    """The parameters are (a value to start from, alpha, beta)."""

    name = "root_inverse_gamma"
    extended_signature = "[rng],[size],(),(),()->[rng],()"
    _print_name = print_name("RootInverseGamma")

    @staticmethod
    def draw(normals: Normals, _: Tensor, alpha: Tensor, beta: Tensor) -> Tensor:
        return pt.sqrt(beta / normals(of=partial(pt.random.gamma, alpha, scale=1.0)))

    def logp(self, value: Tensor, _: Tensor, alpha: Tensor, beta: Tensor) -> Tensor:
        constant = np.log(2) + alpha * pt.log(beta) - pt.gammaln(alpha)
        logs = constant - (2 * alpha + 1) * pt.log(value) - beta / value**2
        return pt.switch(value > 0, logs, -np.inf)

    def written(self, write: Writer, *inputs: Tensor) -> Call:
        return write.call("RootInverseGamma", *inputs[3:])


@register_default_transform(RootInverseGammaRV)
def _transform(op: RootInverseGammaRV, rv: Tensor) -> Transform:
    return LogTransform()
