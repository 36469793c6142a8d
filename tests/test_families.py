"""Regressions of counts and successes, with group effects and without."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special, stats

import bayesmodels as bm
from bayesmodels._backend.graphs import numpy_function
from bayesmodels._core.spec import bind

RNG, N = np.random.default_rng(0), 90
FRAME = pd.DataFrame(
    {
        "x": RNG.normal(size=N),
        "t": RNG.uniform(1, 3, N),
        "n": RNG.integers(9, size=N),
        "g": np.arange(N) % 5,
        "k": np.arange(N) % 2,
    }
)
ETA = 0.5 * FRAME["x"] + RNG.normal(size=5)[FRAME["g"]]
FRAME["count"] = RNG.poisson(FRAME["t"] * np.exp(ETA))
FRAME["won"] = RNG.binomial(FRAME["n"], special.expit(ETA))
FRAME["flip"] = RNG.random(N) < special.expit(ETA)
FRAME["y"] = ETA + RNG.standard_t(3, N)
DESIGN = np.column_stack([np.ones(N), FRAME["x"]])
# The formula, the options, and each row's law at a linear predictor.
FAMILIES = {
    "bernoulli": (
        "flip ~ x",
        {},
        lambda eta: stats.bernoulli(special.expit(eta)).logpmf(FRAME["flip"]),
    ),
    "binomial": (
        "won ~ x",
        {"trials": "n"},
        lambda eta: stats.binom(FRAME["n"], special.expit(eta)).logpmf(FRAME["won"]),
    ),
    "poisson": (
        "count ~ x + offset(log(t))",
        {},
        lambda eta: stats.poisson(FRAME["t"] * np.exp(eta)).logpmf(FRAME["count"]),
    ),
    "negative_binomial": (
        "count ~ x",
        {"dispersion": 2},
        lambda eta: stats.nbinom(2, 2 / (2 + np.exp(eta))).logpmf(FRAME["count"]),
    ),
    "student_t": (
        "y ~ x",
        {"noise_sd": 2, "noise_df": 3},
        lambda eta: stats.t(3, eta, 2).logpdf(FRAME["y"]),
    ),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_each_familys_density(family, fit_at):
    formula, options, law = FAMILIES[family]
    weights, spec = np.array([0.2, -0.4]), bm.Regression(formula, family, **options)
    known, terms = spec.given(weights=weights), law(DESIGN @ weights)
    assert known.log_likelihood(FRAME) == pytest.approx(terms.sum())
    assert numpy_function([], [known.model(FRAME).logp()])()[0] == pytest.approx(terms.sum())
    idata = fit_at(spec, FRAME, {}, weights=np.tile(weights, (2000, 1)))
    assert_allclose(idata["log_likelihood"]["y"][0, 0], terms, atol=1e-12)
    drawn = spec.sample_predictive(idata, random_seed=0)["predictions"]
    errors = (drawn["y"] - drawn["y_mean"]).values
    assert abs(errors.mean()) < 4 * errors.std() / np.sqrt(errors.size)


def test_binomial_estimates_are_those_of_statsmodels():
    rows = FRAME[FRAME["n"] > 0]
    outcomes = np.column_stack([rows["won"], rows["n"] - rows["won"]])
    theirs = sm.GLM(outcomes, DESIGN[rows.index], sm.families.Binomial(), offset=rows["t"]).fit(
        tol=1e-12
    )
    fit = bm.Regression("won ~ x + offset(t)", "binomial", trials="n").mle(FRAME)
    assert_allclose(
        [fit.weights, fit.standard_errors["weights"]], [theirs.params, theirs.bse], rtol=1e-6
    )
    assert fit.aic == pytest.approx(theirs.aic)


def test_bernoulli_is_logistic_regression_whatever_the_labels():
    plain = bm.LogisticRegression().posterior(FRAME["flip"], x=FRAME["x"])
    mode = bm.LogisticRegression().map(FRAME["flip"], x=FRAME["x"]).weights
    words = FRAME.assign(
        said=np.where(FRAME["flip"], "yes", "no"), three=np.where(FRAME["flip"], "a", FRAME["k"])
    )
    exact = bm.Regression("said ~ x", "bernoulli").posterior(words)
    pd.testing.assert_frame_equal(exact.summary(), plain.summary(), atol=1e-5)
    for left, sign in [("flip", 1), ("said[no]", -1), ("three[a]", 1), ("I(said == 'yes')", 1)]:
        assert_allclose(bm.Regression(f"{left} ~ x", "bernoulli").map(words).weights, sign * mode)
    fitted = bm.Regression("said ~ x", "bernoulli").mle(words)
    only_yes = words[words["flip"]]
    expected = special.log_expit(DESIGN[only_yes.index] @ fitted.weights).sum()
    assert fitted.log_likelihood(only_yes) == pytest.approx(expected)
    for left, message in [("three", "must have two labels"), ("said[maybe]", "no label 'maybe'")]:
        with pytest.raises(ValueError, match=message):
            bm.Regression(f"{left} ~ x", "bernoulli").mle(words)


def test_counts_with_no_excess_spread_are_poisson():
    even = FRAME.assign(count=3 + FRAME["k"])
    fit, poisson = (
        bm.Regression("count ~ x", f).mle(even) for f in ("negative_binomial", "poisson")
    )
    assert fit.dispersion == np.inf
    assert fit.log_likelihood(even) == pytest.approx(poisson.log_likelihood(even))
    assert_allclose(fit.standard_errors["weights"], poisson.standard_errors["weights"])


@pytest.mark.parametrize("family", ["bernoulli", "binomial", "poisson", "negative_binomial"])
def test_separation(family):
    formula, options, _ = FAMILIES[family]
    frame = FRAME.assign(
        **{key: FRAME[key] * (FRAME["g"] != 3) for key in ("flip", "won", "count")}
    )
    spec = bm.Regression(f"{formula} + C(g)", family, **options)
    with pytest.warns(UserWarning, match=r"separation: the terms \['C\(g\)\[3\]'\]"):
        spec.map(frame)
    with pytest.raises(ValueError, match="mle does not exist: the data show separation"):
        spec.mle(frame)
    with pytest.raises(ValueError, match="improper: the data show separation"):
        bm.Regression(f"{formula} + C(g)", family, prior_sd=np.inf, **options).model(frame)
    assert spec.mle(FRAME).convergence.converged


@pytest.mark.parametrize(
    ("formula", "family", "options", "message"),
    [
        ("t ~ x", "poisson", {}, "row 0, and in the poisson family it must be a count"),
        ("n ~ x", "bernoulli", {}, "must be 0 or 1"),
        ("n ~ x", "binomial", {"trials": "won"}, "from 0 to its row's trials"),
        ("won ~ x", "binomial", {"trials": "t"}, "trials in 't' must be whole"),
        ("count ~ x + I(2 * x)", "poisson", {}, "collinear"),
        ("count ~ (1 | g)", "poisson", {}, "mle needs the group effects integrated out"),
    ],
)
def test_refusals(formula, family, options, message):
    with pytest.raises(ValueError, match=message):
        bm.Regression(formula, family, **options).mle(FRAME)


def test_what_sampled_effects_cannot_do():
    spec = bm.Regression("count ~ (1 | g)", "poisson", weights=0, g_sd=1)
    with pytest.raises(ValueError, match="log_likelihood needs the group effects"):
        spec.log_likelihood(FRAME)
    with pytest.raises(ValueError, match=r"cannot be integrated out.*spec\.reference"):
        spec.posterior(FRAME)
    with pytest.raises(ValueError, match="g_sd must be positive"):
        spec.given(g_sd=0).model(FRAME)


def test_the_reference_of_sampled_effects_matches_a_grid_for_each_group():
    spec = bm.Regression(
        "count ~ x + offset(log(t)) + (1 | g)",
        "poisson",
        weights=[0, 0.5],
        g_sd=pm.LogNormal.dist(0, 0.5),
    )
    answer = spec.reference(FRAME, random_seed=0, tolerance=0.005)
    b, logs = np.linspace(-5, 5, 501), np.linspace(-2.5, 2.5, 51)
    each = np.array(
        [np.bincount(FRAME["g"], FAMILIES["poisson"][2](0.5 * FRAME["x"] + x)) for x in b]
    )
    joint = np.exp(each) * stats.norm.pdf(b[:, None], 0, np.exp(logs)[:, None, None]) * 0.02
    weights = joint.sum(axis=1).prod(axis=1) * stats.norm.pdf(logs, 0, 0.5) * 0.1
    assert answer.log_evidence == pytest.approx(
        np.log(weights.sum()), abs=5 * answer.log_evidence_error
    )
    means = (
        np.append(weights @ np.exp(logs), weights @ (b @ joint / joint.sum(axis=1))) / weights.sum()
    )
    assert np.all(np.abs(answer.summary()["mean"] - means) < 5 * answer.summary()["mcse_mean"])


def test_whitening_changes_no_density_and_makes_the_effects_standard():
    spec = bm.Regression(
        "count ~ x + (x | k / g)",
        "poisson",
        weights=[0, 0.5],
        k_sd=2,
        k_corr=0.3,
        k_g_sd=[3, 1],
        k_g_corr=-0.4,
    )
    many = pd.concat([FRAME.assign(count=FRAME["count"] + 9)] * 20)
    model, plain = spec.model(many), spec.model(many, reparameterize=False)
    outputs = [
        model.logp(jacobian=False),
        model.logp(),
        *model.replace_rvs_by_values(model.free_RVs),
    ]
    evaluate, names = numpy_function(model.value_vars, outputs), [rv.name for rv in model.free_RVs]
    u = [RNG.normal(size=shape) for shape in [(2, 2), (10, 2)]]
    bare, height, *effects = evaluate(*u)
    textbook = numpy_function([plain.rvs_to_values[plain[name]] for name in names], [plain.logp()])
    assert bare == pytest.approx(textbook(*effects)[0])
    integrand = bind(spec, many).integrand()
    ours = integrand.log_likelihood({name: x[None] for name, x in zip(names, u, strict=True)})
    assert height == pytest.approx(ours[0] + sum(stats.norm.logpdf(x).sum() for x in u))
    fall = evaluate(*(0 * x for x in u))[1] - (height + evaluate(*(-x for x in u))[1]) / 2
    assert fall == pytest.approx(sum(np.sum(x**2) for x in u) / 2, rel=0.2)


def test_the_effect_of_a_label_is_a_share_of_the_trials(fit_at):
    frame = FRAME.assign(side=np.where(FRAME["k"], "$a$", "b"), name=FRAME.index.astype("category"))
    spec = bm.Regression("won ~ side + x + t", "binomial", trials="n")
    idata = fit_at(spec, frame, {}, weights=np.array([[0.5, -1, 2, 1]]))
    ax = bm.plots.effect(spec, idata, "side", by="x", at={"t": 0})
    expected = special.expit(np.array([0.5, -0.5]) + 2 * FRAME["x"].median())
    assert_allclose(ax.lines[1].get_ydata(), expected)
    assert not ax.get_xticklabels()[0].get_parse_math()
    wide = bm.Regression("y ~ x + name", noise_sd=1)
    with pytest.raises(ValueError, match="by must have at most 8 labels"):
        bm.plots.effect(wide, fit_at(wide, frame, {}, weights=np.zeros((1, 91))), "x", by="name")


@pytest.mark.long
def test_sampled_effects_agree_with_their_reference():
    spec = bm.Regression("count ~ x + offset(log(t)) + (1 | g)", "poisson")
    idata = spec.sample(FRAME, random_seed=1, quiet=True)
    report = bm.verify(idata, spec.reference(FRAME, random_seed=1, tolerance=0.005))
    assert report.passed, report
    assert not idata["sample_stats"]["diverging"].any()
    weights = idata["posterior"]["weights"].mean(("chain", "draw")).values
    rest = (FRAME["t"] * np.exp(DESIGN @ weights)).groupby(FRAME["g"]).sum()
    own = bm.plots.shrinkage(spec, idata).lines[1].get_ydata()
    assert_allclose(own, np.log(FRAME.groupby("g")["count"].sum() / rest))


def test_the_dispersion_is_found_past_a_peak_at_infinity():
    y = np.array([0, 0, 0, 0, 1, 9, 0, 14, 0, 2, 500, 510, 495])
    group = np.arange(13) >= 10
    fit = bm.Regression("y ~ g", "negative_binomial").mle({"y": y, "g": group})
    means, r = np.where(group, y[group].mean(), y[~group].mean()), np.geomspace(0.01, 1e6, 20_000)
    heights = stats.nbinom.logpmf(y[:, None], r, r / (r + means[:, None])).sum(axis=0)
    assert fit.dispersion == pytest.approx(r[heights.argmax()], rel=1e-3)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_a_rate_too_large_to_draw_from_is_refused_with_its_cause(family):
    spec, frame = bm.Regression("y ~ x", family, weights=[0, 1]), pd.DataFrame({"x": [1.0, 60]})
    with pytest.raises(ValueError, match=r"rate must be at most 9e\+18 .* narrow those"):
        spec.given(**{"dispersion": 5} if family != "poisson" else {}).simulate(x=frame)


def test_a_state_whose_counts_would_overflow_is_refused_too():
    spec = bm.Mixture(2, bm.emissions.Poisson(rate=[1e19, 2e19]), weights=[0.5, 0.5])
    with pytest.raises(ValueError, match=r"rate must be at most 9e\+18"):
        spec.simulate(3)
