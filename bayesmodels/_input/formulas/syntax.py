"""What a formula says, before it meets any data.

formulae scans and parses it, and expands its operators into terms. Here, what formulae would
silently drop or misread is refused.
"""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from formulae import expr, terms
from formulae.parser import ParseError, Parser
from formulae.resolver import Resolver, ResolverError
from formulae.scanner import ScanError, Scanner

from bayesmodels._input.formulas import functions
from bayesmodels._input.formulas.functions import Node, column_name, written

type Term = tuple[str, ...]
"""The variables that are multiplied: columns, or calls such as `log(x)`. An intercept has none."""


class GroupingFactor(NamedTuple):
    """A grouping factor, with the terms that vary between its groups."""

    name: str
    columns: tuple[str, ...]  # a group is one combination of their labels
    blocks: tuple[tuple[Term, ...], ...]  # one for each pair of brackets
    correlated: bool  # whether any block has several effects

    @property
    def is_scalar(self) -> bool:
        """Whether only the intercept varies."""
        return self.blocks == (((),),)


@dataclass(frozen=True, eq=False)
class Formula:
    text: str  # in one spelling, however it was spaced
    response: str
    success: str | None  # the label in `y[label]`
    terms: tuple[Term, ...]
    offsets: tuple[str, ...]
    factors: tuple[GroupingFactor, ...]
    variables: dict[str, Node]

    @property
    def predictors(self) -> list[str]:
        """The variables of the right side, but for the grouping factors."""
        varying = [term for factor in self.factors for block in factor.blocks for term in block]
        named = [name for term in (*self.terms, *varying) for name in term]
        return list(dict.fromkeys([*named, *self.offsets]))

    def columns_of(self, variables: list[str]) -> list[str]:
        found = (x for name in variables for x in functions.columns_in(self.variables[name]))
        return list(dict.fromkeys(found))


def read_formula(text: object) -> Formula:
    """Check a `formula` argument."""
    if not isinstance(text, str):
        raise TypeError(f'formula must be text, such as "y ~ x + (1 | group)"; got {text!r:.80}')
    return _read(text)


@lru_cache(maxsize=256)
def _read(text: str) -> Formula:
    try:
        return _Reader().formula(text)
    except (ScanError, ParseError, ResolverError) as error:
        hints = {
            "||": "For effects with no correlation, write (1 | g) + (0 + x | g)",
            "^": "Write a power as I(x ** 2)",
            "&": "Write both conditions as a product, I((0 < x) * (x < 1))",
            "e-": "Write a small number in full, as 0.001",
        }
        hint = "".join(f". {hint}" for sign, hint in hints.items() if sign in text)
        raise ValueError(
            f"formula cannot be read: {str(error).rstrip('.')}, in {text!r}{hint}"
        ) from None


def _parse(text: str, add_intercept: bool) -> Node:
    if text.count("`") % 2:
        raise ScanError("a backquote is not closed")
    parser = Parser(Scanner(text).scan(add_intercept))
    tree = parser.parse()
    if parser.peek().kind == "PIPE":
        raise ParseError("a group term needs brackets of its own, as in y ~ x + (1 | g)")
    if not parser.at_end():
        raise ParseError(
            f"{parser.peek().lexeme!r} is out of place. Join terms with +, and put a column's "
            "name in `backquotes` if it has spaces"
        )
    return tree


