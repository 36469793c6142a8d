"""The private names of PyMC and PyTensor by which this package adds distributions and reads models.

They are imported here alone, so that a release that moves one needs one change.
"""

from collections.abc import Callable
from importlib import import_module

from pymc.distributions.distribution import _support_point
from pymc.distributions.mixture import _BaseMixtureRV
from pymc.distributions.transforms import _default_transform
from pymc.initial_point import make_initial_point_expression as make_initial_point_expression
from pymc.logprob.abstract import _logprob
from pymc.logprob.basic import transformed_conditional_logp as transformed_conditional_logp
from pymc.logprob.transform_value import TransformedValue as TransformedValue
from pymc.logprob.transforms import Transform
from pymc.logprob.utils import replace_rvs_by_values as replace_rvs_by_values
from pytensor.graph import Op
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


def family_name(op: Op) -> str:
    """What PyMC prints as the name of a distribution's Op."""
    return getattr(op, "_print_name", (type(op).__name__.removesuffix("RV"),))[0]


def wrap_printer(path: str, wrap: Callable[[Callable[..., str]], Callable[..., str]]) -> None:
    """Replace a function of PyMC that makes text. If it is gone, PyMC prints in its own way."""
    home, name = path.split(".")
    if original := getattr(module := import_module(f"pymc.{home}"), name, None):
        setattr(module, name, wrap(original))
