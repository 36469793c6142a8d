"""The normal family with group effects, against dense matrices."""

import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesmodels as bm
from bayesmodels._backend.graphs import numpy_function
from bayesmodels._core.spec import bind
from bayesmodels.exact.mixed import correlations, kernels, pattern
from bayesmodels.models.regression.formula.scales import LKJ
from tests.oracles import mixed

RNG, N = np.random.default_rng(0), 70
FRAME = pd.DataFrame(
    {k: RNG.normal(size=N) for k in "xzy"}
    | {k: RNG.integers(n, size=N) for k, n in zip("ghk", (9, 5, 2), strict=True)}
)
FRAME["y"] += FRAME["x"] + RNG.normal(size=9)[FRAME["g"]]
ONE, X, Z, G, H = np.ones(N), *(FRAME[k].to_numpy() for k in "xzgh")
DESIGN = np.column_stack([ONE, X])
THREE = [0.3, -0.5, 0.2]
# The group terms, their parameters, and for each factor its groups, columns, sds and correlations.
MODELS = {
    "(1 | g)": ({"g_sd": 0.7}, [(G, [ONE], [0.7])]),
    "(x + z | h)": ({"h_sd": [1, 2, 0.5], "h_corr": THREE}, [(H, [ONE, X, Z], [1, 2, 0.5], THREE)]),
    "(x | h) + (0 + z | h)": (
        {"h_sd": [1, 0, 0.5], "h_corr": -1},
        [(H, [ONE, X, Z], [1, 0, 0.5], [-1, 0, 0])],
    ),
    "(1 | h / k)": (
        {"h_sd": 2, "h_k_sd": 0.4},
        [(H, [ONE], [2]), (2 * H + FRAME["k"], [ONE], [0.4])],
    ),
    "(x | h) + (z | g) + (1 | k)": (
        {"h_sd": [1, 2], "h_corr": 0.6, "g_sd": 0.5, "g_corr": [[1, -0.2], [-0.2, 1]], "k_sd": 3},
        [(H, [ONE, X], [1, 2], [0.6]), (G, [ONE, Z], [0.5, 0.5], [-0.2]), (FRAME["k"], [ONE], [3])],
    ),
}


def dense(factors, mean, cov, noise_sd=0.8, y=FRAME["y"]):
    designs = [mixed.indicators(labels, columns) for labels, columns, *_ in factors]
    blocks = [
        np.kron(np.eye(len(set(labels))), mixed.covariance(*scales))
        for labels, _, *scales in factors
    ]
    means = [np.zeros(len(block)) for block in blocks]
    return mixed.gaussian(y, [DESIGN, *designs], [mean, *means], [cov, *blocks], noise_sd)


@pytest.mark.parametrize("groups", MODELS)
def test_likelihood_evidence_and_posterior_given_the_scales(groups):
    scales, factors = MODELS[groups]
    spec = bm.Regression(
        f"y ~ x + {groups}", noise_sd=0.8, prior_mean=[1, 0], prior_sd=[3, 2], **scales
    )
    evidence, mean, cov = dense(factors, [1, 0], np.diag([9, 4]))
    exact = pickle.loads(pickle.dumps(spec.posterior(FRAME)))
    assert (exact.method, exact.log_evidence) == ("closed form", pytest.approx(evidence, rel=1e-11))
    sds = np.sqrt(np.diag(cov))
    assert_allclose(exact.summary()[["mean", "sd"]].T, [mean, sds], atol=1e-9)
    assert_allclose(exact._covariance(), cov, atol=1e-9)
    draws = exact.sample(20_000, random_seed=0)["posterior"]
    flat = np.hstack([x.values[0].reshape(20_000, -1) for x in draws.values()])
    assert np.all(np.abs(np.cov(flat.T) - cov) <= 5 * np.sqrt(2 / 20_000) * np.outer(sds, sds))

    known = bm.Regression(f"y ~ x + {groups}", noise_sd=0.8, weights=[0.5, 2], **scales)
    height = dense(factors, [0.5, 2], np.zeros((2, 2)))[0]
    assert known.log_likelihood(FRAME) == pytest.approx(height, rel=1e-11)
    assert numpy_function([], [known.model(FRAME).logp()])()[0] == pytest.approx(height, rel=1e-11)


