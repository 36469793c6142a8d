"""Regressions by formula and the two hierarchies, on published data."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import bayesmodels as bm


def moments(table, names):
    return [[table[name][key] for name in names] for key in ("mean", "sd")]


def test_nes2000(case):
    nes = case("nes2000")
    spec = bm.Regression(nes.model["formula"], prior_sd=np.inf, noise_sd=pm.HalfFlat.dist())
    table = nes.reference["exact"]["posterior"]
    expected = moments(table, ["sigma", *list(table)[:-1]])
    assert_allclose(spec.posterior(nes.data).summary()[["mean", "sd"]].T, expected, rtol=1e-7)
    *weights, noise_sd = (at := nes.reference["loglik_at_point"])["point"].values()
    known = spec.given(weights=weights, noise_sd=noise_sd)
    assert known.log_likelihood(nes.data) == pytest.approx(at["loglik"], abs=at["abs_tolerance"])


def test_doctors_poisson(case):
    doctors = case("doctors_poisson")
    stata = doctors.reference["published_stata"]
    fit = bm.Regression(doctors.model["formula"], "poisson").mle(doctors.data)
    expected = [[x[key] for x in stata["coefficients"].values()] for key in ("estimate", "se")]
    assert_allclose([fit.weights, fit.standard_errors["weights"]], expected, atol=1e-7)
    assert fit.log_likelihood(doctors.data) == pytest.approx(stata["loglik"], abs=1e-8)
    bare = bm.Regression("deaths ~ offset(log(pyears))", "poisson").mle(doctors.data)
    assert bare.log_likelihood(doctors.data) == pytest.approx(stata["loglik_intercept_only"])


def test_quine_negative_binomial(case):
    quine = case("quine_negative_binomial")
    expected = quine.reference["computed"]
    fit = bm.Regression(quine.model["formula"], "negative_binomial").mle(quine.data)
    assert_allclose(fit.weights, expected["coefficients"], atol=1e-6)
    assert fit.dispersion == pytest.approx(expected["theta"], abs=1e-6)
    assert fit.log_likelihood(quine.data) == pytest.approx(expected["loglik"], abs=1e-6)
    assert_allclose(fit.standard_errors["weights"], expected["se_observed"], atol=1e-5)


@pytest.mark.parametrize("form", ["correlated", "uncorrelated", "intercept_only"])
def test_sleepstudy(case, form):
    sleep = case("sleepstudy")
    ml = sleep.reference["computed"][form]["ml"]
    fit = bm.Regression(sleep.model["formula"][form]).mle(sleep.data)
    assert -2 * fit.log_likelihood(sleep.data) == pytest.approx(ml["deviance"], abs=1e-5)
    sds = [ml[key] for key in ("sd_intercept", "sd_days", "sigma") if key in ml]
    assert_allclose(np.append(fit.Subject_sd, fit.noise_sd), sds, rtol=1e-4)
    assert_allclose(
        [fit.weights, fit.standard_errors["weights"]], [ml["fixed"], ml["fixed_se"]], atol=1e-3
    )
    if form == "correlated":
        assert fit.Subject_corr == pytest.approx([ml["correlation"]], abs=1e-4)


def test_sleepstudy_at_its_reml_fit(case):
    sleep = case("sleepstudy")
    reml = sleep.reference["computed"]["correlated"]["reml"]
    exact = bm.Regression(
        sleep.model["formula"]["correlated"],
        prior_sd=np.inf,
        noise_sd=reml["sigma"],
        Subject_sd=[reml["sd_intercept"], reml["sd_days"]],
        Subject_corr=reml["correlation"],
    ).posterior(sleep.data)
    assert_allclose(
        exact["Subject_effects"].mean(), sleep.expected[["intercept", "days"]], atol=1e-3
    )
    assert_allclose(exact["weights"].std(), reml["fixed_se"], atol=1e-4)
    assert -2 * exact._answer.log_evidence == pytest.approx(reml["criterion"], abs=1e-4)


def test_radon_intercepts(case):
    radon, half = case("radon_intercepts"), pm.HalfNormal.dist(1)
    spec = bm.Regression(radon.model["formula"], prior_sd=10, noise_sd=half, county_sd=half)
    exact, table = spec.posterior(radon.data), radon.reference["computed_posterior"]
    expected = moments(table, ["sigma_y", "sigma_alpha", "mu_alpha", "beta"])
    assert_allclose(exact.summary()[["mean", "sd"]][:4].T, expected, atol=1e-5)
    assert exact.log_evidence == pytest.approx(radon.reference["computed_log_evidence"], abs=1e-4)
    counties = radon.expected.set_index("county").loc[exact.coords("county_effects")["county"]]
    alphas = exact["weights"].mean()[0] + exact["county_effects"].mean()
    assert_allclose(alphas, counties["alpha_mean"], atol=1e-4)
    deviance = -2 * spec.mle(radon.data).log_likelihood(radon.data)
    assert deviance == pytest.approx(radon.reference["computed"]["ml"]["deviance"], abs=1e-5)


def test_eight_schools(case):
    schools = case("eight_schools")
    spec = bm.HierarchicalNormal(pm.Normal.dist(0, 5), pm.HalfCauchy.dist(5))
    exact, known = (
        spec.posterior(schools.data["y"], sd=schools.data["sigma"]),
        schools.reference["exact"],
    )
    expected = moments(known["posterior"], ["mu", "tau", *list(known["posterior"])[:8]])
    assert_allclose(exact.summary()[["mean", "sd"]].T, expected, atol=1e-5)
    levels = known["tau_quantiles"]
    assert_allclose(exact["tau"].ppf(list(map(float, levels))), list(levels.values()), atol=1e-5)
    assert exact.log_evidence == pytest.approx(known["log_evidence"], abs=1e-5)


def test_rat_tumours(case):
    rats = case("rat_tumours")
    exact = bm.HierarchicalBinomial().posterior(rats.data["tumours"], trials=rats.data["rats"])
    assert_allclose([exact["theta"].mean(), exact["theta"].std()], rats.expected.T, atol=1e-6)
    table = rats.reference["computed_posterior"]
    share = table["alpha_over_alpha_plus_beta"]
    assert_allclose(
        [exact["mean"].mean(), exact["mean"].std()], [share["mean"], share["sd"]], atol=1e-6
    )
    values, logs = exact["concentration"].nodes()
    assert np.exp(logs) @ np.log(values) == pytest.approx(
        table["log_alpha_plus_beta"]["mean"], abs=1e-4
    )
    assert exact["concentration"].mean() == np.inf
