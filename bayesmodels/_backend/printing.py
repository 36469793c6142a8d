"""Printing a model's variables as a user would write them.

PyMC prints an Op's own name and inputs. Those include what only guides the sampler, and it shows
every array as `<constant>`. So a variable may carry its text in its tag, which no computation
reads, and PyMC's printers are wrapped to prefer that. They print other variables as before.
"""

import re
from collections.abc import Callable, Mapping
from functools import cache, wraps
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.mixture import MixtureRV
from pymc.distributions.truncated import TruncatedRV
from pytensor.compile import SharedVariable
from pytensor.graph import Apply
from pytensor.graph.traversal import ancestors
from pytensor.scalar import Cast, Reciprocal, Second
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.shape import SpecifyShape

from bayesmodels._backend.extension_points import family_name, wrap_printer
from bayesmodels._backend.graphs import is_random, numpy_function
from bayesmodels._backend.types import Operand, Tensor, Values

_MOST_NUMBERS = 16
# The families whose Op's arguments would be misread, or rejected, in their positions.
_KEYWORDS = {
    "AsymmetricLaplace": "b kappa mu",
    "MatrixNormal": "mu rowcov colcov",
    "MvStudentT": "nu mu scale",
    "NegativeBinomial": "n p",
    "Rice": "b sigma",
    "SkewNormal": "mu sigma alpha",
    "StudentT": "nu mu sigma",
    "Triangular": "lower c upper",
    "Wishart": "nu V",
}
_LATEX = {"\\": r"\backslash", "^": r"\hat{}", "~": r"\tilde{}", "<": "{<}", ">": "{>}"}
_LATEX |= {symbol: f"\\{symbol}" for symbol in "{}$%&#"}


class Call(NamedTuple):
    """A distribution, with the text of each argument."""

    family: str
    arguments: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.family}({', '.join(self.arguments)})"


class Writer:
    """Puts distributions and their arguments into words. `names` has the text of some inputs."""

    def __init__(self, names: Mapping[Tensor, str] | None = None) -> None:
        self._names = names or {}

    def call(self, family: str, /, *arguments: object, **keywords: object) -> Call:
        named = (f"{key}={self.text(value)}" for key, value in keywords.items())
        return Call(family, (*map(self.text, arguments), *named))

    def of_parameters(self, family: str, parameters: Values) -> Call:
        """With its keyword before each parameter that is no variable of that name."""
        texts = {key: self.text(value) for key, value in parameters.items()}
        others = {key: text for key, text in texts.items() if text.rpartition("::")[2] != key}
        return self.call(family, *(texts[key] for key in texts if key not in others), **others)

    def distribution(self, variable: Tensor) -> Call:
        """An Op of this package says how it is written in its method `written`."""
        node, op = variable.owner, variable.owner.op
        if hasattr(op, "written"):
            return op.written(self, *node.inputs)
        if isinstance(op, TruncatedRV):
            *inputs, lower, upper = node.inputs
            base = op.base_rv_op.make_node(*inputs).outputs[-1]
            return self.call("Truncated", base, lower, upper)
        if isinstance(op, MixtureRV):
            parts = ", ".join(map(self.text, node.inputs[2:]))
            return self.call("Mixture", node.inputs[1], f"[{parts}]" if node.inputs[3:] else parts)
        family, arguments = family_name(op), _parameters(node)
        if family in ("MatrixNormal", "Wishart"):  # the Op holds Cholesky factors
            arguments[1:] = map(self._squared, arguments[1:])
        if family in _KEYWORDS:
            return self.call(family, **dict(zip(_KEYWORDS[family].split(), arguments, strict=True)))
        if family in ("Exponential", "Gamma"):  # the Op holds a scale, and PyMC takes a rate
            arguments[-1] = self._reciprocal(arguments[-1])
        elif family == "HalfNormal" and self.text(arguments[0]) == "0":
            del arguments[0]
        elif family == "Interpolated":  # without the cdf
            del arguments[-1]
        return self.call({"MultivariateNormal": "MvNormal"}.get(family, family), *arguments)

    def text(self, value: Any) -> str:
        """A name, numbers, a distribution, or `f` of the variables that an expression needs."""
        if isinstance(value, str | Call):
            return str(value)
        if not isinstance(value, pt.TensorVariable):
            return _numbers(value)
        value = self._bare(value)
        if name := self._names.get(value, value.name):
            return name
        if is_random(value):
            return str(self.distribution(value))
        if isinstance(value, SharedVariable):
            return "<shared>"
        if needed := self._leaves(value):
            return f"f({', '.join(dict.fromkeys(map(self.text, needed)))})"
        constant = isinstance(value, pt.TensorConstant)
        return _numbers(value.data if constant else numpy_function([], [value])()[0])

    def _bare(self, variable: Tensor) -> Tensor:
        while not self._is_leaf(variable) and (inner := _before_broadcasting(variable)) is not None:
            variable = inner
        return variable

    def _reciprocal(self, x: Tensor) -> Tensor:
        op = getattr(getattr((x := self._bare(x)).owner, "op", None), "scalar_op", None)
        return x.owner.inputs[0] if isinstance(op, Reciprocal) and not x.name else 1 / x

    def _squared(self, root: Tensor) -> Tensor:
        op = getattr(getattr((root := self._bare(root)).owner, "op", None), "core_op", None)
        is_factor = isinstance(op, pt.linalg.Cholesky) and not root.name
        return root.owner.inputs[0] if is_factor else root @ root.mT

    def _is_leaf(self, variable: Tensor) -> bool:
        given = variable in self._names or variable.name or isinstance(variable, SharedVariable)
        return bool(given) or is_random(variable)

    def _leaves(self, expression: Tensor) -> list[Tensor]:
        blockers = {x for x in ancestors([expression]) if self._is_leaf(x)}
        return [x for x in ancestors([expression], blockers) if x in blockers]