@pytest.mark.parametrize("given", [[0.3, -1.2, -1.0], [-1.0]])
def test_the_kernels_gradients(given):
    spec = bm.Regression("y ~ x + (x | h) + (z | g) + (1 | k)")
    arrays = bind(spec, FRAME).likelihood.integrated.equations.arrays
    inputs = [np.linspace(0.4, 1.3, 8), (0.5 + np.eye(3))[: 3 - len(given)], np.array(given)]
    _, *gradients = kernels.density(*inputs, *arrays, 7)
    for x, gradient in zip(inputs, gradients, strict=True):
        for entry in np.ndindex(x.shape):
            heights = []
            for step in (1e-6, -2e-6):
                x[entry] += step
                heights.append(kernels.density(*inputs, *arrays, 0)[0])
            x[entry] += 1e-6
            assert gradient[entry] == pytest.approx((heights[0] - heights[1]) / 2e-6, abs=1e-6)


@pytest.mark.parametrize("sd", [1e-4, 1e-8, 1e-12])
def test_a_tight_prior_far_from_the_data_costs_no_digits(sd):
    spec = bm.Regression(
        "y ~ x + (1 | g)", noise_sd=0.8, g_sd=0.7, prior_mean=[0, 5], prior_sd=[3, sd]
    )
    exact = spec.posterior(FRAME)
    evidence, mean, _ = dense([(G, [ONE], [0.7])], [0, 5], np.diag([9, sd**2]))
    assert exact.log_evidence == pytest.approx(evidence, rel=1e-9)
    assert_allclose(exact.summary()["mean"], mean, atol=1e-6)


@pytest.mark.parametrize(
    ("groups", "prior_sd", "finite"),
    [(2, 1, []), (3, 1, ["mean"]), (4, np.inf, ["mean"]), (5, np.inf, ["mean", "var"])],
)
def test_a_flat_prior_on_few_groups_leaves_moments_infinite(groups, prior_sd, finite):
    """The tail is sd^−groups, and a flat prior on the intercept uses up one group."""
    spec = bm.Regression("y ~ (1 | g)", noise_sd=1, g_sd=pm.HalfFlat.dist(), prior_sd=prior_sd)
    sd = spec.posterior(FRAME[groups > G])["g_sd"]
    assert [name for name in ("mean", "var") if np.isfinite(getattr(sd, name)())] == finite


def test_quadrature_matches_a_plain_grid():
    exact = bm.Regression(
        "y ~ x + (1 | g)", noise_sd=0.8, prior_sd=3, g_sd=pm.LogNormal.dist(0, 1)
    ).posterior(FRAME)
    logs = np.linspace(-5, 4, 61)
    heights, means, covs = map(
        np.array,
        zip(
            *(dense([(G, [ONE], [sd])], [0, 0], 9 * np.eye(2)) for sd in np.exp(logs)), strict=True
        ),
    )
    weights = np.exp(heights + stats.norm.logpdf(logs)) * 0.15
    assert exact.log_evidence == pytest.approx(np.log(weights.sum()), abs=1e-7)
    weights /= weights.sum()
    cov = np.cov(np.column_stack([np.exp(logs), means]).T, aweights=weights, ddof=0)
    cov[1:, 1:] += np.tensordot(weights, covs, 1)
    sds = np.sqrt(np.diag(cov))
    assert_allclose(exact.summary()["sd"], sds, rtol=1e-6)
    assert_allclose(exact.correlation(), cov / np.outer(sds, sds), atol=1e-6)
    below = weights @ stats.norm.cdf(0.3, means[:, 2:], np.sqrt(np.linalg.diagonal(covs))[:, 2:])
    assert_allclose(exact["g_effects"].cdf(0.3), below, atol=1e-7)


