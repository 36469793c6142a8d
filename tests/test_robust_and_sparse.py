import pickle

import arviz as az
import numpy as np
import pymc as pm
import pytest
from matplotlib.figure import Figure
from scipy import integrate, optimize, special, stats

import bayesmodels as bm
from bayesmodels._backend.graphs import numpy_function
from bayesmodels.exact.regression.student import StudentMixture


def spoiled(seed=1, n=30):
    """y = 1 + 2x with little noise, but for three wild rows."""
    rng = np.random.default_rng(seed)
    x = np.linspace(-2, 2, n)
    y = 1 + 2 * x + rng.normal(0, 0.3, n)
    y[-3:] -= 12
    return x, y


def sparse(seed=1, n=50, slopes=20):
    rng = np.random.default_rng(seed)
    x, truth = rng.normal(size=(n, slopes)), np.zeros(slopes)
    truth[:3] = 3, -2, 1.5
    return x, 5 + x @ truth + rng.normal(size=n), truth


@pytest.fixture(scope="module")
def robust():
    x, y = spoiled()
    spec = bm.LinearRegression(noise_df=3)
    return spec, x, y, spec.sample(y, x=x, random_seed=1, quiet=True), spec.posterior(y, x=x)


def test_student_noise_shrugs_off_outliers(robust):
    spec, x, y, idata, exact = robust
    assert bm.verify(idata, exact).passed
    assert not bm.verify(idata, spec.given(noise_df=6).given(noise_sd=1).posterior(y, x=x)).passed
    assert abs(exact["weights"].mean()[1] - 2) < 0.15
    assert abs(bm.LinearRegression().posterior(y, x=x)["weights"].mean()[1] - 2) > 1


def test_pointwise_terms_and_predictions_are_students(robust):
    spec, x, y, idata, exact = robust
    weights, scale = (idata["posterior"][name].values for name in ("weights", "noise_sd"))
    noise = stats.t(3, weights @ [np.ones(30), x], scale[..., None])
    np.testing.assert_allclose(idata["log_likelihood"]["y"], noise.logpdf(y))
    replicated = spec.sample_predictive(idata, random_seed=1)["predictions"]["y"]
    for drawn in (idata["posterior_predictive"]["y"], replicated):
        assert stats.kstest(noise.cdf(drawn).ravel(), "uniform").pvalue > 1e-3
    predictive, q = exact.predictive([4.0]), np.array([[0.05], [0.5], [0.95]])
    ahead = spec.sample_predictive(idata, x=[4.0], random_seed=1)["predictions"]["y"].values.ravel()
    np.testing.assert_allclose(np.mean(ahead < predictive.ppf(q), axis=1), q[:, 0], atol=0.03)


def test_simulated_noise_has_heavy_tails():
    y = bm.LinearRegression(2, weights=[1], noise_df=3).simulate(5000, random_seed=1)["y"]
    assert stats.kstest(y, stats.t(3, 1, 2).cdf).pvalue > 1e-3
    assert stats.kstest(y, stats.norm(1, 2).cdf).pvalue < 1e-3


def test_evidence_update_and_predictive_match_plain_integration():
    y = np.array([0.3, np.nan, -0.4, 0.1, 9])
    spec = bm.LinearRegression(0.5, prior_sd=2, noise_df=3)

    def evidence(y, power=0):
        def joint(w):
            return w**power * stats.norm.pdf(w, 0, 2) * np.nanprod(stats.t.pdf(y, 3, w, 0.5))

        return integrate.quad(joint, -15, 15, points=[0, 9], epsabs=0)[0]

    exact = pickle.loads(pickle.dumps(spec.posterior(y[:3]))).update(y[3:])
    assert exact.log_evidence == pytest.approx(np.log(evidence(y)), abs=1e-7)
    assert exact["weights"].mean() == pytest.approx([evidence(y, 1) / evidence(y)], abs=1e-7)
    predictive = exact.predictive()
    assert predictive.pdf(1) == pytest.approx([evidence(np.append(y, 1)) / evidence(y)], rel=1e-6)
    assert predictive.var() == pytest.approx(exact["weights"].var() + 0.75, rel=1e-6)
    cauchy = spec.given(noise_df=1).posterior(y).predictive()
    assert np.isnan(cauchy.mean()).all()
    assert np.isinf(cauchy.var()).all()