def _parameters(node: Apply) -> list[Tensor]:
    """A symbolic Op with no signature may not tell which of its inputs these are."""
    try:
        return list(node.op.dist_params(node))
    except (AttributeError, TypeError, ValueError):
        return [x for x in node.inputs if isinstance(x.type, pt.TensorType)]


def _before_broadcasting(variable: Tensor) -> Tensor | None:
    """The input that this only repeats or gives another type, if there is one."""
    op = getattr(variable.owner, "op", None)
    scalar_op = getattr(op, "scalar_op", None)
    if isinstance(scalar_op, Second):
        return variable.owner.inputs[1]
    is_cast = isinstance(scalar_op, Cast) and variable.dtype == "float64"
    is_padded = isinstance(op, DimShuffle) and op.is_left_expand_dims
    same = is_cast or is_padded or isinstance(op, Alloc | SpecifyShape)
    return variable.owner.inputs[0] if same else None


def _numbers(value: Operand) -> str:
    """An array as nested lists, if it is short, and without the axes that only broadcast."""
    array = np.asarray(value, float)
    if array.size > _MOST_NUMBERS and np.any(array != array.flat[0]):
        return f"<array of shape {array.shape}>"
    if array.size == 1 or array.size > _MOST_NUMBERS:
        return _listed(array.flat[0])
    while len(array) == 1:
        array = array[0]
    return _listed(array)


def _listed(x: Any) -> str:
    if np.ndim(x):
        return f"[{', '.join(map(_listed, x))}]"
    # PyMC's table takes a bracket before a small letter for markup, and drops it.
    return f"{x:z.6g}".replace("inf", "Inf").replace("nan", "NaN")


def show_as(variable: Tensor, call: Call | None = None) -> None:
    """Make PyMC print a named variable as `call`. With none, only its name is kept from markup."""
    _wrap_printers()
    variable.tag.written = tuple(call or ())  # a pickle of it then needs no class of ours


def _latex(text: str) -> str:
    """`text` for math mode. Special characters stand outside `\\text`, to suit any renderer."""
    parts = re.split(r"([\\^~<>{}$%&#])", text.replace("\n", " "))
    words = (_LATEX.get(part, f"\\text{{{part}}}") for part in parts if part)
    return "".join(words).replace("_", r"\_")


def _written(variable: Tensor) -> tuple[Any, ...] | None:
    return getattr(variable.tag, "written", None) if variable.name else None


def _print_distribution(original: Callable[..., str]) -> Callable[..., str]:
    @wraps(original)
    def printer(
        dist: Tensor, formatting: str = "plain", include_params: bool = True, *more: Any, **own: Any
    ) -> str:
        if not (written := _written(dist)):
            return original(dist, formatting, include_params, *more, **own)
        call = Call(*written)
        if "latex" not in formatting:
            return f"{dist.name} ~ {call if include_params else call.family}"
        family = re.sub(r"[\W_]", "", call.family)
        arguments = f"({',~'.join(map(_latex, call.arguments))})" if include_params else ""
        return rf"${_latex(dist.name)} \sim \operatorname{{{family}}}{arguments}$"

    return printer


def _print_definition(original: Callable[..., str]) -> Callable[..., str]:
    @wraps(original)
    def printer(var: Tensor, formatting: str = "plain", *more: Any, **own: Any) -> str:
        text = original(var, formatting, *more, **own)
        if "latex" not in formatting or _written(var) is None:
            return text
        return f"${_latex(var.name)} = {text.rpartition(' = ')[2]}"

    return printer


def _print_node(original: Callable[[Tensor], str]) -> Callable[[Tensor], str]:
    @wraps(original)
    def printer(var: Tensor) -> str:
        return written[0] if (written := _written(var)) else original(var)

    return printer


@cache
def _wrap_printers() -> None:
    wrap_printer("printing.str_for_dist", _print_distribution)
    wrap_printer("printing.str_for_data_var", _print_definition)
    wrap_printer("printing.str_for_potential_or_deterministic", _print_definition)
    wrap_printer("model_graph.random_variable_symbol", _print_node)
