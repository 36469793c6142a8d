"""Whether `bm.reference` reports its error truthfully: the table of docs/methods/answer-keys.md.

./run python -m benchmarks.reference_errors [SEEDS]
"""

import sys

import numpy as np

import bayesmodels as bm
from tests.oracles.known_posteriors import POSTERIORS


def errors(known, seed):
    """The reported and the true error of the worst mean, and the evidence's in its own errors.

    A mean that the answer withholds makes the true error NaN, which counts as too large.
    """
    answer = bm.reference(known.model, random_seed=seed)
    misses = [np.abs(answer[k].mean() - mean) / sd for k, (mean, sd) in known.moments.items()]
    miss = np.nan if known.log_evidence is None else answer.log_evidence - known.log_evidence
    return answer.error, np.max(np.hstack(misses)), abs(miss) / answer.log_evidence_error


def main(seeds):
    print("| posterior, unknowns | refused | reported error | true error | over 3 reported |")
    print("|---|--:|--:|--:|--:|")
    every = []
    for k, (label, build) in enumerate(POSTERIORS.items()):
        known, runs = build(), []
        for seed in range(k * seeds, (k + 1) * seeds):
            try:
                runs.append(errors(known, seed))
            except ValueError as refusal:
                if not str(refusal).startswith("no reference"):
                    raise
        cells = "| |"
        if runs:
            reported, true, _ = np.transpose(runs)
            over = np.sum(~(true <= 3 * reported))
            cells = f"{np.median(reported):.4f} | {np.nanmedian(true):.4f} | {over}"
        print(f"| {label} | {seeds - len(runs)} | {cells} |", flush=True)
        every += runs
    reported, true, evidence = np.transpose(every)
    evidence = evidence[np.isfinite(evidence)]
    print(f"\nMeans over 3 errors off: {np.sum(~(true <= 3 * reported))} of {len(true)} runs.")
    print(f"In {np.isnan(true).sum()} of those a mean was withheld.")
    print(f"The most was {np.nanmax(true / reported):.1f} errors.")
    print(f"Log evidence over 3 errors off: {np.sum(evidence > 3)} of {len(evidence)} runs.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 12)