def test_the_predictive_sums_few_terms_and_equals_the_sum_over_every_node(robust):
    *_, exact = robust
    predictive = exact.predictive([-3, 0, 0.7])
    q = np.array([[1e-6], [0.02], [0.5], [0.9]])
    z = (predictive.ppf(q)[..., None] - predictive._centers) / predictive._scales
    every = stats.t.cdf(z, 3) @ predictive._weights
    assert np.abs(every - q).max() < exact.error / 10
    np.testing.assert_allclose(every[0], q[0, 0], rtol=1e-3)
    assert np.abs(stats.t.cdf(z, 4) @ predictive._weights - q).max() > exact.error  # control
    assert predictive._condensed[0].shape[1] < len(predictive._weights) / 10
    np.testing.assert_array_equal(predictive.ppf([0, 1, 2]), [-np.inf, np.inf, np.nan])

    older = exact.predictive([-3, 0, 0.7])
    del older._error
    assert np.abs(pickle.loads(pickle.dumps(older)).cdf(predictive.ppf(q)) - q).max() < exact.error


def test_centers_that_span_many_scales_are_condensed_in_parts():
    centers, ones = np.random.default_rng(1).uniform(-8, 8, (1000, 2)), np.ones(1000)
    mixture, x = StudentMixture(ones / 1000, ones, centers, ones, 1), np.arange(-9, 9)[:, None]
    every = stats.cauchy.cdf(x[:, None], centers).mean(axis=1)
    np.testing.assert_allclose(mixture.cdf(x), every, rtol=0, atol=1e-9)
    assert np.abs(mixture.cdf(x) - every[:, ::-1]).max() > 1e-4  # control: the other entry's
    assert 64 < mixture._condensed[0].shape[1] < 500


def test_quantiles_hold_when_the_degrees_of_freedom_can_be_near_zero():
    spec = bm.LinearRegression(2, weights=[1], noise_df=pm.Exponential.dist(0.1))
    low, high = spec.posterior([0.0]).predictive().interval(0.9)

    def evidence(y):
        def joint(df):
            return np.exp(-df / 10) * stats.t.pdf(-0.5, df) * special.stdtr(df, (y - 1) / 2)

        return integrate.quad(joint, 0, 300, points=[1, 10])[0]

    shares = np.array([evidence(low[0]), evidence(high[0])]) / evidence(np.inf)
    np.testing.assert_allclose(shares, [0.05, 0.95], atol=1e-7)


def test_the_predictive_lacks_the_moments_that_its_parameters_lack():
    def predictive(noise_sd, weights):
        spec = bm.LinearRegression(noise_sd, intercept=False, weights=weights, noise_df=4)
        return spec.posterior([np.nan], x=[1]).predictive([0, 1])

    wild = predictive(1, pm.Cauchy.dist(0, 1))
    np.testing.assert_allclose([wild.mean(), wild.var()], [[0, np.nan], [2, np.inf]])
    assert np.isnan(predictive(pm.HalfCauchy.dist(1), [1]).mean()).all()


@pytest.mark.parametrize("verb", ["pdf", "cdf", "ppf"])
def test_a_predictive_that_the_grid_cannot_resolve_is_refused(verb):
    exact = bm.LinearRegression(1, 0, 5, intercept=False, noise_df=4).posterior([1, 2], x=[1, 2])
    assert np.isfinite(getattr(exact.predictive([5]), verb)(0.5)).all()
    far = exact.predictive([5, 500])
    assert far.var()[1] == pytest.approx(500**2 * exact["weights"].var()[0] + 2, rel=1e-6)
    with pytest.raises(ValueError, match=r"too coarse.*row 1"):
        getattr(far, verb)(0.5)


@pytest.mark.parametrize(("df", "middle"), [(3, "mean"), (1, "median")])
def test_a_robust_fit_is_drawn(df, middle):
    x, y = spoiled()
    exact = bm.LinearRegression(0.3, noise_df=df).posterior(y, x=x)
    ax = bm.plots.regression(exact, y, x=x, ax=Figure().subplots())
    (line,) = (line for line in ax.lines if line.get_label() == middle)
    grid, fit = line.get_data()
    assert np.abs(fit - (1 + 2 * grid)).max() < 0.5
    assert np.abs(fit - np.polyval(np.polyfit(x, y, 1), grid)).max() > 2  # control
    with pytest.raises(TypeError, match="Gaussian noise"):
        bm.plots.joint(exact)


