"""Group effects as PyMC variables: as a textbook writes them, and in whitened coordinates."""

from collections.abc import Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from bayesmodels._backend.graphs import Tensors
from bayesmodels._backend.random_variables import Normals, NormalsRV, print_name
from bayesmodels._backend.scope import Scope
from bayesmodels._backend.types import Tensor, Values
from bayesmodels.exact.mixed.correlations import Root
from bayesmodels.exact.mixed.whitening import Whitening, multiply, solve
from bayesmodels.models.regression.formula import scales
from bayesmodels.models.regression.formula.data import GroupEffects


def lower_entries(root: Root) -> list[Tensor]:
    """Row by row, with the zeros between blocks."""
    places = [(i, j) for i in range(max(root)[0] + 1) for j in range(i + 1)]
    return [pt.as_tensor(root.get(place, np.zeros(()))) for place in places]


def as_root(entries: Tensor, width: int) -> Root:
    """From `lower_entries` along the last axis. Each gets an axis for the groups."""
    places = [(i, j) for i in range(width) for j in range(i + 1)]
    return {place: entries[..., n, None] for n, place in enumerate(places)}


def textbook(own: GroupEffects, root: Root, variables: Values) -> Tensor:
    if max(own.sizes) == 1:
        return pm.Normal.dist(0, variables[own.named("sd")], shape=own.shape)
    width = len(own.terms)
    lower = pt.zeros((width, width))[np.tril_indices(width)].set(pt.stack(lower_entries(root)))
    return pm.MvNormal.dist(np.zeros(width), chol=lower, shape=own.shape)


class _EffectsRV(NormalsRV):
    """One effect for each group. The parameters are (start, root's entries, information, linear).

    The last two serve only the transform.
    """

    name = "effects"
    extended_signature = "[rng],[size],(j),(m),(k,k,j),(k,j)->[rng],(j)"
    _print_name = print_name("GroupEffects")

    @classmethod
    def columns(cls, value: Tensor, width: int) -> list[Tensor]:
        return [value] if cls.ndim_supp == 1 else [value[..., k] for k in range(width)]

    @classmethod
    def joined(cls, columns: Sequence[Tensor]) -> Tensor:
        return columns[0] if cls.ndim_supp == 1 else pt.stack(columns, axis=-1)

    @classmethod
    def draw(cls, normals: Normals, *parameters: Tensor) -> Tensor:
        _, entries, _, linear = parameters
        width = linear.type.shape[-2]
        return cls.joined(
            multiply(as_root(entries, width), [normals(linear.shape[-1]) for _ in range(width)])
        )

    def logp(self, value: Tensor, *parameters: Tensor) -> Tensor:
        root = as_root(parameters[1], width := parameters[3].type.shape[-2])
        pairs = enumerate(solve(root, self.columns(value, width)))
        terms = [z**2 / 2 + pt.log(np.sqrt(2 * np.pi) * root[k, k]) for k, z in pairs]
        return -pt.add(*terms).sum(axis=-1)


class _EffectRowsRV(_EffectsRV):
    """Several for each group."""

    extended_signature = "[rng],[size],(j,k),(m),(k,k,j),(k,j)->[rng],(j,k)"


class Whitened(Transform):
    """See `exact.mixed.whitening`."""

    name = "whitened"

    def __init__(self, kind: type[_EffectsRV], width: int) -> None:
        self._kind, self._width, self.ndim_supp = kind, width, kind.ndim_supp

    def _whitening(self, inputs: Tensors) -> Whitening:
        entries, information, linear = inputs[-3:]
        return Whitening.of(
            as_root(entries, self._width), information, [linear[k] for k in range(self._width)]
        )

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return self._kind.joined(
            self._whitening(inputs).effects(self._kind.columns(value, self._width))
        )

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return self._kind.joined(
            self._whitening(inputs).coordinates(self._kind.columns(value, self._width))
        )

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return sum(pt.log(slope).sum(axis=-1) for slope in self._whitening(inputs).slopes())


def add_whitened(
    scope: Scope,
    own: GroupEffects,
    variables: Values,
    start: np.ndarray,
    information: np.ndarray,
    linear: Tensors,
) -> Tensor:
    """Add one factor's effects, given its scales in `variables`."""
    root, kind = (
        scales.root_in_model(scope, own, variables),
        _EffectsRV if own.is_scalar else _EffectRowsRV,
    )
    parameters = [
        start.reshape(own.shape),
        pt.stack(lower_entries(root)),
        information,
        pt.stack(linear),
    ]
    transform = Whitened(kind, len(own.terms))
    effects = scope.variable(
        own.named("effects"), kind.dist(parameters), own.dims, default_transform=transform
    )
    scope.show(effects, lambda write: write.distribution(textbook(own, root, variables)))
    return effects
