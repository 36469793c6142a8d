"""The matrices of a `LinearGaussianSSM` as its user gave them: numbers, priors or functions."""

from collections.abc import Callable
from typing import TypeGuard

import numpy as np

from bayesmodels._backend.symbolic import has_tensor, is_symbolic
from bayesmodels._backend.types import Operand, Tensor, Values
from bayesmodels._core.description import known_values, unknown_names
from bayesmodels._core.parameters import Kind, check_parameter, frozen, kind_of, shape_of
from bayesmodels._core.unknowns import WithUnknowns
from bayesmodels.exact.domains import POSITIVE, REAL
from bayesmodels.exact.kalman.system import System
from bayesmodels.models.kalman import piece_functions
from bayesmodels.models.kalman import system_matrices as layout
from bayesmodels.models.kalman.piece_functions import Shapes
from bayesmodels.models.kalman.piece_priors import unknown_shape


def is_function(value: object) -> TypeGuard[Callable[..., object]]:
    return callable(value) and not is_symbolic(value) and not isinstance(value, type)


def check_piece(value: Tensor, name: str) -> object:
    if name == "initial_cov" and (start := layout.read_start(value)) is not None:
        return value if isinstance(value, str) else start
    if value is None or is_function(value):
        return value
    if has_tensor(value):
        from bayesmodels._backend.graphs import as_tensor

        value = value if is_symbolic(value) else as_tensor(value)
        on_diagonal = kind_of(value) is Kind.PRIOR and value.owner.op.ndim_supp == 0
        within = POSITIVE if name.endswith("_cov") and on_diagonal else REAL
        value = check_parameter(value, name, within, None)
    return value if is_symbolic(value) else frozen(layout.read_piece(name, value))


class Pieces:
    """Works out a spec's pieces. Each traces the functions anew, and so sees what they read now."""

    def __init__(self, spec: WithUnknowns) -> None:
        self.own, self.known, self.unknown = spec._own, known_values(spec), unknown_names(spec)
        self.start = layout.read_start(spec.initial_cov)
        names = [name for name in System._fields if name != "initial_cov" or self.start is None]
        self.given = {name: spec._arguments[name] for name in names}
        self._traced: dict[object, Callable[..., np.ndarray]] = {}

    def shapes(self, series: int | None) -> Shapes:
        """Each piece's shape. y's number of `series` counts where no piece tells it."""
        shapes = {name: self.shape(name, x) for name, x in self.given.items() if x is not None}
        m, p = layout.sizes(shapes)
        observation = self.given["observation"]
        from_y = not is_function(observation) and kind_of(observation) in (Kind.DEFAULT, Kind.PRIOR)
        from_y &= all(len(shapes.get(k, ())) < 2 for k in ("observation", "observation_cov"))
        p = series if from_y and series else p
        for name, value in self.given.items():
            if not is_function(value) and kind_of(value) is not Kind.KNOWN:
                shapes[name] = unknown_shape(name, value, m, p)
            if series or not (from_y and name.startswith("observation")):
                layout.time_steps(name, shapes[name], m, p)
        return shapes

    def shape(self, name: str, value: object) -> tuple[int, ...]:
        if not is_function(value):
            return shape_of(value)
        if set(wanted := self.own._taken_by(value, name)) <= set(self.known):
            return self.at(name, value, self.known).shape
        shapes = {key: self.own._shapes[key] for key in wanted}
        variables, piece = piece_functions.traced(name, value, shapes)
        from bayesmodels._backend.graphs import numpy_function

        halves = [np.full(shape, 0.5) for shape in shapes.values()]
        return numpy_function(variables, [piece])(*halves)[0].shape

    def depends_on(self, name: str) -> list[str]:
        """The unknowns that a piece changes with."""
        value = self.given[name]
        names = self.own._taken_by(value, name) if is_function(value) else [name]
        return [name for name in names if name in self.unknown]

    def fixed(self, shapes: Shapes, m: int, p: int = 1) -> dict[str, np.ndarray]:
        """Those of these pieces that hold no unknown, in the kernels' layout."""
        return {
            name: layout.expand(name, self.at(name, self.given[name], self.known), shape, m, p)
            for name, shape in shapes.items()
            if not self.depends_on(name)
        }

    def at(self, name: str, given: object, values: Values, ndim: int = 0) -> Operand:
        """A piece of `ndim` axes at `values`, which may be arrays, stacks or variables."""
        if not is_function(given):
            return values[name] if name in values else np.asarray(given)
        arguments = {key: values[key] for key in self.own._taken_by(given, name)}
        if is_symbolic(*arguments.values()):
            inputs = {k: as_input_if_symbolic(x, *arguments.values()) for k, x in arguments.items()}
            return piece_functions.at_tensors(name, given, inputs)
        if set(arguments) <= set(self.known):
            return piece_functions.at_numbers(name, given, arguments)
        shapes = {key: self.own._shapes[key] for key in arguments}
        if (name, given) not in self._traced:
            self._traced[name, given] = piece_functions.over_stacks(name, given, shapes)
        lead = np.broadcast_shapes(
            *(x.shape[: x.ndim - len(shapes[k])] for k, x in arguments.items())
        )
        stacks = [np.broadcast_to(x, (*(lead or (1,)), *shapes[k])) for k, x in arguments.items()]
        piece = self._traced[name, given](*stacks)
        return piece[0] if not lead and piece.ndim > ndim else piece


def as_input_if_symbolic(array: np.ndarray, *partners: object) -> Operand:
    """`array` as an input of the compiled model if it is to meet a PyTensor variable."""
    if not is_symbolic(*partners):
        return array
    from bayesmodels._backend.scope import as_model_input

    return as_model_input(array)
