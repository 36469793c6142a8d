"""Marking a function of the data, so that `sample` computes it once and not for each gradient."""

from collections.abc import Sequence

from pytensor.compile.ops import ViewOp
from pytensor.graph import clone_replace
from pytensor.graph.traversal import ancestors

from bayesmodels._backend.types import Tensor


class Once(ViewOp):
    """Its input, unchanged."""


once = Once()


def hoisted(
    outputs: Sequence[Tensor], varying: Sequence[Tensor]
) -> tuple[list[Tensor], dict[Tensor, Tensor]]:
    """`outputs` with a new input for each marked part that needs none of `varying`; and those."""
    marked = [v for v in ancestors(outputs) if v.owner and isinstance(v.owner.op, Once)]
    fixed = [v for v in marked if not set(varying) & set(ancestors([v]))]
    inputs = {v: v.type() for v in ancestors(outputs, fixed) if v in fixed}
    return list(clone_replace(list(outputs), inputs)) if inputs else list(outputs), inputs
