"""The rows of a `Regression`, which are independent given the weights and the groups' effects."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._backend.types import Operand, Tensor, Values
from bayesmodels._core import provenance, results
from bayesmodels._core.contract import Keywords, Sampler
from bayesmodels._core.rows import IndependentRows
from bayesmodels._input.arrays import as_flag
from bayesmodels._input.room import require_room
from bayesmodels._input.types import Coords
from bayesmodels.exact.observations import Distribution
from bayesmodels.exact.regression import glm
from bayesmodels.exact.regression.families import FAMILIES, Binomial
from bayesmodels.models.regression.base import RegressionSpec
from bayesmodels.models.regression.formula import scales
from bayesmodels.models.regression.formula.data import RAW, FormulaData

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope

_MOST_MERGED = 100_000  # rows among which equal ones are looked for


class FormulaLikelihood(IndependentRows[FormulaData]):
    new_data = ("x", "effects")

    def __init__(self, spec: RegressionSpec, data: FormulaData) -> None:
        self.spec, self.data, self.family = spec, data, FAMILIES[spec.family]
        self.discrete = self.family.discrete
        if data.groups:
            self.sampler = Sampler(target_accept=0.9, correlated=len(data.groups) > 1)

    def coords(self) -> Coords:
        pairs = {k: x for own in self.data.groups for k, x in scales.pair_coords(own).items()}
        return super().coords() | pairs

    def record(self) -> dict[str, object]:
        data = self.data
        some = data.inputs[:: max(1, len(data.y) // 16)]
        return {
            "formula": data.coding.formula.text,
            "trials": str(data.coding.trials),
            f"design@{provenance.digest(data.x.values)}": np.arcsinh(some),
        }

    # Each row, given the effects.

    def scale_values(self, values: Values) -> dict[str, Operand]:
        """The family's own parameters. `noise_df` is among `values` only if it is unknown."""
        return {k: values[k] if k in values else getattr(self.spec, k) for k in self.family.scales}

    def stacked(self, values: Values, count: int) -> Values:
        stacks = {name: np.broadcast_to(x, count) for name, x in self.scale_values(values).items()}
        stacks["weights"] = np.broadcast_to(values["weights"], (count, len(self.data.design.terms)))
        for own in (own for own in self.data.groups if own.named("effects") in values):
            stacks[own.named("effects")] = values[own.named("effects")].reshape(
                count, -1, len(own.terms)
            )
        return stacks

    def linear_predictor(self, stacks: Values, inputs: np.ndarray) -> np.ndarray:
        """(value, row). Effects that are not among `stacks` count as 0."""
        eta = stacks["weights"] @ inputs[:, : len(self.data.design.terms)].T
        eta += self.data.offset_in(inputs)
        for own in (own for own in self.data.groups if own.named("effects") in stacks):
            codes, _, design = own.in_rows(inputs)
            for k, column in enumerate(design.T):
                eta += stacks[own.named("effects")][..., k].take(codes, axis=1) * column
        return eta

    def arguments(self, stacks: Values, inputs: np.ndarray) -> list[np.ndarray]:
        """The linear predictor, and what the family needs beside it."""
        more = [stacks[name][:, None] for name in self.family.scales]
        if isinstance(self.family, Binomial):
            more = [self.data.trials_in(inputs)]
        return [self.linear_predictor(stacks, inputs), *more]

    def distribution(self, values: Values, inputs: np.ndarray) -> Distribution:
        return self.family.law(*self.arguments(values, inputs))

    def row_densities(
        self, law: Distribution, stacks: Values, inputs: np.ndarray, y: np.ndarray
    ) -> np.ndarray:
        if isinstance(self.family, Binomial):
            return self.family.log_density(y, *self.arguments(stacks, inputs))
        return law.log_density(y)

    def rows(self, scale_values: Values) -> glm.Rows:
        """The observed rows, at one value of the family's own parameters."""
        data, inputs = self.data, self.data.inputs[self.data.seen]
        more = tuple(np.asarray(scale_values[name]) for name in self.family.scales)
        more = (data.trials_in(inputs),) if isinstance(self.family, Binomial) else more
        return glm.Rows(
            self.family, data.observed[0], data.offset_in(inputs), data.y[data.seen], more
        )

    @cached_property
    def _distinct(self) -> tuple[np.ndarray, np.ndarray]:
        """Each distinct row's inputs and y, and how often it occurs."""
        rows = np.column_stack([self.data.inputs[self.data.seen], self.y])
        if len(rows) > _MOST_MERGED:
            return rows, np.ones(len(rows))
        return np.unique(rows, axis=0, return_counts=True)

    def log_density(self, values: Values, count: int) -> np.ndarray:
        if any(own.named("effects") not in values for own in self.data.groups):
            raise no_likelihood(self.spec, "log_likelihood")
        if np.any(values.get("noise_sd", 1) == 0) and count == 1:
            raise ValueError(
                "noise_sd must be positive for y to have a density; got 0, as when the model fits "
                "y exactly"
            )
        if self.spec.family == "normal" and not self.data.groups:  # from the QR factor alone
            weights = values["weights"] * np.ones(len(self.data.design.terms))
            total = self.data.factor.log_likelihood(weights, values["noise_sd"])
            return np.broadcast_to(total, count)
        (rows, times), totals = self._distinct, np.empty(count)
        for part, stacks in self.blocks(values, count, rows):
            totals[part] = (
                self.family.log_density(rows[:, -1], *self.arguments(stacks, rows)) @ times
            )
        return totals

    # New data.

    def fitted_effects(self, values: Values, count: int, rng: np.random.Generator) -> Values:
        """`values`, which must hold draws of the fitted groups' effects."""
        for own in self.data.groups:
            found = np.shape(values.get(own.named("effects"), ()))[1:]
            if found != own.shape:
                raise ValueError(
                    f"idata must hold draws of {own.named('effects')}, of shape {own.shape}; got "
                    + (str(found) if found else "none")
                )
        return values

    def _with_new_groups(
        self, values: Values, count: int, inputs: np.ndarray, rng: np.random.Generator
    ) -> Values:
        """Each group of these rows that has no effects yet gets some from the population."""
        values = dict(values)
        for own in self.data.groups:
            name, width = own.named("effects"), len(own.terms)
            old = (
                values[name].reshape(count, -1, width)
                if name in values
                else np.empty((count, 0, width))
            )
            total = max(own.in_rows(inputs).codes.max() + 1, len(own.labels))
            if total > old.shape[1]:
                require_room(count * total * width, "the groups' effects", "thin idata")
                new = scales.from_population(own, values, count, total - old.shape[1], rng)
                values[name] = np.concatenate([old, new], axis=1)
        return values

    def simulate(self, values: Values, rng: np.random.Generator) -> xr.Dataset:
        values = self._with_new_groups(values, 1, self.data.inputs, rng)
        effects = {
            own.named("effects"): (
                own.dims,
                np.ravel(values[own.named("effects")])[: np.prod(own.shape)].reshape(own.shape),
            )
            for own in self.data.groups
        }
        made = super().simulate(values, rng)
        return made.assign(results.dataset(effects, self.coords(), portable=False))

    def replica(self, values: Values, rng: np.random.Generator) -> tuple[pd.DataFrame, Keywords]:
        """A frame, with y in a column that is named as the formula's left side."""
        frame, formula = self.data.frame, self.data.coding.formula
        y = self.simulate(values, rng)["y"].values
        if classes := self.data.coding.classes:
            y = pd.Categorical.from_codes(np.nan_to_num(y, nan=-1).astype(np.int64), classes)
        frame[formula.response] = y
        return frame, {"x": None}

    def predict(
        self, values: Values, count: int, rng: np.random.Generator, new: Keywords
    ) -> xr.Dataset:
        """Draws of `y`, with the means `y_mean` that they were drawn around."""
        data, with_groups = self.data, as_flag(new.get("effects", True), "effects")
        inputs, labels = data.inputs, data.labels
        if new.get("x") is not None:
            inputs, labels = data.inputs_of(new["x"], with_groups)
        require_room(2 * count * len(labels), "the predictions", "thin idata, or pass fewer rows")
        if with_groups:
            values = self._with_new_groups(
                self.fitted_effects(values, count, rng), count, inputs, rng
            )
        else:
            values = self._without_effects(values)
        means = np.empty((count, len(labels)))
        for part, stacks in self.blocks(values, count, inputs):
            means[part] = self.family.mean(*self.arguments(stacks, inputs))
        drawn = {"y": self.draws(values, count, rng, inputs), "y_mean": means}
        return results.dataset(
            {k: (("sample", "obs"), x) for k, x in drawn.items()}, {"obs": labels}
        )

    def typical_means(self, values: Values, count: int, inputs: np.ndarray) -> np.ndarray:
        """The mean of y at each of these rows, in a group whose effects are 0."""
        stacks = self.stacked(self._without_effects(values), count)
        return self.family.mean(*self.arguments(stacks, inputs))

    def _without_effects(self, values: Values) -> Values:
        return {name: x for name, x in values.items() if name not in self.spec._effect_names}

    # PyMC.

    def add_columns(self, scope: "Scope") -> None:
        """What `FormulaData.restore` needs of a fit that `pm.sample` made."""
        data = self.data
        if data.x.columns.names:
            scope.data(RAW, data.x.values[data.seen], ("obs", "predictor"))
        for dim, (labels, name) in data.label_tables().items():
            scope.data(name, np.arange(len(labels)), (dim,))

    def add_to(self, scope: "Scope", variables: Values) -> None:
        import pytensor.tensor as pt

        data, inputs = self.data, self.data.inputs[self.data.seen]
        self.add_columns(scope)
        eta = scope.data("design_matrix", data.observed[0], ("obs", "term"))
        eta = eta.dot(self.weights_in(scope, variables))
        if data.coding.formula.offsets:
            eta = eta + scope.data("offset", data.offset_in(inputs), ("obs",))
        for own in data.groups:
            (codes, _, design), effects = own.in_rows(inputs), variables[own.named("effects")]
            codes = scope.input(codes, 1)
            for k, term in enumerate(own.terms):
                each = (effects if own.is_scalar else effects[:, k])[codes]
                eta = eta + (each if term == "intercept" else each * scope.input(design[:, k], 1))
        more = [scope.input(x) for x in self.scale_values(variables).values()]
        if self.spec.family == "bernoulli":
            scope.observe("Bernoulli", {"logit_p": eta}, self.y, ("obs",))
        elif self.spec.family == "binomial":
            trials = scope.data("trials", data.trials_in(inputs).astype(np.int64), ("obs",))
            scope.observe("Binomial", {"n": trials, "logit_p": eta}, self.y, ("obs",))
        elif self.spec.family == "poisson" or _is_infinite(variables.get("dispersion")):
            scope.observe("Poisson", {"mu": pt.exp(eta)}, self.y, ("obs",))
        elif self.discrete:
            scope.observe(
                "NegativeBinomial", {"mu": pt.exp(eta), "alpha": more[0]}, self.y, ("obs",)
            )
        else:
            self.observe(scope, self.family.law(eta, *more))

    def weights_in(self, scope: "Scope", variables: Values) -> Tensor:
        weights = variables["weights"]
        if isinstance(weights, np.ndarray):
            return scope.input(weights * np.ones(len(self.data.design.terms)))
        return weights


def _is_infinite(value: object) -> bool:
    return isinstance(value, np.ndarray) and bool(np.isinf(value))


def no_likelihood(spec: RegressionSpec, verb: str) -> ValueError:
    return ValueError(
        f"{verb} needs the group effects integrated out, and that has no closed form in the "
        f"{spec.family} family. Use sample, and compare fits with az.loo"
    )
