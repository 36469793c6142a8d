"""Evidences are compared only on the same y, however it was given."""

import numpy as np
import pytest

import bayesmodels as bm
from bayesmodels.decide import model_probabilities

Y = np.array([0.3, -1.2, 0.8, 2.1, np.nan, 0.1])
FLIPS = np.array([1, 0, 1, 1, np.nan, 1])
SPECS = {
    "coin": (bm.Coin(), FLIPS, 1 - FLIPS),
    "logistic": (bm.LogisticRegression(prior_sd=1), FLIPS, 1 - FLIPS),
    "gaussian": (bm.LinearRegression(1, 0, 1), Y, -Y),
    "student": (bm.LinearRegression(1, 0, 1, noise_df=4), Y, -Y),
}


@pytest.mark.parametrize("kind", SPECS)
@pytest.mark.parametrize("older", [False, True])
def test_update_keeps_track_of_y(kind, older):
    spec, y, other = SPECS[kind]
    first, whole = spec.posterior(y[3:]), spec.posterior(y)
    if older:  # as it comes out of a pickle that has no fingerprint
        del first._given
    updated = first.update(y[:3])
    assert np.allclose(model_probabilities([whole, updated])["probability"], 0.5)
    with pytest.raises(ValueError, match="numbers of observations differ"):
        model_probabilities([first, updated])
    with pytest.raises(ValueError, match="different values"):
        model_probabilities([spec.posterior(other), updated])


def test_other_values_with_the_same_sums_are_told_apart():
    spec = SPECS["gaussian"][0]
    with pytest.raises(ValueError, match="different values"):
        model_probabilities([spec.posterior([1, 5]).update([6]), spec.posterior([2, 3, 7])])


def test_the_same_y_in_other_forms_agrees():
    logistic, gaussian = SPECS["logistic"][0], SPECS["gaussian"][0]
    model_probabilities(
        [
            bm.Coin().posterior(heads=2, tails=1),
            bm.Coin().posterior("HTH"),
            logistic.posterior([True, True, False]),
            logistic.posterior(["yes", "no", "yes"]),
            bm.LogisticRegression(prior_sd=1, classes=[1, 0]).posterior([1, 1, 0]),
        ]
    )
    level = bm.LocalLevel(None, 1, 0, 1)
    model_probabilities([gaussian.posterior(Y.astype(np.float32)), level.posterior(Y)])
    with pytest.raises(ValueError, match="different values"):
        model_probabilities([gaussian.posterior(Y), level.posterior(2 * Y)])


def test_a_large_offset_does_not_hide_other_values():
    line, level = bm.LinearRegression(3, 1.7e9, 100), bm.LocalLevel(None, 1, 1.7e9, 100)
    model_probabilities([line.posterior(1.7e9 + Y), level.posterior(1.7e9 + Y)])
    for other in (line, level):
        with pytest.raises(ValueError, match="different values"):
            model_probabilities([line.posterior(1.7e9 + Y), other.posterior(1.7e9 + 2 * Y)])
