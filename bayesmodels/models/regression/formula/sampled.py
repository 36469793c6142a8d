"""Group effects in the families where they cannot be integrated out, so NUTS samples them too.

A linear mixed model that matches the likelihood near its peak supplies the coordinates. It only
guides: were it poor, sampling would be slower, and the posterior the same.
"""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayesmodels._backend.priors import Prior, Standard
from bayesmodels._backend.types import Operand, Stacks, Values
from bayesmodels._core import fitting
from bayesmodels._core.parameters import Kind, kind_of
from bayesmodels._core.target import Integrand
from bayesmodels.exact.domains import REAL
from bayesmodels.exact.mixed.correlations import Entry
from bayesmodels.exact.mixed.equations import Equations, Point
from bayesmodels.exact.mixed.pattern import Grouping
from bayesmodels.exact.mixed.whitening import Whitening, solve
from bayesmodels.exact.regression import glm, least_squares
from bayesmodels.models.regression.formula import scales
from bayesmodels.models.regression.formula.approximated import DISPERSIONS
from bayesmodels.models.regression.formula.data import GroupEffects
from bayesmodels.models.regression.formula.grouped import GroupedTarget, products
from bayesmodels.models.regression.formula.integrated import fitted_effects, prior_rows
from bayesmodels.models.regression.formula.likelihood import FormulaLikelihood

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope

_ROUNDS = 12
_LONGEST_STEP = 3.0  # in a log rate or in log odds


class _Working(NamedTuple):
    """The linear mixed model at the peak."""

    equations: Equations
    at: Point
    groupings: list[Grouping]  # with each row multiplied by the root of its weight
    scale_values: Values


class Message(NamedTuple):
    """What the data say of one factor's effects, given the weights and any factor that nests it."""

    own: GroupEffects
    peak: np.ndarray  # (group, effect)
    information: np.ndarray  # (effect, effect, group)
    linear: np.ndarray  # (effect, group), at the weights `origin` and no other effects
    origin: np.ndarray
    by_weight: np.ndarray  # (effect, term, group)
    by_parent: dict[str, tuple[np.ndarray, np.ndarray]]  # each group's parent, (effect, its, group)

    def linear_at(self, values: Values, given: Callable[[np.ndarray], Operand]) -> list[Entry]:
        """For stacks or for a model's variables. `given` wraps each array for either."""
        moved = values["weights"] - given(self.origin)
        linear = [
            given(x) + moved @ given(by) for x, by in zip(self.linear, self.by_weight, strict=True)
        ]
        for name, (parents, cross) in self.by_parent.items():
            for k, theirs in enumerate(values[name]):
                at_parent = theirs[..., given(parents)]
                linear = [x - given(by[k]) * at_parent for x, by in zip(linear, cross, strict=True)]
        return linear