def test_units_and_offsets_cost_no_digits():
    spec = bm.Regression("y ~ x + (1 | g)")
    fit, far = spec.mle(FRAME), spec.mle(FRAME.assign(y=1e-6 * FRAME["y"] + 1, x=FRAME["x"] + 1e6))
    assert_allclose(
        [far.g_sd, far.noise_sd, far.weights[1]],
        1e-6 * np.array([fit.g_sd, fit.noise_sd, fit.weights[1]]),
        rtol=1e-5,
    )
    assert_allclose(
        fit.g_effects,
        dense([(G, [ONE], [fit.g_sd])], fit.weights, np.zeros((2, 2)), fit.noise_sd)[1][2:],
    )
    assert list(fit.g_effects.index) == list(range(9))
    assert not hasattr(fit.given(g_sd=1), "g_effects")


def test_a_maximum_on_the_boundary_is_least_squares():
    level = FRAME.assign(y=FRAME["y"] - FRAME.groupby("h")["y"].transform("mean"))
    fit = bm.Regression("y ~ (1 | h)").mle(level)
    assert (fit.h_sd, fit.noise_sd) == (0, pytest.approx(level["y"].std(ddof=0)))
    assert np.isnan(fit.standard_errors["h_sd"])


def test_the_work_does_not_grow_with_the_rows_and_nesting_adds_no_entries():
    def sizes(groups, copies):
        spec = bm.Regression(f"y ~ x + {groups}")
        return [
            len(x)
            for x in bind(spec, pd.concat([FRAME] * copies)).likelihood.integrated.equations.arrays
        ]

    assert sizes("(x | g)", 1) == sizes("(x | g)", 20)
    terms, _, _, entries = sizes("(1 | h / k)", 1)
    assert terms == entries == 10 * 5 + 5 * 4 + 6


def test_too_many_crossed_groups_are_refused(monkeypatch):
    monkeypatch.setattr(pattern, "_MOST_OPERATIONS", 100)
    for groups in ("(1 | g)", "(1 | g) + (1 | h)"):
        with pytest.raises(ValueError, match="too costly to integrate out"):
            bm.Regression(f"y ~ x + {groups}").mle(FRAME)


def test_lkj_is_the_determinant_to_a_power_and_sums_to_one():
    prior, points = LKJ((3, 1, 2), 2.5), stats.qmc.Sobol(4, seed=0).random(2**15) * 2 - 1
    densities = np.exp(prior.log_density(points, {}))
    sizes = np.linalg.det([mixed.covariance([1, 1, 1], x[:3]) for x in points[:99]])
    expected = np.maximum(sizes, 0) ** 1.5 * (1 - points[:99, 3] ** 2) ** 1.5
    assert_allclose(densities[:99], np.exp(prior.log_constant) * expected, atol=1e-12)
    assert 16 * densities.mean() == pytest.approx(1, abs=0.003)
    variances = [1 / 7, 1 / 7, 1 / 7, 1 / 6]  # 1 / (2 eta + n − 1)
    for draws in (
        prior.draw(20_000, RNG, {}),
        pm.draw(
            pm.distributions.shape_utils.change_dist_size(prior.distribution(), 20_000),
            random_seed=0,
            mode="FAST_COMPILE",
        ),
    ):
        assert_allclose(draws.var(axis=0), variances, rtol=0.04)
    assert_allclose(
        numpy_function([], [pm.logp(prior.distribution(), draws[:5])])()[0],
        prior.log_density(draws[:5], {}),
    )

    domain, u = correlations.Correlations((4,)), RNG.normal(size=(1, 6))
    assert_allclose(domain.unconstrain(domain.constrain(u)), u)
    slopes = (
        domain.constrain(u + 1e-6 * np.eye(6)) - domain.constrain(u - 1e-6 * np.eye(6))
    ) / 2e-6
    assert domain.log_jacobian(u) == pytest.approx(np.linalg.slogdet(slopes)[1], abs=1e-6)


@pytest.fixture(scope="module")
def fit():
    spec = bm.Regression("y ~ x + (1 | g)")
    return spec, spec.sample(FRAME, random_seed=1, quiet=True)


