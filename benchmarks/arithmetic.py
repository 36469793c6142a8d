"""How near each kernel comes to its count of arithmetic, beside BLAS on the same core."""

import numpy as np
from threadpoolctl import threadpool_limits

from bayesmodels.exact.hmm import density
from bayesmodels.exact.hmm.emissions import normal
from bayesmodels.exact.kalman.likelihood import kernel_for
from bayesmodels.exact.kalman.system import Sequences, System
from benchmarks.kalman import dense, seasonal, tracking_pieces
from benchmarks.timing import seconds

_NOISES = 0b1001000  # the gradients in Q and R


def kalman(A, Q, B, steps):
    """A call, and its multiply-adds a step. Q is given for each step, so the filter never settles.

    A covariance passes through A four times. Each entry of y takes four passes over a covariance
    and three through its row of B, and the means and Q's gradient take three more.
    """
    (p, m), rng = B.shape, np.random.default_rng(0)
    system = System(
        A[None], np.zeros((1, m)), np.tile(Q, (steps, 1, 1)), B[None], np.zeros((1, p)),
        np.eye(p)[None], np.zeros((1, m)), np.eye(m)[None],
    ).packed()  # fmt: skip
    y, *rows = Sequences.single(rng.normal(size=(steps, p)))
    count = 4 * np.count_nonzero(A) * m + (4 * p + 3) * m**2 + 3 * np.count_nonzero(B) * m
    return lambda: kernel_for(m, p)(y, *system, *rows, _NOISES), count


def hmm(K, steps):
    """Three passes over the transitions; and for each state, 16 for an exponential and 11 more."""
    y, none = np.random.default_rng(0).normal(size=(steps, 1)), np.empty(0, np.int64)
    emission = np.linspace(-1, 1, K)[:, None], np.ones((K, 1))
    chain = np.full((1, K, K), 1 / K), np.full(K, 1 / K)
    kernel = density.emission_density(normal, 2, K, False, False)
    return lambda: kernel(y, *emission, *chain, none, none, 0b11110), 3 * K**2 + 27 * K


def table(toy: bool) -> list[str]:
    steps, one = 20 if toy else 1000, np.eye(1)
    A, Q, B = tracking_pieces(1.0)(np, 0.2, 0.3, 1.0)[:3]
    jobs = {
        "Kalman, local level": kalman(one, one, one, steps),
        "Kalman, one axis of a track": kalman(A[:3, :3], Q[:3, :3], B[:1, :3], steps),
        "Kalman, 13 states with a season": kalman(*seasonal(), steps),
        "Kalman, 40 dense states": kalman(*dense(), steps),
        "HMM, 3 states": hmm(3, steps),
        "HMM, 10 states": hmm(10, steps),
    }
    square = np.random.default_rng(0).normal(size=(400, 400))
    with threadpool_limits(1):
        calls = [call for call, _ in jobs.values()]
        best, *times = seconds(lambda: square @ square, *calls, budget=0.01 if toy else 1)
    peak = len(square) ** 3 / best
    lines = [
        "| value and gradient | multiply-adds a step | ns a step | a ns | share of BLAS's "
        f"{peak / 1e9:.1f} |",
        "|---|--:|--:|--:|--:|",
    ]
    for (name, (_, count)), time in zip(jobs.items(), times, strict=True):
        rate = count * steps / time
        cells = (
            f"{count:,}",
            f"{time / steps * 1e9:,.0f}",
            f"{rate / 1e9:.2f}",
            f"{rate / peak:.0%}",
        )
        lines.append(f"| {name} | {' | '.join(cells)} |")
    return lines