class SampledTarget(GroupedTarget[FormulaLikelihood]):
    @cached_property
    def _working(self) -> _Working:
        """Reweighted least squares, with a step of EM for the scales in each round."""
        data, likelihood = self.data, self.likelihood
        plain = data.groupings()
        noise = 1.0 if likelihood.discrete else least_squares.rough_noise(data.factor)
        values = {"noise_sd": noise, "noise_df": 4.0, "dispersion": 10.0}
        values |= {k: x for k in values if kind_of(x := getattr(self.spec, k)) is Kind.KNOWN}
        roots = [np.diag(self._start(own, noise))[None] for own in data.groups]
        at = Point(np.ones(1), roots, prior=prior_rows(self.gaussian, {}, 1))
        rows, pattern = likelihood.rows(values), None
        eta = rows.family.start(rows.y, *rows.more)
        for _ in range(_ROUNDS):
            sizes, response = rows.linearised(eta)
            weighted = [x._replace(design=x.design * sizes[:, None]) for x in plain]
            equations = Equations.of(rows.design * sizes[:, None], response, weighted, pattern)
            pattern, (weights, effects) = equations.pattern, equations.draw(at, None)
            step = rows.eta(weights[0]) + fitted_effects(plain, effects) - eta
            eta = eta + (
                np.clip(step, -_LONGEST_STEP, _LONGEST_STEP) if likelihood.discrete else step
            )
            moments = zip(
                data.groups, at.roots, effects, equations.covariances(at).effects, strict=True
            )
            at = at._replace(roots=[self._updated(*each) for each in moments])
            if "dispersion" in self.unknown:
                values["dispersion"] = float(
                    np.clip(glm.best_dispersion(rows.y, eta), *DISPERSIONS)
                )
            if "noise_sd" in self.unknown:
                shrunk = rows.family.working(rows.y, eta, *rows.more)[1] * values["noise_sd"] ** 2
                values["noise_sd"] = max(
                    np.sqrt(np.mean(shrunk * (rows.y - eta) ** 2)), noise / 100
                )
            rows = likelihood.rows(values)
        return _Working(equations, at, weighted, values)

    def _start(self, own: GroupEffects, noise: float) -> np.ndarray:
        if (name := own.named("sd")) not in self.known:
            return noise / scales.column_sizes(own, self.data)
        if not np.all(self.known[name] > 0):
            raise ValueError(
                f"{name} must be positive for the effects to be sampled; got 0. Take that effect "
                "out of the formula"
            )
        return self.known[name] * np.ones(len(own.terms))

    def _updated(
        self, own: GroupEffects, root: np.ndarray, means: np.ndarray, covariances: np.ndarray
    ) -> np.ndarray:
        if own.named("sd") in self.known:
            return root
        return np.diag(
            np.sqrt(np.mean(means[0] ** 2 + np.linalg.diagonal(covariances[0]), axis=0))
        )[None]

    @cached_property
    def near(self) -> least_squares.Weights:  # type: ignore[override]
        return self._working.equations.near_weights(self._working.at)

    def guesses(self) -> dict[str, np.ndarray]:
        guesses = super().guesses() | {"weights": self.near.mean, **self._working.scale_values}
        for own, root in zip(self.data.groups, self._working.at.roots, strict=True):
            guesses[own.named("sd")] = np.diag(root[0]).reshape(own.shape[1:])
        return {name: np.asarray(x) for name, x in guesses.items() if name in self.unknown}

    @cached_property
    def _messages(self) -> list[Message]:
        """Factors with fewer groups come first, so that a parent comes before its children."""
        (equations, at, groupings, _), groups, near = self._working, self.data.groups, self.near
        order = sorted(range(len(groups)), key=lambda f: groupings[f].count)
        parents = {
            (f, e): found
            for place, f in enumerate(order)
            for e in order[:place]
            if (found := _parents(groupings[f], groupings[e])) is not None
        }
        # The effects' peak is linear in the weights, so a step along each axis shows how it moves.
        trials = near.mean + np.vstack([np.zeros(len(near.mean)), near.root().T])
        given = at.part(np.zeros(len(trials), int))._replace(prior=None, weights=trials)
        peaks = [
            np.concatenate([x[:1], np.tensordot(near.triangle.T, x[1:] - x[0], 1)])
            for x in equations.draw(given, None).effects
        ]
        messages = []
        for f in order:
            active = [root * (e == f or (e, f) in parents) for e, root in enumerate(at.roots)]
            precision = np.linalg.inv(
                equations.covariances(given.part(slice(1))._replace(roots=active)).effects[f][0]
            )
            sizes, axes = np.linalg.eigh(precision - np.diag(np.diag(at.roots[f][0]) ** -2))
            information = axes * np.maximum(sizes, 0)[:, None] @ axes.mT
            linear, by_parent = np.einsum("jkl,njl->knj", precision, peaks[f]), {}
            share = information @ np.linalg.pinv(products(groupings[f], groupings[f].design))
            for e in (e for e in order if (f, e) in parents):
                cross = share @ products(groupings[f], groupings[e].design)
                linear += np.einsum("jkl,njl->knj", cross, peaks[e][:, parents[f, e]])
                by_parent[groups[e].name] = parents[f, e], np.moveaxis(cross, 0, -1)
            information = np.moveaxis(information, 0, -1)
            messages.append(
                Message(
                    groups[f],
                    peaks[f][0],
                    information,
                    linear[:, 0],
                    near.mean,
                    linear[:, 1:],
                    by_parent,
                )
            )
        return messages

    def add_data(self, scope: "Scope", variables: Values) -> None:
        if not scope.reparameterize:
            return super().add_data(scope, self.add_textbook_effects(scope, variables))
        from bayesmodels.models.regression.formula._pymc.effects import add_whitened

        variables = dict(variables)
        earlier: dict[str, Entry] = {"weights": self.likelihood.weights_in(scope, variables)}
        for message in self._messages:
            own, linear = message.own, message.linear_at(earlier, scope.input)
            effects = add_whitened(scope, own, variables, message.peak, message.information, linear)
            variables[own.named("effects")] = effects
            earlier[own.name] = (
                [effects] if own.is_scalar else [effects[:, k] for k in range(len(own.terms))]
            )
        return super().add_data(scope, variables)

    def _effects(self, stacks: Stacks) -> tuple[Stacks, np.ndarray]:
        """From the whitened coordinates in their place; and the log prior that those then have."""
        count, values = len(next(iter(stacks.values()))), {**self.known, **stacks}
        earlier: dict[str, Entry] = {"weights": values["weights"] * np.ones(len(self.near.mean))}
        effects, total = {}, np.zeros(count)
        for message in self._messages:
            own, width = message.own, len(message.own.terms)
            roots = scales.stacked_roots(own, values, count)
            root = {(i, j): roots[:, i, j, None] for i in range(width) for j in range(i + 1)}
            whitening = Whitening.of(
                root, message.information, message.linear_at(earlier, np.asarray)
            )
            u = np.moveaxis(stacks[own.named("effects")].reshape(count, -1, width), -1, 0)
            earlier[own.name] = found = whitening.effects(list(u))
            effects[own.named("effects")] = np.stack(found, axis=-1).reshape(count, *own.shape)
            for k, standard in enumerate(solve(root, found)):
                total += np.sum(
                    (u[k] ** 2 - standard**2) / 2 - np.log(whitening.factor[k, k]), axis=1
                )
        return effects, total

    def integrand(self) -> Integrand:
        """The coordinates of the effects get a standard normal prior, which the rest corrects."""
        standard: dict[str, Prior] = {
            k: Standard("Normal", slot.shape, mu=0, sigma=1) for k, slot in self.effects.items()
        }
        domains, start = {}, {name: np.zeros(slot.shape) for name, slot in self.effects.items()}
        if self.unknown:
            upper = self.coordinates(self.priors)
            domains = dict(upper.domains)
            start |= {name: x[0] for name, x in upper.stacks(upper.start[None]).items()}
        coordinates = fitting.Coordinates(domains | dict.fromkeys(standard, REAL), start)

        def log_likelihood(stacks: Stacks) -> np.ndarray:
            effects, correction = self._effects(stacks)
            return self.log_likelihood(stacks | effects) + correction

        priors = self.priors | standard
        return Integrand(
            priors, log_likelihood, 1, dict, coordinates, lambda x, _: self._effects(x)[0]
        )


def _parents(child: Grouping, parent: Grouping) -> np.ndarray | None:
    """The group of `parent` that each of `child`'s lies in, if each lies in only one."""
    found = np.zeros(child.count, np.int64)
    found[child.codes] = parent.codes
    return found if np.array_equal(found[child.codes], parent.codes) else None
