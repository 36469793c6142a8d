"""`bm.reference` on plain PyMC models of real data, against published answers."""

import numpy as np
import pytest

import bayesmodels as bm
from tests.oracles import case_models

pytestmark = pytest.mark.long


def scalar(answer, label):
    """The mean and sd of `beta[1]`, which counts from 1."""
    name, _, index = label.rstrip("]").partition("[")
    entry = int(index) - 1 if index else ()
    return np.asarray(answer[name].mean())[entry], np.asarray(answer[name].std())[entry]


@pytest.mark.parametrize(
    "name",
    ["eight_schools", "arma11", "garch11", "nes2000", "hmm_example", "low_dim_gauss_mix",
     "lotka_volterra"],
)  # fmt: skip
def test_posteriordb(case, name):
    found = case(name)
    answer = bm.reference(getattr(case_models, name)(found.data), random_seed=1)
    assert answer.method == "importance sampling"
    assert answer.error < 0.005
    for label, theirs in found.reference["posterior"].items():
        (mean, sd), own = scalar(answer, label), answer.error * theirs["sd"]
        assert abs(mean - theirs["mean"]) < 4 * np.hypot(theirs["mcse_mean"], own), label
        assert abs(sd - theirs["sd"]) < 4 * np.hypot(theirs["mcse_sd"], own), label


def test_bioassay(case):
    found = case("bioassay")
    answer, theirs = bm.reference(case_models.bioassay(found.data), random_seed=1), found.reference
    assert answer.is_exact
    known = dict(theirs["computed_posterior"])
    correlation = answer.correlation().loc["alpha", "beta"]
    assert correlation == pytest.approx(known.pop("correlation"), abs=1e-4)
    for name, moments in known.items():
        assert scalar(answer, name) == pytest.approx((moments["mean"], moments["sd"]), abs=1e-4)
    for level, ld50 in theirs["computed_ld50_quantiles"].items():
        assert answer["ld50"].ppf(float(level)) == pytest.approx(ld50, abs=1e-3)
    assert np.isnan(answer["ld50"].std())  # a ratio whose divisor can be 0


def test_rat_tumours(case):
    found = case("rat_tumours")
    answer = bm.reference(case_models.rat_tumours(found.data), random_seed=1)
    assert answer.is_exact
    for name in ("log_alpha_over_beta", "log_alpha_plus_beta", "alpha_over_alpha_plus_beta"):
        moments = found.reference["computed_posterior"][name]
        assert scalar(answer, name) == pytest.approx((moments["mean"], moments["sd"]), abs=1e-4)
    assert answer["alpha"].mean() == np.inf  # the hyperprior's tail is that heavy