def test_pointwise_terms_are_given_the_effects(fit):
    draws = fit[1]["posterior"].to_dataset().isel(chain=1, draw=7)
    means = DESIGN @ draws["weights"].values + draws["g_effects"].values[G]
    expected = stats.norm.logpdf(FRAME["y"], means, draws["noise_sd"].item())
    assert_allclose(fit[1]["log_likelihood"]["y"][1, 7], expected)
    assert not fit[1]["sample_stats"]["diverging"].any()


def test_a_new_group_gets_one_draw_from_the_population(fit):
    spec, idata = fit
    new = pd.DataFrame({"x": 0.0, "g": ["3", "new", "new", "other"]}, list("abcd"))
    draws = idata["posterior"].to_dataset()
    for tree in (
        idata,
        idata.map_over_datasets(lambda x: x.drop_vars("g_effects", errors="ignore")),
    ):
        predicted = spec.sample_predictive(tree, x=new, random_seed=0)["predictions"]
        effects = predicted["y_mean"] - draws["weights"].sel(term="intercept")
        assert effects.sel(obs="a").mean() == pytest.approx(
            draws["g_effects"].sel(g=3).mean().item(), abs=0.04
        )
        _, b, c, d = (effects / draws["g_sd"]).values.reshape(-1, 4).T
        assert_allclose(b, c)
        assert_allclose(np.cov(b, d), np.eye(2), atol=0.1)
        assert (
            stats.kstest(
                ((predicted["y"] - predicted["y_mean"]) / draws["noise_sd"]).values.ravel(), "norm"
            ).pvalue
            > 1e-3
        )
    typical = spec.sample_predictive(idata, x=new[["x"]], effects=False)["predictions"]
    assert_allclose(typical["y_mean"].sel(obs="a"), draws["weights"].sel(term="intercept"))
    with pytest.raises(ValueError, match="label '03', where the fitted rows had '3'"):
        spec.sample_predictive(idata, x=new.assign(g="03"))
    with pytest.raises(ValueError, match=r"g_effects, of shape \(9,\); got \(2,\)"):
        spec.sample_predictive(idata.isel(g=[0, 1], missing_dims="ignore"))


