"""The private names of PyMC and PyTensor by which this package adds distributions and Ops.

They are imported here alone, so that a release that moves one needs one change.
"""

from pymc.distributions.distribution import _support_point
from pymc.distributions.mixture import _BaseMixtureRV
from pymc.distributions.transforms import _default_transform
from pymc.logprob.abstract import _logprob
from pymc.logprob.transforms import Transform
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch import basic, random
from pytensor.tensor import TensorVariable

# Decorators that take the class of an Op.
register_logp = _logprob.register
register_support_point = _support_point.register
register_default_transform = _default_transform.register
register_numba_op = basic.register_funcify_default_op_cache_key
register_numba_draw = random.numba_core_rv_funcify.register

numba_njit = basic.numba_njit
function_from_source = compile_numba_function_src
BaseMixtureRV = _BaseMixtureRV


def default_transform(variable: TensorVariable) -> Transform | None:
    """The transform that PyMC would sample a distribution with."""
    return _default_transform(variable.owner.op, variable)
