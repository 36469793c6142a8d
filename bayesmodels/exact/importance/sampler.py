"""Weighted points from a fixed proposal, in independent scramblings of Sobol's sequence."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.stats import qmc

from bayesmodels._progress import progress
from bayesmodels.exact.importance.adaptation import sobol_points
from bayesmodels.exact.importance.proposal import EXTRA_UNIFORMS, Proposal

SCRAMBLINGS = 16
_BLOCK = 2**12  # points whose arrays fit in a processor's cache
_NEGLIGIBLE = 70.0  # a point this many nats lighter than the heaviest is not kept


class Points(NamedTuple):
    u: np.ndarray  # (point, coordinate)
    states: np.ndarray  # of the discrete unknowns, drawn given u
    log_weights: np.ndarray
    scrambling: int


class Sampler:
    """`log_terms` gives the log density of points at each discrete state, as (point, state)."""

    def __init__(
        self,
        log_terms: Callable[[np.ndarray], np.ndarray],
        proposal: Proposal,
        rng: np.random.Generator,
    ) -> None:
        self._log_terms, self._proposal = log_terms, proposal.defended(1 / 32)
        size = len(proposal.origin) + EXTRA_UNIFORMS + 1  # the last picks the discrete state
        self._engines = [qmc.Sobol(size, rng=child) for child in rng.spawn(SCRAMBLINGS)]
        self.count, self._heaviest = 0, -np.inf

    def extend_to(self, count: int) -> list[Points]:
        """The further points that make `count`, a power of 2, less those of no weight."""
        each, self.count = (count - self.count) // SCRAMBLINGS, count
        size = min(each, _BLOCK)
        blocks = [k for k in range(SCRAMBLINGS) for _ in range(each // size)]
        shown = progress(blocks, size * len(blocks), "Importance sampling", lambda _: size)
        return [self._next(k, size) for k in shown]

    def _next(self, scrambling: int, count: int) -> Points:
        uniforms = sobol_points(self._engines[scrambling], count)
        v, log_proposal = self._proposal.place(uniforms[:, :-1])
        terms = self._log_terms(u := self._proposal.to_density(v))
        heights = terms[:, 0] if terms.shape[1] == 1 else special.logsumexp(terms, axis=1)
        log_weights = np.nan_to_num(heights - log_proposal, nan=-np.inf, neginf=-np.inf)
        self._heaviest = max(self._heaviest, log_weights.max())
        kept = log_weights > self._heaviest - _NEGLIGIBLE
        below = np.cumsum(np.exp(terms[kept, :-1] - heights[kept, None]), axis=1)
        states = np.sum(below < uniforms[kept, -1:], axis=1)
        return Points(u[kept], states, log_weights[kept], scrambling)