class _Reader(Resolver):
    """Treats every call as one variable, and sets group terms aside. The names are formulae's."""

    def __init__(self) -> None:
        self.variables: dict[str, Node] = {}
        self.grouped: list[expr.Binary] = []

    def formula(self, text: str) -> Formula:
        tree = _parse(text, add_intercept=False)
        if not (isinstance(tree, expr.Binary) and tree.operator.kind == "TILDE"):
            raise ParseError("it needs a response, a ~ and the terms, as in y ~ x")
        left, success = tree.left, None
        if isinstance(left, expr.Variable) and left.level is not None:
            left, success = expr.Variable(left.name), left.level.value
        if not isinstance(left, expr.Variable | expr.QuotedName | expr.Call):
            raise ParseError("the response must be one column or one call, such as log(y)")
        response = self._named(left)
        common = self._terms(tree.right)
        offsets = tuple(term[0] for term in common if len(term) == 1 and self._is_offset(term[0]))
        common = tuple(term for term in common if term not in [(name,) for name in offsets])
        if not common:
            raise ParseError("it needs an intercept or another term that is the same in all groups")
        factors = self._factors()
        for term in (*common, *(t for factor in factors for b in factor.blocks for t in b)):
            if any(map(self._is_offset, term)):
                raise ParseError("offset() must stand by itself, outside any group term")
            if response in term:
                raise ParseError(f"the response {response} is also among the terms")
        return Formula(written(tree), response, success, common, offsets, factors, self.variables)

    def _is_offset(self, name: str) -> bool:
        return functions.callee(self.variables[name]) == "offset"

    def _terms(self, node: Node, intercept: bool = True) -> tuple[Term, ...]:
        """Those of a sum, the intercept first."""
        found = _parse(written(node), intercept).accept(self)
        listed = found.common_terms if isinstance(found, terms.Model) else [found]
        distinct: dict[frozenset[str], Term] = {}
        for term in map(_as_term, listed):
            distinct.setdefault(frozenset(term), term)
        return tuple(sorted(distinct.values(), key=bool))

    def _factors(self) -> tuple[GroupingFactor, ...]:
        blocks: dict[Term, list[tuple[Term, ...]]] = {}
        for pipe in (grouped := list(self.grouped)):
            block, groupings = self._terms(pipe.left), self._terms(pipe.right, intercept=False)
            if not (block and groupings and all(groupings)) or len(self.grouped) > len(grouped):
                raise ParseError(f"({written(pipe)}) needs terms before the | and columns after it")
            for grouping in groupings:
                columns = tuple(
                    functions.labelled_column(self.variables[x]) or "" for x in grouping
                )
                if not all(columns):
                    raise ParseError(f"groups must be columns; got {':'.join(grouping)}")
                same = next((key for key in blocks if set(key) == set(columns)), columns)
                blocks.setdefault(same, []).append(block)
        return tuple(self._factor(columns, tuple(own)) for columns, own in blocks.items())

    def _factor(self, columns: Term, blocks: tuple[tuple[Term, ...], ...]) -> GroupingFactor:
        listed = [frozenset(term) for block in blocks for term in block]
        if len(set(listed)) < len(listed):
            raise ParseError(
                f"a term appears twice in the group terms for {':'.join(columns)}. (x | g) has an "
                "intercept of its own: leave it out with (0 + x | g)"
            )
        wide = any(functions.is_wide(self.variables[name]) for term in listed for name in term)
        name = re.sub(r"\W", "_", "_".join(columns))
        return GroupingFactor(name, columns, blocks, wide or max(map(len, blocks)) > 1)

    def _named(self, node: Node) -> str:
        functions.check(node)
        self.variables[name := column_name(node) or written(node)] = node
        return name

    def visitCallExpr(self, node: Node) -> terms.Term:
        return terms.Term(terms.Variable(self._named(node)))

    visitVariableExpr = visitQuotedNameExpr = visitCallExpr

    def visitLiteralExpr(self, node: expr.Literal) -> object:
        if node.value not in (0, 1):
            raise ParseError(f"{written(node)} is not a valid term. Put arithmetic inside I()")
        return super().visitLiteralExpr(node)

    def visitAssignExpr(self, node: Node) -> None:
        raise ParseError("= belongs only among the arguments of a function")

    def visitBinaryExpr(self, node: expr.Binary) -> object:
        kind = node.operator.kind
        if kind == "PIPE":
            self.grouped.append(node)
            return terms.Model()
        if kind not in ("PLUS", "MINUS", "STAR", "COLON", "SLASH", "STAR_STAR"):
            raise ParseError(f"{written(node)} is not a valid term. Put it inside I()")
        if kind == "STAR_STAR":
            return self._power(node)
        joined = {"PLUS": [], "MINUS": [node.right]}.get(kind, [node.left, node.right])
        sides = [self._plain_terms(side) for side in joined]
        if kind == "MINUS" and all(sides[0]):
            left = node.left.accept(self)
            listed = left.common_terms if isinstance(left, terms.Model) else [left]
            gone = set(map(frozenset, sides[0]))
            if absent := gone - {frozenset(_as_term(x)) for x in listed}:
                raise ParseError(
                    f"- {':'.join(sorted(absent.pop()))} takes away a term that is not there"
                )
            return terms.Model(*(x for x in listed if frozenset(_as_term(x)) not in gone))
        if kind == "STAR" and set(sides[0]) == set(sides[1]):  # formulae would drop the products
            raise ParseError(
                f"{written(node)} multiplies terms by themselves. For arithmetic, write it inside "
                "I(); for all the pairwise interactions of a sum, write (a + b) ** 2"
            )
        try:
            return super().visitBinaryExpr(node)
        except (AttributeError, TypeError, ValueError):
            raise ParseError(
                f"{written(node)} is not a valid combination of terms. To leave out an intercept, "
                "begin with 0 +"
            ) from None

    def _power(self, node: expr.Binary) -> object:
        """(a + b + c) ** 2 has every product of two. Of one term it would change nothing."""
        whole = isinstance(node.right, expr.Literal) and isinstance(node.right.value, int)
        if len(self._plain_terms(node.left)) < 2 or not (whole and node.right.value > 1):
            raise ParseError(f"write a power as I({written(node)})")
        return node.left.accept(self) ** terms.Term(terms.Variable(node.right.value))

    def _plain_terms(self, node: Node) -> tuple[Term, ...]:
        before, found = len(self.grouped), self._terms(node, intercept=False)
        if len(self.grouped) > before:
            raise ParseError("a group term can only be added to the other terms")
        return found


def _as_term(term: object) -> Term:
    return tuple(part.name for part in getattr(term, "components", ()))
