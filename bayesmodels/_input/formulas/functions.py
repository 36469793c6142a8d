"""The calls in a formula, such as `log(x)`, `bs(x, df=5)` and `C(region)`.

Only the functions listed here can be called, and only on columns and plain values. So a formula
means the same in every process, and reading one runs no other code.
"""

from collections.abc import Callable, Iterator, MutableMapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulae import expr
from formulae.categorical import Encoding, Sum, Treatment
from formulae.parser import ParseError
from formulae.terms.call_resolver import CallResolver

from bayesmodels._input.formulas import transforms
from bayesmodels._input.formulas.frames import label_text

type Node = Any
"""A piece of formulae's syntax tree."""

type Memory = MutableMapping[str, tuple[Any, ...]]
"""What each transform has learned from the fitted rows, by the text of its call."""


class Labelled(NamedTuple):
    """A variable whose values are labels, with the contrast that turns them into columns."""

    labels: pd.Series
    contrast: Encoding


def _treatment(reference: object = None) -> Treatment:
    return Treatment(None if reference is None else label_text(reference))


def _sum(omit: object = None) -> Sum:
    return Sum(None if omit is None else label_text(omit))


def _categorical(data: object, contrast: object = None) -> Labelled:
    if not isinstance(contrast := contrast or Treatment(), Encoding):
        raise TypeError("its second argument must be Treatment(label) or Sum")
    return Labelled(pd.Series(data), contrast)


