"""Calibration measures written out as their definitions, in exact fractions where edges matter."""

import itertools
import math
from fractions import Fraction

import numpy as np


def ece(claimed, true, bins):
    """Each claim is read as the decimal that it prints as."""
    excess = [0.0] * bins
    for p, hit in zip(claimed, true, strict=True):
        b = max(1, math.ceil(Fraction(str(p)) * bins))
        excess[b - 1] += float(hit) - float(p)
    return sum(map(abs, excess)) / len(claimed)


def successes(chances):
    """P(k successes), by listing every outcome."""
    masses = np.zeros(len(chances) + 1)
    for outcome in itertools.product([False, True], repeat=len(chances)):
        masses[sum(outcome)] += np.prod(np.where(outcome, chances, 1 - chances))
    return masses


def crps(draws, y, weights=None):
    """E|X − y| − E|X − X′| / 2 over all pairs."""
    w = np.full(len(draws), 1 / len(draws)) if weights is None else weights
    return w @ np.abs(draws - y) - w @ np.abs(draws[:, None] - draws) @ w / 2


def classifier_objective(weights, design, codes, smoothing=0.0, entropy_weight=0.0):
    """The penalised log-likelihood of weights (term, contrast), row by row."""
    total = 0.0
    for row, code in zip(design, codes, strict=True):
        odds = np.exp([0, *(row @ weights)])
        p = odds / odds.sum()
        target = np.full(len(p), smoothing / len(p))
        target[code] += 1 - smoothing
        total += target @ np.log(p) - entropy_weight * p @ np.log(p)
    return total
