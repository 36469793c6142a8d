"""Published fits of switching autoregressions and of animal tracks."""

import arviz as az
import numpy as np
import pymc as pm
import pytest

import bayesmodels as bm

E, Logistic = bm.emissions, bm.transitions.Logistic
HAMILTON = E.Autoregressive(4, "mean", shared=("ar", "sd"))


def hamilton(case):
    found = case("hamilton_gnp")
    p = found.reference["published_eviews"]
    rows = [[p["stay_low"], 1 - p["stay_low"]], [p["high_to_low"], 1 - p["high_to_low"]]]
    values = {"mu": [p["mean_low"], p["mean_high"]], "ar": p["ar"], "sd": np.exp(p["log_sigma"])}
    spec = bm.HMM(2, HAMILTON, initial="stationary")
    return found, spec, found.data["growth"], {}, values | {"transition": rows}


def filardo(case):
    found = case("filardo")
    p = found.reference["published"]
    values = {"mu": [p["mean_low"], p["mean_high"]], "ar": p["ar"], "sd": np.exp(p["log_sigma"])}
    values["transition_weights"] = [p["from_low"], -np.array(p["from_high"])]
    spec, x = bm.HMM(2, HAMILTON, Logistic(), "stationary"), found.data[["leading_lag1"]]
    return found, spec, found.data["growth"], {"x": x}, values


def elk(case):
    found = case("elk_movement")
    p, tracks = found.reference["published_fit"], found.data
    names = {
        "step_zero_probability": "zero_mass",
        "angle_mu": "angle_mean",
        "angle_kappa": "angle_concentration",
    }
    values = {k: p[names.get(k, k)] for k in (*names, "step_mean", "step_sd")}
    values |= {"initial": p["initial"], "transition_weights": np.c_[p["intercept"], p["slope"]]}
    spec = bm.HMM(2, {"step": E.Gamma(zero_probability=None), "angle": E.VonMises()}, Logistic())
    data = {"x": tracks[["dist_water_std"]], "groups": tracks["id"]}
    return found, spec, tracks[["angle", "step"]], data, values


@pytest.mark.parametrize(("load", "state", "word"), [(hamilton, 0, "low"), (filardo, 1, "high")])
def test_switching_autoregressions_at_the_published_values(case, load, state, word):
    found, spec, y, data, values = load(case)
    known = spec.given(**values)
    expected = found.reference["computed_loglik_at_published"]
    assert known.log_likelihood(y, **data) == pytest.approx(expected, abs=1e-6)
    for verb in ("filter", "smooth"):
        ours = getattr(known, verb)(y, **data)["state_probability"][4:, state]
        np.testing.assert_allclose(ours, found.expected[f"{verb}ed_{word}"], atol=1e-5)


def test_the_elk_at_the_published_values(case):
    found, spec, y, data, values = elk(case)
    known, expected = spec.given(**values), found.reference["computed_at_published_fit"]
    assert known.log_likelihood(y, **data) == pytest.approx(expected["loglik"], abs=1e-6)
    np.testing.assert_array_equal(known.decode(y, **data) + 1, found.expected["viterbi"])
    smoothed = known.smooth(y, **data)["state_probability"][:, 0]
    np.testing.assert_allclose(smoothed, found.expected["smoothed_state_1"], atol=1e-6)
    y = y.assign(angle=y["angle"].mask(y.index.isin([729, 730])))
    blanked = expected["loglik_with_angles_730_731_blank"]
    assert known.log_likelihood(y, **data) == pytest.approx(blanked, abs=1e-6)


@pytest.mark.parametrize("load", [hamilton, filardo, elk])
def test_mle_reaches_the_published_maximum(case, load):
    found, spec, y, data, values = load(case)
    fit, tolerance = spec.mle(y, **data), found.reference["tolerance"]["mle_abs"]
    assert fit.log_likelihood(y, **data) >= spec.given(**values).log_likelihood(y, **data) - 1e-7
    for name, value in values.items():
        np.testing.assert_allclose(fit.parameters[name], value, atol=tolerance, err_msg=name)
    if load is hamilton:
        published, ours = (
            found.reference["published_eviews"]["standard_errors"],
            fit.standard_errors,
        )
        theirs = [published[k] for k in ("stay_low", "high_to_low", "mean_low", "mean_high")]
        np.testing.assert_allclose(np.r_[ours["transition"][:, 0], ours["mu"]], theirs, rtol=1e-3)
        np.testing.assert_allclose(ours["ar"], published["ar"], rtol=1e-3)
        assert fit.bic == pytest.approx(2 * 181.26339 + 9 * np.log(131), abs=1e-3)


@pytest.mark.long
@pytest.mark.parametrize("load", [hamilton, filardo, elk])
def test_default_priors_sample_cleanly(case, load):
    _, spec, y, data, _ = load(case)
    idata = spec.sample(y, **data, random_seed=0, quiet=True)
    assert az.summary(idata, round_to="none")["r_hat"].max() <= 1.01
    assert not idata["sample_stats"]["diverging"].any()
    if load is elk:
        turns = idata["posterior"]["angle_mu"].sel(component=0)
        assert turns.min() < -np.pi < turns.max()
        assert turns.std() < 0.2


@pytest.mark.long
def test_two_exponential_columns_match_the_reference_posterior(case):
    found = case("hmm_drive_0")
    prior = pm.TruncatedNormal.dist([0, 3], 1, lower=0)
    emissions = {"u": E.Exponential(prior), "v": E.Exponential(prior)}
    spec = bm.HMM(2, emissions, pm.Dirichlet.dist([[4, 2], [2, 4]]), "uniform")
    posterior = spec.sample(found.data, random_seed=0, quiet=True)["posterior"]
    ours = {"phi": posterior["u_rate"], "lambda": posterior["v_rate"]}
    ours |= {f"theta{i + 1}": posterior["transition"][:, :, i] for i in (0, 1)}
    for label, expected in found.reference["posterior"].items():
        draws = ours[label[:-3]].values[..., int(label[-2]) - 1]
        for method, value in (("mean", draws.mean()), ("sd", draws.std())):
            error = np.hypot(expected[f"mcse_{method}"], az.mcse(draws, method=method))
            assert abs(value - expected[method]) < 4 * error, label