def test_the_plots_show_the_fit(fit):
    spec, idata = fit
    draws = idata["posterior"].to_dataset()
    x, y = bm.plots.effect(spec, idata, "x").lines[0].get_data()
    assert y[-1] == pytest.approx(np.median(draws["weights"].values @ [1, x[-1]]))
    own, pooled = (line.get_ydata() for line in bm.plots.shrinkage(spec, idata).lines[1:])
    order = np.argsort(np.bincount(G), kind="stable")
    errors = FRAME["y"] - DESIGN @ draws["weights"].mean(("chain", "draw")).values
    assert_allclose(own, errors.groupby(G).mean()[order])
    assert_allclose(pooled, draws["g_effects"].median(("chain", "draw"))[order])
    for call, message in [
        (lambda: bm.plots.effect(spec, idata, "g"), r"among \['x'\]; got 'g'"),
        (lambda: bm.plots.effect(bm.Coin(), idata, "x"), "must be a Regression"),
        (lambda: bm.plots.shrinkage(spec, idata, "h"), "factor must be one of"),
        (lambda: bm.plots.shrinkage(spec, idata, term="x"), "term must be one of"),
        (lambda: bm.plots.shrinkage(bm.Regression("y ~ x"), idata), "a model with groups"),
        (
            lambda: bm.plots.regression(bm.Regression("y ~ x", noise_sd=1).posterior(FRAME)),
            "plots.effect",
        ),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()


def test_a_cluster_drawn_twice_is_fitted_as_two_groups():
    spec = bm.Regression("y ~ x + (1 | g)")
    chosen, forced = (
        bm.bootstrap.nonparametric(
            lambda rows: spec.mle(rows).g_sd,
            FRAME,
            groups=FRAME["g"],
            draws=3,
            random_seed=0,
            **options,
        ).replicates
        for options in ({}, {"relabel": True})
    )
    assert_allclose(chosen, forced)


def test_the_parametric_bootstrap_redraws_the_groups():
    spec = bm.Regression("exp(y) ~ x + (1 | g)", noise_sd=1, g_sd=2)
    result = bm.bootstrap.parametric(spec, FRAME, draws=60, random_seed=0)
    ratios = result["weights"].standard_error / spec.mle(FRAME).standard_errors["weights"]
    assert_allclose(ratios, 1, atol=4 / np.sqrt(120))


@pytest.mark.parametrize(
    ("formula", "options", "frame", "message"),
    [
        ("y ~ (1 | g)", {}, FRAME.assign(g=1), "two or more groups"),
        ("y ~ (1 | g)", {}, FRAME.assign(y=G**2.0), "almost no error"),
        ("y ~ (1 | g)", {"noise_sd": 1e-9, "g_sd": 1, "prior_sd": np.inf}, FRAME, "rounding"),
        ("y ~ (1 | k)", {"k_sd": pm.HalfFlat.dist(), "prior_sd": np.inf}, FRAME, "1 more group"),
        (
            "y ~ 0 + C(h) + (1 | h)",
            {"h_sd": pm.HalfFlat.dist(), "prior_sd": np.inf},
            FRAME,
            "2 more group",
        ),
        ("y ~ (x | g)", {"g_sd": pd.Series([1, 2], ["x", "intercept"])}, FRAME, "order"),
        ("y ~ x + I(2 * x) + (1 | g)", {"prior_sd": np.inf}, FRAME, "collinear"),
        ("y ~ (x | g)", {}, FRAME, "quadrature handles up to 3"),
        ("y ~ (x | g)", {"g_sd": [1, 2, 3]}, FRAME, "g_sd must be 2 entries"),
        ("y ~ (x + z | g)", {"g_corr": -0.9}, FRAME, "form a positive semi-definite matrix"),
        ("y ~ (x + z | g)", {"g_corr": pm.Uniform.dist(-1, 1)}, FRAME, "must be pm.LKJCorr"),
        ("y ~ (x + z | g)", {"g_corr": pm.LKJCorr.dist(2, 1)}, FRAME, "must have n=3"),
    ],
)
def test_refusals(formula, options, frame, message):
    with pytest.raises(ValueError, match=message):
        bm.Regression(formula, **options).posterior(frame)


def test_warnings():
    with pytest.warns(UserWarning, match="each group of g has one row"):
        bm.Regression("y ~ (1 | g)").model(FRAME.assign(g=range(N)))
    with pytest.warns(UserWarning, match=r"Write center\(x\)"):
        bm.Regression("y ~ (x | g)").priors(FRAME.assign(x=X + 2000))


@pytest.mark.long
def test_correlated_and_crossed_effects_under_a_learned_prior():
    hyper = {"prior_sd": pm.LogNormal.dist(0, 0.5), "prior_mean": pm.Normal.dist(0, 1)}
    spec = bm.Regression("y ~ x + (x | g) + (1 | h)", g_corr=pm.LKJCorr.dist(2, 3), **hyper)
    idata = spec.sample(FRAME, random_seed=1, quiet=True)
    report = bm.verify(idata, spec.reference(FRAME, random_seed=1, tolerance=0.01))
    assert report.passed, report


@pytest.mark.long
def test_pymc_samples_the_model_and_its_fit_predicts():
    spec = bm.Regression("y ~ x + (1 | g)")
    with pm.Model():
        spec.model(FRAME, name="a")
        idata = pm.sample(random_seed=1, quiet=True, chains=4)
    exact = spec.posterior(FRAME)
    assert bm.verify(idata, exact, name="a").passed
    means = spec.sample_predictive(idata, name="a")["predictions"]["a::y_mean"].mean(
        ("chain", "draw")
    )
    assert_allclose(
        means, DESIGN @ exact["weights"].mean() + exact["g_effects"].mean()[G], atol=0.04
    )
