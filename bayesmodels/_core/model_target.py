"""Anyone's own PyMC model as a target: a private copy, whose observed values can be swapped."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import cloudpickle
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.basic import conditional_logp

from bayesmodels._backend.graphs import ArrayFunction, numpy_function
from bayesmodels._backend.joint.variables import axes_of, with_other_transforms
from bayesmodels._backend.sampler import nuts
from bayesmodels._backend.sampler.types import Groups, Options
from bayesmodels._backend.types import Stacks
from bayesmodels._backend.user_priors import shape_of
from bayesmodels._core.target import Simulated, Target
from bayesmodels._input.room import require_room
from bayesmodels._input.types import Coords

_LEAST_ACCEPTED = 1e-3  # the smallest share of prior draws that a transform may allow


class ModelTarget(Target):
    """Simulated data have the shapes of the model's own observed values, and their gaps."""

    def __init__(self, model: pm.Model, var_names: Sequence[str] | None = None) -> None:
        _require_generative(model)
        self._model = model = cloudpickle.loads(cloudpickle.dumps(model))
        known = [v.name for v in (*model.free_RVs, *model.deterministics)]
        names = [rv.name for rv in model.free_RVs] if var_names is None else list(var_names)
        if not names or any(name not in known for name in names):
            raise ValueError(f"var_names must name some of {known}; got {names}")
        self._axes = {name: axes_of(model, name) for name in names}
        self._gaps = {}
        for rv in model.observed_RVs:
            old = model.rvs_to_values[rv]
            (value,) = numpy_function([], [old])()
            self._gaps[rv.name] = np.isnan(value)
            new = pytensor.shared(value, shape=old.type.shape, name=old.name)
            model.rvs_to_values[rv], model.values_to_rvs[new], rv.tag.observations = new, rv, new

    def __getstate__(self) -> dict[str, object]:
        return {key: value for key, value in self.__dict__.items() if key != "_log_likelihood"}

    @property
    def axes(self) -> dict[str, Coords]:
        return self._axes

    @property
    def sampled(self) -> list[str]:
        return list(dict.fromkeys([*self.axes, *(rv.name for rv in self._model.free_RVs)]))

    def draw_prior(self, count: int, rng: np.random.Generator) -> Stacks:
        """Joint draws of the parameters and the data.

        A transform such as `ordered` restricts a prior without changing its draws, so the draws
        that it rules out are rejected here.
        """
        model = self._model
        names = [*self.sampled, *self._gaps]
        size = sum(int(np.prod(shape_of(model[name]))) for name in names)
        require_room(count * size, f"{count:,} simulated data sets", "ask for fewer simulations")
        allowed = pt.as_tensor(np.array(True))
        for rv in with_other_transforms(model):
            allowed &= ~pt.isnan(model.rvs_to_transforms[rv].forward(rv, *rv.owner.inputs)).any()
        outputs = [allowed, *(model[name] for name in names)]
        draw = pm.compile([], outputs, mode="FAST_COMPILE", random_seed=int(rng.integers(2**30)))
        kept: list[list[np.ndarray]] = []
        tried = 0
        while len(kept) < count:
            if (len(kept) + 10) < _LEAST_ACCEPTED * (tried := tried + 1):
                raise ValueError(
                    f"the model's transforms must allow its prior's draws; they allowed "
                    f"{len(kept)} of {tried:,}"
                )
            try:
                with np.errstate(all="ignore"):
                    ok, *values = draw()
            except NotImplementedError as error:
                raise ValueError(
                    "sbc needs proper priors and distributions that can be drawn from; got: "
                    + str(error).partition("\n")[0]
                ) from None
            if ok:
                kept.append([np.array(value) for value in values])
        return dict(zip(names, map(np.array, zip(*kept, strict=True)), strict=True))

    def simulate(self, truth: Stacks, rng: np.random.Generator) -> Simulated:
        """`y` is the one observed variable, or a dict of several."""
        data = {
            name: np.where(gaps, np.nan, truth[name]) if gaps.any() else np.array(truth[name])
            for name, gaps in self._gaps.items()
        }
        return Simulated(next(iter(data.values())) if len(data) == 1 else data, {}, truth)

    def with_data(self, data: Simulated) -> Self:
        """This same object, since a copy of the model would have to be compiled again."""
        for name in self._gaps:
            value = data.y[name] if isinstance(data.y, dict) else data.y
            self._model.rvs_to_values[self._model[name]].set_value(value)
        return self

    def sample(self, rng: np.random.Generator, options: Options) -> Groups:
        starts = {
            rv.name: start
            for rv, start in self._model.rvs_to_initial_values.items()
            if start is not None and not isinstance(start, str | pt.TensorVariable)
        }
        return nuts.sample(self._model, rng, {"initvals": starts, **options})

    @cached_property
    def _log_likelihood(self) -> ArrayFunction:
        model = self._model
        free = {rv: rv.type() for rv in model.free_RVs}
        observed = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
        terms = conditional_logp(free | observed)
        total = sum(terms[value].sum() for value in observed.values())
        return numpy_function(list(free.values()), [total])

    def log_likelihood(self, stacks: Stacks) -> np.ndarray:
        columns = [stacks[rv.name].astype(rv.dtype) for rv in self._model.free_RVs]
        return np.array([self._log_likelihood(*row)[0] for row in zip(*columns, strict=True)])


def _require_generative(model: pm.Model) -> None:
    if not model.observed_RVs or not model.free_RVs:
        lacks = "an unknown" if model.observed_RVs else "an observed"
        raise ValueError(f"sbc needs a model with {lacks} variable; got none")
    if model.potentials:
        raise ValueError(
            f"sbc cannot simulate from a model with a Potential; got {model.potentials[0].name!r}. "
            "Write it as a distribution, or simulate from a model without it and pass fit="
        )
