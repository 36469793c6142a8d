"""What every regression with group effects shares, whether or not they can be integrated out."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.types import Stacks, Tensor, Values
from bayesmodels._core.effects import EffectsTarget
from bayesmodels._core.parameters import Slot
from bayesmodels._input.label_order import require_label_order
from bayesmodels.exact.mixed.correlations import Root
from bayesmodels.exact.mixed.pattern import Grouping
from bayesmodels.models.regression.formula import scales, tails
from bayesmodels.models.regression.formula.approximated import ApproximatedTarget
from bayesmodels.models.regression.formula.data import FormulaData, GroupEffects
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
            prior = self.priors.get(own.named("sd"))
            if prior and not prior.proper and (power := self.tail_powers(own).min()) <= 1:
                raise ValueError(
                    f"the posterior is improper: a flat prior on {own.named('sd')} needs at least "
                    f"{2 - power:.0f} more group(s) whose data bound their effect on both sides. "
                    "Give it a proper prior"
                )

    def tail_powers(self, own: GroupEffects) -> np.ndarray:
        """The posterior of each of a factor's sds falls as that sd to minus this power."""
        prior = tails.prior_powers(self.prior(own.named("sd")))
        if (prior > 3).all():  # the data can only add to it, and no moment depends on them
            return prior
        return prior + tails.likelihood_powers(self.likelihood, own, self.gaussian.flat)

    def check_labels(self) -> None:
        super().check_labels()
        given = self.spec._all_labels()
        for own in self.data.groups:
            pairs = next(iter(scales.pair_coords(own).values()), None)
            for name in scales.shapes_of(own):
                axes = given.get(name, ())
                wanted = pairs if name == own.named("corr") and len(axes) == 1 else own.terms
                for _, labels in axes:
                    require_label_order(labels, wanted, name, "each group's effects", same=True)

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