def test_unknown_degrees_of_freedom_follow_the_tails():
    spec = bm.LinearRegression(noise_df=pm.Uniform.dist(1, 30))
    assert list(spec.parameters) == ["noise_sd", "noise_df", "weights"]
    y = np.random.default_rng(1).standard_t(3, 300)
    df, center, scale = stats.t.fit(y)
    fit = spec.mle(y)
    assert (fit.noise_df, *fit.weights, fit.noise_sd) == pytest.approx(
        (df, center, scale), abs=1e-3
    )
    assert fit.log_likelihood(y) == pytest.approx(stats.t.logpdf(y, df, center, scale).sum())
    (density,) = numpy_function([], [fit.model(y).logp()])()
    assert density == pytest.approx(fit.log_likelihood(y))

    known = spec.given(weights=[0], noise_sd=1)
    assert known.posterior(y)["noise_df"].ppf(0.99) < 6
    flat = np.linspace(-1.7, 1.7, 300)
    assert known.posterior(flat)["noise_df"].ppf(0.01) > 6
    light = spec.mle(flat)
    assert light.parameters["noise_df"] == np.inf
    assert light.noise_sd == pytest.approx(flat.std())


@pytest.mark.parametrize("verb", ["mle", "map"])
def test_estimates_maximise_the_student_density_on_badly_scaled_columns(verb):
    x, y = spoiled()
    spec = bm.LinearRegression(pm.HalfNormal.dist(1), prior_sd=[1e3, 1e-3], noise_df=4)
    fit = getattr(spec, verb)(y, x=1e3 * x + 1e5)

    def depth(v):
        prior = v[2] ** 2 / 2 + v[1] ** 2 / 2 + ((v[0] - 100 * v[1]) / 1e3) ** 2 / 2
        return -stats.t.logpdf(y, 4, v[0] + v[1] * x, v[2]).sum() + prior * (verb == "map")

    best = optimize.minimize(depth, [1, 2, 0.3], method="Nelder-Mead", options={"xatol": 1e-8}).x
    ours = fit.weights @ [1, 1e5], fit.weights[1] * 1e3, fit.noise_sd
    assert ours == pytest.approx(best, abs=1e-5)


@pytest.mark.long
def test_the_horseshoe_samples_cleanly_and_finds_the_few_slopes():
    x, y, truth = sparse(n=40, slopes=30)
    idata = bm.LinearRegression(horseshoe=3).sample(y, x=x, random_seed=1, quiet=True)
    summary = az.summary(idata, round_to="none")
    assert not idata["sample_stats"]["diverging"].any()
    assert summary["r_hat"].max() < 1.01
    assert summary["ess_bulk"].min() > 400
    ours = idata["posterior"]["weights"].mean(("chain", "draw")).values[1:]
    dense = bm.LinearRegression().posterior(y, x=x)["weights"].mean()[1:]
    assert np.linalg.norm(ours - truth) < np.linalg.norm(dense - truth)
    assert np.median(np.abs(ours[3:])) < np.median(np.abs(dense[3:])) / 3
    assert (np.abs(ours[:3]) > 0.7 * np.abs(truth[:3])).all()


def test_the_horseshoes_density_is_the_published_one_and_its_coordinates_are_standard():
    x, y, _ = sparse(n=12, slopes=4)
    x *= [1, 10, 0.1, 1]
    local = np.array([30, 2, 0.1, 1])
    spec = bm.LinearRegression(0.7, prior_sd=2, horseshoe=1).given(
        global_scale=0.2, local_scale=local
    )
    spike = 0.7 * 0.2 * local / x.std(axis=0)
    sds = np.append(2, np.sqrt(4 * spike**2 / (4 + spike**2)))
    exact = spec.posterior(y, x=x)
    same = bm.LinearRegression(0.7, prior_sd=sds).posterior(y, x=x)
    np.testing.assert_allclose(exact.summary(), same.summary())

    model = spec.model(y, x=x)
    rv, value = model["weights"], model.value_vars[0]
    (weights,) = model.replace_rvs_by_values([rv])
    back = model.rvs_to_transforms[rv].forward(weights, *rv.owner.inputs)
    u = np.random.default_rng(1).normal(size=5)
    density, again = numpy_function([value], [model.logp(), back])(u)
    assert density == pytest.approx(same.log_evidence + stats.norm.logpdf(u).sum())
    np.testing.assert_allclose(again, u)


