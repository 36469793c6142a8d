"""The likelihood of a `LinearGaussianSSM`, its forecasts, and the checks before a fit."""

import math
from typing import Self

import numpy as np
import pandas as pd

from bayesmodels._backend.priors import brief
from bayesmodels._backend.types import Operand, Tensor, Values
from bayesmodels._core import provenance
from bayesmodels._core.contract import Sampler
from bayesmodels._core.fitting import Coordinates
from bayesmodels._core.series.data import SeriesData
from bayesmodels._core.series.target import Future
from bayesmodels._core.unknowns import WithUnknowns
from bayesmodels._input.types import Coords
from bayesmodels._warnings import warn
from bayesmodels.exact.domains import Interval
from bayesmodels.exact.kalman.system import NDIMS, System
from bayesmodels.models.kalman import system_matrices as layout
from bayesmodels.models.kalman.diffuse_identifiability import require_identifiable
from bayesmodels.models.kalman.gaussian_sequence import KalmanTarget
from bayesmodels.models.kalman.likelihood import KalmanLikelihood
from bayesmodels.models.kalman.piece_functions import Shapes
from bayesmodels.models.kalman.pieces import Pieces, is_function

_FEW_UNKNOWNS = 4
_AT_THE_EDGE = (
    'A "stationary" start rules out explosive transitions, and a step that reaches one counts as a '
    "divergence. If the series is persistent, difference it, or give initial_cov a value. "
)


class GeneralSystem(KalmanLikelihood):
    def __init__(self, spec: WithUnknowns, data: SeriesData, shapes: Shapes) -> None:
        numbers = pd.RangeIndex(layout.sizes(shapes)[0])
        names = spec._arguments["states"]
        super().__init__(spec, data, pd.Index(names, object) if names else numbers)
        self.pieces, self.shapes = Pieces(spec), shapes
        self.sampler = _sampler(self.pieces, shapes)
        # For a forecast: each piece's coming values, their shape, and which is for each new row.
        self.future: dict[str, tuple[object, tuple[int, ...], np.ndarray]] = {}

    def ndim(self, name: str) -> int:
        return len({**self.pieces.own._shapes, **self.shapes}[name])

    def coords(self) -> Coords:
        series = pd.RangeIndex(1) if self.data.columns is None else self.data.columns
        more = {"series": series, "series_2": series, "constant": pd.RangeIndex(1)}
        return super().coords() | more

    def _piece(self, name: str, given: object, values: Values) -> Operand:
        return self.pieces.at(name, given, values, len(self.shapes[name]))

    def system(self, values: Values) -> System:
        pieces = {name: self._piece(name, self.pieces.given[name], values) for name in self.shapes}
        system = layout.assemble(pieces, self.shapes, self.pieces.start)
        for name, (given, shape, rows) in self.future.items():
            later = layout.expand(
                name,
                self._piece(name, given, values) if is_function(given) else given,
                shape,
                *layout.sizes(self.shapes),
            )
            joined = _appended(getattr(system, name), later, rows, getattr(NDIMS, name))
            system = system._replace(**{name: joined})
        return system

    def record(self) -> dict[str, object]:
        pieces, record = self.pieces, dict[str, object]()
        trial = {name: provenance.trial_value(name, x) for name, x in pieces.own._shapes.items()}
        for name, shape in self.shapes.items():
            if name not in self.unknown:
                piece = self._piece(name, pieces.given[name], trial | pieces.known)
                record[name] = layout.expand(name, piece, shape, *layout.sizes(self.shapes))
        if (start := pieces.start) is not None:
            record["initial_cov"] = ", ".join(start if len(set(start)) > 1 else start[:1])
        return record | {"states": str(self.components.tolist())}


