"""What every regression with group effects shares, whether or not they can be integrated out."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.types import Stacks, Tensor, Values
from bayesmodels._core.effects import EffectsTarget
from bayesmodels._core.parameters import Slot
from bayesmodels.exact.mixed.correlations import Root
from bayesmodels.exact.mixed.pattern import Grouping
from bayesmodels.models.regression.formula import scales
from bayesmodels.models.regression.formula.data import FormulaData, Groups
from bayesmodels.models.regression.formula.generalised import ApproximatedTarget
from bayesmodels.models.regression.formula.likelihood import FormulaLikelihood

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope

_STEPS = 30  # of Newton's method, for each group by itself


class GroupedTarget[L: FormulaLikelihood](ApproximatedTarget[L], EffectsTarget[FormulaData, L]):
    @cached_property
    def effects(self) -> dict[str, Slot]:  # type: ignore[override]
        return {own.named("effects"): Slot(own.shape, own.dims) for own in self.data.groups}

    def adapted(self, name: str, prior: Prior) -> Prior:
        """An LKJ prior is that of each block."""
        for own in self.data.groups:
            if name == own.named("corr") and isinstance(prior, scales.LKJ):
                return scales.LKJ(own.sizes, prior.eta)
        return prior

    def from_population(self, values: Values, rng: np.random.Generator) -> Stacks:
        return {
            own.named("effects"): scales.from_population(
                own, values, 1, len(own.labels), rng
            ).reshape(own.shape)
            for own in self.data.groups
        }

    def require_groups(self, verb: str) -> None:
        for own in self.data.groups:
            if own.named("sd") in self.unknown and len(own.labels) < 2:
                raise ValueError(
                    f"{verb} needs two or more groups of {own.name} to learn {own.named('sd')}; "
                    f"got only {own.labels[0]!r}. Drop the term, or give its sd a value"
                )

    def check_proper(self) -> None:
        super().check_proper()
        self.require_groups("the posterior")
        for own in self.data.groups:
            if (prior := self.priors.get(own.named("sd"))) and not prior.proper:
                self._require_enough_groups(own)

    def _require_enough_groups(self, own: Groups) -> None:
        """The likelihood falls as the sd to the power of the groups less their flat weights."""
        design, codes = self.data.observed[0], own.in_rows(self.data.inputs[self.data.seen]).codes
        one_each = np.zeros((len(own.labels), design.shape[1]))
        one_each[codes] = design
        between = (one_each[codes] == design).all(axis=0) & self.gaussian.flat
        if len(own.labels) < (needed := between.sum() + 2):
            raise ValueError(
                f"the posterior is improper: a flat prior on {own.named('sd')} needs {needed} "
                f"groups or more; got {len(own.labels)}. Give it a proper prior"
            )

    def add_textbook_effects(self, scope: "Scope", variables: Values) -> Values:
        from bayesmodels.models.regression.formula._pymc.effects import textbook

        added: dict[str, Tensor] = {}
        for own in self.data.groups:
            root: Root = scales.root_in_model(scope, own, variables)
            name, plain = own.named("effects"), textbook(own, root, variables)
            added[name] = scope.variable(name, plain, own.dims)
            scope.show(added[name], lambda write, plain=plain: write.distribution(plain))  # type: ignore[misc]
        return {**variables, **added}

    def unpooled(self, values: Values) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Each group's effects by maximum likelihood, with all else held at `values`."""
        likelihood, inputs = self.likelihood, self.data.inputs[self.data.seen]
        stacks, rows = (
            likelihood.stacked(values, 1),
            likelihood.rows(likelihood.scale_values(values)),
        )
        found = {}
        for own in self.data.groups:
            name, grouping = own.named("effects"), own.in_rows(inputs)
            effects = stacks[name][0].copy()
            for _ in range(_STEPS):
                eta = likelihood.linear_predictor({**stacks, name: effects[None]}, inputs)[0]
                slopes, curvatures = rows.family.working(rows.y, eta, *rows.more)
                information = products(grouping, grouping.design * curvatures[:, None])
                step = (np.linalg.pinv(information) @ products(grouping, slopes[:, None]))[..., 0]
                moved = np.zeros(grouping.count)
                np.maximum.at(
                    moved, grouping.codes, np.abs(np.sum(step[grouping.codes] * grouping.design, 1))
                )
                effects += step / np.maximum(moved * likelihood.discrete, 1)[:, None]
            settled = np.einsum("jk,jkl,jl->j", step, information, step) < 1e-4
            settled &= ~(likelihood.discrete & (moved > 1e-3))
            settled &= np.linalg.matrix_rank(information) == grouping.width
            estimates = np.where(settled[:, None], effects, np.nan).reshape(own.shape)
            found[name] = estimates, np.bincount(grouping.codes, minlength=grouping.count)
        return found


def products(grouping: Grouping, columns: np.ndarray) -> np.ndarray:
    """Within each group, its effects' design times `columns`: (group, effect, column)."""
    return (grouping.matrix().T @ columns).reshape(grouping.count, grouping.width, -1)