def test_quadrature_over_a_horseshoes_scale_matches_a_plain_grid():
    x, y, _ = sparse(n=12, slopes=4)
    spec = bm.LinearRegression(1, prior_sd=5, horseshoe=1).given(local_scale=1)
    scales = np.exp(np.linspace(-12, 14, 600))
    design, logs = np.column_stack([np.ones(12), x]), []
    for scale in scales:
        variances = np.append(25, 1 / (x.var(axis=0) / scale**2 + 1 / 25))
        logs.append(
            stats.multivariate_normal(cov=design * variances @ design.T + np.eye(12)).logpdf(y)
        )
    logs += stats.halfcauchy(scale=1 / 3 / 12**0.5).logpdf(scales) + np.log(scales * 26 / 599)
    assert spec.posterior(y, x=x).log_evidence == pytest.approx(special.logsumexp(logs), abs=1e-4)


def test_prior_draws_are_the_horseshoes_by_every_route():
    x, y, _ = sparse(n=12, slopes=4)
    spec, rng = bm.LinearRegression(1, prior_sd=2, horseshoe=1), np.random.default_rng(1)
    spike = np.abs(rng.standard_cauchy((2, 20_000))).prod(axis=0) / 3 / 12**0.5 / x[:, 0].std()
    expected = rng.normal(0, 1 / np.hypot(1 / spike, 1 / 2))
    simulated = [spec.simulate(x=x, random_seed=rng)["weights"].values[1] for _ in range(200)]
    drawn = [
        pm.draw(rv, 500, random_seed=1, mode="FAST_COMPILE")[:, 1]
        for rv in (spec.model(y, x=x)["weights"], spec.priors(y, x=x)["weights"])
    ]
    for draws in (simulated, *drawn):
        assert stats.ks_2samp(np.abs(draws), np.abs(expected)).pvalue > 1e-3
        assert stats.ks_2samp(np.abs(draws), np.abs(expected) * 3).pvalue < 1e-3


def test_mle_ignores_the_horseshoe_as_it_does_any_prior():
    x, y, _ = sparse()
    for df in (np.inf, 4):
        fit, plain = (bm.LinearRegression(noise_df=df, horseshoe=h).mle(y, x=x) for h in (3, None))
        assert fit.log_likelihood(y, x=x) == plain.log_likelihood(y, x=x)


X, Y, _ = sparse(slopes=4)
LINE = np.arange(20.0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bm.LinearRegression(noise_df=0), "positive"),
        (lambda: bm.LinearRegression(noise_df=None), "np.inf"),
        (lambda: bm.LinearRegression(noise_df=pm.Normal.dist()), "positive"),
        (lambda: bm.LinearRegression(noise_df=4).posterior(Y, x=X), "up to 3"),
        (lambda: bm.LinearRegression(noise_df=4).mle(LINE, x=LINE), "no error at all"),
        (lambda: bm.LinearRegression(noise_df=1).mle(LINE + (LINE > 17), x=LINE), "no error"),
        (lambda: bm.LinearRegression(horseshoe=True), "how many slopes"),
        (lambda: bm.LinearRegression(horseshoe=0), "above 0"),
        (lambda: bm.LinearRegression(horseshoe=1, weights=[1, 2]), "got both"),
        (lambda: bm.LinearRegression(horseshoe=1, prior_sd=np.inf), "slab"),
        (lambda: bm.LinearRegression(horseshoe=1, prior_sd=pm.HalfNormal.dist()), "slab"),
        (lambda: bm.LinearRegression(horseshoe=4).model(Y, x=X), "number of slopes, 4"),
        (lambda: bm.LinearRegression(horseshoe=1).map(Y, x=X), "without bound"),
        (lambda: bm.LinearRegression(horseshoe=1).posterior(Y, x=X), "up to 3"),
        (lambda: bm.LinearRegression(horseshoe=1).given(local_scale=[1, 2]).model(Y, x=X), "entry"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