class GeneralTarget(KalmanTarget[GeneralSystem]):
    def _varying(self) -> list[str]:
        """The pieces that have an entry for each row."""
        m, p = layout.sizes(shapes := self.likelihood.shapes)
        return [name for name, shape in shapes.items() if layout.time_steps(name, shape, m, p)]

    def require_any_length(self, verb: str) -> None:
        if varying := self._varying():
            raise ValueError(
                f"{verb} needs a spec that suits any number of rows; got one with an entry of "
                f"{' and '.join(varying)} for each of {len(self.data)} rows. Build a spec for each "
                "length or, for covariates, use Structural or ARIMA with x="
            )

    def continued(self, longer: SeriesData, future: Future) -> Self:
        data, (m, p) = self.data, layout.sizes(shapes := self.likelihood.shapes)
        new = len(longer) - len(data)
        steps = new // (len(data.bounds) - 1)
        varying = self._varying()
        if len(data) == 1:  # with one row, a piece that varies in time looks like a constant one
            either = [k for k, shape in shapes.items() if layout.may_be_one_step(k, shape, m, p)]
            varying = [name for name in either if name in future]
            for name in either:
                timed = layout.has_one_step(name, shapes[name], m, p) or name in self.spec._labels
                if name not in future and timed and (steps > 1 or name.startswith("observation")):
                    warn(
                        f"{name} has one entry for y's one row, and is held constant in the "
                        f"forecast. Pass its future values as future={{{name!r}: ...}}"
                    )
        if strangers := [name for name in future if name not in varying]:
            raise ValueError(
                f"future is for the matrices that vary in time, {varying}; got {strangers[0]!r}"
            )
        # The last entry of a transition piece already leads to the first step ahead.
        needed = [name for name in varying if steps > 1 or name.startswith("observation")]
        if missing := [name for name in needed if name not in future]:
            wanted = ", ".join(f"{name!r}: ..." for name in missing)
            raise ValueError(
                f"{' and '.join(missing)} must be known for the {steps} step(s) ahead, since it "
                f"varies in time; pass future={{{wanted}}}"
            )
        target = type(self)(self.spec, longer)
        for name in varying:
            given = future.get(name, np.zeros(layout.full_shape(name, m, p)))
            given = given if is_function(given) else layout.read_piece(name, given)
            shape = self.likelihood.pieces.shape(name, given)
            length = layout.time_steps(name, shape, m, p)
            fewest = steps if name.startswith("observation") else steps - 1
            if length not in (None, fewest, steps, new):
                raise ValueError(
                    f"future[{name!r}] must have one entry for each of {steps} steps; got {length}"
                )
            as_series = len(shape) == len(shapes[name]) or layout.has_one_step(name, shape, m, p)
            if name in future and length is None and as_series and fewest > 1:
                warn(
                    f"future[{name!r}] has one entry for {steps} steps, and is held constant. To "
                    "confirm that, drop its axis for time"
                )
            rows = (
                np.arange(new)
                if length == new
                else np.minimum(np.arange(new) % steps, (length or 1) - 1)
            )
            target.likelihood.future[name] = given, shape, rows
        return target

    def check_proper(self) -> None:
        slots, pieces = self.slots, self.likelihood.pieces
        own = {name: prior for name, prior in self.priors.items() if prior.stands_alone}
        typical = {
            name: own[name].typical() if name in own else np.full(slots[name].shape, 0.5)
            for name in self.unknown
        }
        example = self.likelihood.one_system({**self.known, **typical})
        for name, piece in example._asdict().items():
            if name.endswith("_cov") and not np.allclose(
                piece, piece.mT, rtol=1e-7, atol=0, equal_nan=True
            ):
                raise ValueError(
                    f"{name} must be symmetric; got {brief(piece[0])} at typical values of the "
                    "parameters"
                )
        layout.check_start(
            pieces.start,
            {"transition": example.transition},
            example.transition.shape[1],
            stable=False,
        )
        super().check_proper()
        names = list(
            dict.fromkeys([*pieces.depends_on("transition"), *pieces.depends_on("observation")])
        )
        if not names or not np.isinf(example.initial_cov).any():
            return

        def system_at(stacks: Values) -> System:
            return self.likelihood.one_system({**self.known, **typical, **stacks})

        domains = {
            name: own[name].domain if name in own else _reach(self.spec.parameters[name])
            for name in names
        }
        involved = {name: own[name] for name in names if name in own}
        require_identifiable(system_at, self.data, Coordinates(domains, typical), involved)


def _sampler(pieces: Pieces, shapes: Shapes) -> Sampler:
    """Many coefficients are correlated, as in a regression, and warm-up should learn that.

    With few unknowns, or only variances, that costs more effective draws than it gains.
    """
    learned = [name for name in pieces.given if pieces.depends_on(name)]
    size = sum(math.prod({**pieces.own._shapes, **shapes}[name]) for name in pieces.unknown)
    has_coefficients = any(not name.endswith("_cov") for name in learned)
    sampler = Sampler(correlated=has_coefficients and size > _FEW_UNKNOWNS)
    if "transition" in learned and "stationary" in (pieces.start or ()):
        return sampler._replace(advice=_AT_THE_EDGE + sampler.advice)
    return sampler


def _reach(variable: Tensor) -> Interval:
    """The values that a variable of an enclosing model can take, as far as can be told."""
    from bayesmodels._backend.graphs import is_random
    from bayesmodels._backend.user_priors import bounds

    return Interval(*((is_random(variable) and bounds(variable)) or ()))


def _appended(past: np.ndarray, later: np.ndarray, rows: np.ndarray, ndim: int) -> np.ndarray:
    """A time-varying piece followed by those `rows` of its future. Either may be a stack."""
    later = np.take(later, rows, axis=-ndim)
    lead = np.broadcast_shapes(past.shape[:-ndim], later.shape[:-ndim])
    return np.concatenate(
        [np.broadcast_to(x, (*lead, *x.shape[-ndim:])) for x in (past, later)], axis=-ndim
    )
