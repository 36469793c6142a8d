"""Summing over every path of discrete states, merging those with equal sufficient statistics."""

from typing import NamedTuple

import numpy as np

MOST_TERMS = 600_000
_MOST_WORK = 60_000_000  # statistics made over all steps, which bounds the time to a refusal


class TooManyPaths(ValueError):
    pass


class Paths(NamedTuple):
    """Classes of paths, along the first axis."""

    log_weight: np.ndarray  # the known factors of p(path, y), summed over the class
    first: np.ndarray  # (K,): how many sequences start in each state
    moves: np.ndarray  # (K, K)
    sums: np.ndarray  # (K, statistic): the statistics of the steps spent in each state


def sum_paths(
    table: np.ndarray,
    statistics: np.ndarray,
    transition: np.ndarray,
    initial: np.ndarray,
    bounds: np.ndarray,
    counted_first: np.ndarray,
    counted_moves: np.ndarray,
) -> Paths:
    """Every possible path, with arrays laid out as in `exact.hmm`.

    `table`, `transition` and `initial` hold the factors that no unknown touches, and `statistics`,
    (step, statistic), what the unknowns need of y. Only the marked starts and moves are counted.
    """
    (K, T), S = table.shape, statistics.shape[1]
    moves_at, sums_at = 1 + K, 1 + K + K * K
    rows, log_weight, work = np.zeros((1, sums_at + K * S)), np.zeros(1), 0  # column 0 is the state
    fresh = np.isin(np.arange(T + 1), bounds) | (len(transition) == 0)
    for t in range(T):
        before = rows[:, 0].astype(int)
        step = initial if fresh[t] else transition[t - 1 if len(transition) > 1 else 0][before]
        with np.errstate(divide="ignore"):
            extended = log_weight[:, None] + np.log(step) + table[:, t]
        parent, state = np.nonzero(extended > -np.inf)
        if len(parent) > MOST_TERMS or (work := work + len(parent) * rows.shape[1]) > _MOST_WORK:
            raise TooManyPaths(f"the paths are too many to sum after {t} of {T} steps")
        rows, before, each = rows[parent], before[parent], np.arange(len(parent))
        if fresh[t]:
            rows[each, 1 + state] += counted_first[state]
        else:
            rows[each, moves_at + K * before + state] += counted_moves[before, state]
        rows[each[:, None], sums_at + S * state[:, None] + np.arange(S)] += statistics[t]
        rows[:, 0] = 0 if fresh[t + 1] else state
        rows, log_weight = _merged(rows, extended[parent, state])
    count = len(rows)
    first, moves, sums = np.split(rows[:, 1:], [K, K + K * K], axis=1)
    return Paths(log_weight, first, moves.reshape(count, K, K), sums.reshape(count, K, S))


def _merged(rows: np.ndarray, log_weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    whole = rows.view(np.dtype((np.void, 8 * rows.shape[1]))).ravel()
    _, firsts, kinds = np.unique(whole, return_index=True, return_inverse=True)
    total = np.full(len(firsts), -np.inf)
    np.logaddexp.at(total, kinds, log_weight)
    return rows[firsts], total