_NUMPY = "abs arcsinh cos exp expm1 log log10 log1p log2 maximum minimum sin sqrt square tanh"
_LABELLING: dict[str, Callable[..., Labelled]] = {
    "C": _categorical,
    "T": lambda data, ref=None: _categorical(data, _treatment(ref)),
    "S": lambda data, omit=None: _categorical(data, _sum(omit)),
}
_CONTRASTS: dict[str, Callable[..., Encoding]] = {"Treatment": _treatment, "Sum": _sum}
_FUNCTIONS: dict[str, Callable[..., object]] = {
    **dict.fromkeys(("I", "offset"), lambda x: x),
    **_LABELLING,
    **_CONTRASTS,
    **{name: getattr(np, name) for name in _NUMPY.split()},
}
_COMPARISONS = ("EQUAL_EQUAL", "BANG_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
_CONSTANTS = {"np.pi": np.pi, **{name: make() for name, make in _CONTRASTS.items()}}


def written(node: Node) -> str:
    """The text of a piece of a formula, with regular spacing."""
    match node:
        case expr.Binary():
            sign = ":" if node.operator.kind == "COLON" else f" {node.operator.lexeme} "
            return written(node.left) + sign + written(node.right)
        case expr.Unary():
            return node.operator.lexeme + written(node.right)
        case expr.Grouping():
            return f"({written(node.expression)})"
        case expr.Call():
            return f"{written(node.callee)}({', '.join(map(written, node.args))})"
        case expr.Assign():
            return f"{written(node.name)}={written(node.value)}"
        case expr.Variable():
            return node.name.lexeme + ("" if node.level is None else f"[{written(node.level)}]")
        case expr.QuotedName():
            return node.expression.lexeme
    if isinstance(node.value, float):  # the scanner reads no exponent
        return np.format_float_positional(node.value, trim="0")
    return repr(node.value)


def column_name(node: Node) -> str | None:
    """The column that `node` is, if it is nothing more."""
    if isinstance(node, expr.QuotedName):
        return node.expression.lexeme[1:-1]
    return node.name.lexeme if isinstance(node, expr.Variable) else None


def callee(node: Node) -> str | None:
    """The function that `node` calls, if any."""
    return written(node.callee).removeprefix("np.") if isinstance(node, expr.Call) else None


def labelled_column(node: Node) -> str | None:
    """The column in `g` or `C(g)`."""
    return column_name(node.args[0] if callee(node) in _LABELLING and node.args else node)


def is_wide(node: Node) -> bool:
    """Whether a variable has several columns, whatever the data."""
    return callee(node) in (*_LABELLING, "bs", "poly")


def _parts(node: Node) -> list[Node]:
    match node:
        case expr.Binary():
            return [node.left, node.right]
        case expr.Unary():
            return [node.right]
        case expr.Grouping():
            return [node.expression]
        case expr.Assign():
            return [node.value]
    return node.args if isinstance(node, expr.Call) else []


def _walk(node: Node) -> Iterator[Node]:
    yield node
    for part in _parts(node):
        if written(part) not in _CONSTANTS:
            yield from _walk(part)


def columns_in(node: Node) -> list[str]:
    return [name for part in _walk(node) if (name := column_name(part)) is not None]


def check(node: Node) -> None:
    """Refuse what `evaluate` cannot work out, or would read otherwise than R and Python do."""
    for part in _walk(node):
        if callee(part) not in (None, *_FUNCTIONS, *transforms.LEARNED):
            known = ", ".join([*transforms.LEARNED, *_FUNCTIONS])
            raise ParseError(
                f"{callee(part)}() is not among a formula's functions ({known}). Add the result "
                "to the data as a column"
            )
        if isinstance(part, expr.Variable) and part.level is not None:
            raise ParseError(
                f"{written(part)} can only be the response. To use a label in a term, write "
                "I(column == 'label')"
            )
        if isinstance(part, expr.Binary):
            kind, left = part.operator.kind, part.left
            if kind not in CallResolver.BINARY_OPERATORS:
                raise ParseError(f"{part.operator.lexeme} has no meaning inside a function")
            if (
                kind in _COMPARISONS
                and isinstance(left, expr.Binary)
                and left.operator.kind in _COMPARISONS
            ):
                raise ParseError(f"write {written(part)} as a product, such as (0 < x) * (x < 1)")
            if kind == "STAR_STAR" and isinstance(left, expr.Unary | expr.Binary):
                raise ParseError(f"{written(part)} needs brackets, to show the base of the power")
    if not columns_in(node):
        raise ParseError(
            f"{written(node)} names no column; each term must use a column of the data"
        )


def evaluate(node: Node, frame: pd.DataFrame, memory: Memory) -> Any:
    """The value of `node` in each row. A transform that is not in `memory` learns from these."""

    def of(part: Node) -> Any:
        return _CONSTANTS[text] if (text := written(part)) in _CONSTANTS else value(part)

    def operand(part: Node) -> Any:
        found = of(part)
        return found.to_numpy(object) if isinstance(found, pd.Series) else found

    def value(part: Node) -> Any:
        if (name := column_name(part)) is not None:
            return frame[name] if frame[name].dtype == "category" else frame[name].to_numpy()
        match part:
            case expr.Literal():
                return part.value
            case expr.Grouping():
                return of(part.expression)
            case expr.Unary():
                return CallResolver.UNARY_OPERATORS[part.operator.kind](operand(part.right))
            case expr.Binary():
                sides = operand(part.left), operand(part.right)
                combined = _combined(part.operator.kind, *sides)
                if any(isinstance(side, str) for side in sides) and written(part) not in memory:
                    if not np.any(sides[0] == sides[1]):
                        raise ValueError("no row has that label")
                    memory[written(part)] = ()
                return combined
        arguments = [of(x) for x in part.args if not isinstance(x, expr.Assign)]
        keywords = {written(x.name): of(x.value) for x in part.args if isinstance(x, expr.Assign)}
        if (name := str(callee(part))) in _FUNCTIONS:
            if len(arguments) > getattr(_FUNCTIONS[name], "nin", 2):  # NumPy would write into it
                raise TypeError(f"{name} has too many arguments")
            return _FUNCTIONS[name](*arguments, **keywords)
        learn, apply = transforms.LEARNED[name]
        if written(part) not in memory:
            memory[written(part)] = learn(*arguments, **keywords)
        return apply(arguments[0], *memory[written(part)])

    try:
        with np.errstate(all="ignore"):  # what goes wrong shows as NaN or infinity, and is refused
            return value(node)
    except (TypeError, ValueError) as error:
        raise ValueError(f"the formula's {written(node)} cannot be worked out: {error}") from None


def _combined(kind: str, left: Any, right: Any) -> np.ndarray:
    """Comparisons give 0 and 1, so that adding them counts."""
    is_text = [isinstance(np.ravel(side)[0], str) for side in (left, right)]
    if is_text[0] != is_text[1] or (any(is_text) and kind not in _COMPARISONS[:2]):
        raise TypeError("text can only be compared with text, by == or !=")
    return np.asarray(CallResolver.BINARY_OPERATORS[kind](left, right), dtype=float)
