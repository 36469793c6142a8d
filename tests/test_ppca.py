import subprocess
import sys
import tracemalloc

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import bayesmodels as bm
from bayesmodels._backend.graphs import batched_function, numpy_function
from bayesmodels._core.spec import aligned
from bayesmodels.exact.ppca import low_rank
from tests.oracles import dense_ppca

NAMES = ("loadings", "mu", "noise_sd")


def problem(seed, rows=40, columns=5, k=2, gaps=0.2, noise_sd=0.5):
    rng = np.random.default_rng(seed)
    loadings = rng.normal(size=(columns, k)) * np.arange(k, 0, -1)
    mu = rng.normal(size=columns)
    y = rng.normal(mu + rng.normal(size=(rows, k)) @ loadings.T, noise_sd)
    y[rng.random(y.shape) < gaps] = np.nan
    return y, (loadings, mu, noise_sd)


def at(spec):
    return [spec.parameters[name] for name in NAMES]


@given(
    st.integers(0, 999), st.integers(1, 6), st.integers(1, 6), st.integers(1, 3),
    st.sampled_from([0, 0.3, 0.8]), st.sampled_from([0.02, 1, 30]),
)  # fmt: skip
def test_exact_verbs_match_the_dense_gaussian(seed, rows, columns, k, gaps, noise_sd):
    y, truth = problem(seed, rows, columns, k, gaps, noise_sd)
    spec = bm.PPCA(k, *truth)
    expected = dense_ppca.row_densities(y, *truth).sum()
    assert spec.log_likelihood(y) == pytest.approx(expected, rel=1e-8)
    states, filled = spec.smooth(y), spec.impute(y)
    for n, row in enumerate(y):
        mean, cov = dense_ppca.conditional(row, *truth)
        np.testing.assert_allclose(states["state_mean"][n], mean[:k], atol=1e-8)
        np.testing.assert_allclose(states["state_cov"][n], cov[:k, :k], atol=1e-8)
        np.testing.assert_allclose(filled["y_mean"][n], mean[k:], atol=1e-8)
        np.testing.assert_allclose(filled["y_sd"][n] ** 2, np.diag(cov)[k:], atol=1e-8)


@pytest.mark.parametrize("gaps", [0, 0.3])
def test_gradients_match_differences_of_the_dense_density(gaps):
    y, (loadings, mu, noise_sd) = problem(1, rows=5, columns=4, gaps=gaps)
    inputs = [y, loadings, mu, np.array([noise_sd])]
    for array, slope in zip(inputs, low_rank.density(*inputs, 0b1111)[1:], strict=True):
        for index in np.ndindex(array.shape):
            heights = []
            for step in (1e-6, -2e-6, 1e-6):
                array[index] += step
                heights.append(dense_ppca.row_densities(*inputs).sum())
            assert slope[index] == pytest.approx((heights[0] - heights[1]) / 2e-6, abs=1e-6)


def test_it_is_a_state_space_model_that_forgets():
    y, (loadings, mu, noise_sd) = problem(2)
    ppca = bm.PPCA(2, loadings, mu, noise_sd)

    def remembering(memory):
        return bm.LinearGaussianSSM(
            memory * np.eye(2), loadings, np.eye(2), noise_sd**2 * np.eye(5),
            initial_cov=np.eye(2), observation_offset=mu,
        )  # fmt: skip

    assert ppca.log_likelihood(y) == pytest.approx(remembering(0).log_likelihood(y), rel=1e-12)
    assert ppca.log_likelihood(y) != pytest.approx(remembering(0.01).log_likelihood(y), rel=1e-6)
    for verb, options in (("filter", {}), ("smooth", {}), ("forecast", {"steps": 2})):
        ours, theirs = (getattr(spec, verb)(y, **options) for spec in (ppca, remembering(0)))
        assert set(ours) | {"y_mean", "y_sd"} == set(theirs)
        for name in ours:
            assert ours[name].dims == theirs[name].dims
            np.testing.assert_allclose(ours[name], theirs[name], atol=1e-10)


@pytest.mark.parametrize("method", ["closed form", "em", "gradient"])
def test_wine(case, method):
    wine = case("ppca_wine")
    y, reference = (wine.data - wine.data.mean()) / wine.data.std(ddof=0), wine.reference
    fit = bm.PPCA(2).mle(y, method=method)
    assert (fit.convergence.method, fit.convergence.converged) == (method, True)
    np.testing.assert_allclose(fit.loadings, reference["W"], atol=1e-9 if " " in method else 1e-5)
    for k, expected in {2: reference, **reference["other_component_counts"]}.items():
        fit = bm.PPCA(int(k)).mle(y, method=method)
        assert fit.log_likelihood(y) == pytest.approx(expected["loglik"], rel=1e-9)
        assert fit.noise_sd**2 == pytest.approx(expected["noise_variance"], rel=1e-7)


def test_closed_form_is_scikit_learns_but_for_the_divisor():
    from sklearn.decomposition import PCA

    y, _ = problem(3, gaps=0)
    fit = bm.PPCA(2).mle(y)
    cov = fit.loadings @ fit.loadings.T + fit.noise_sd**2 * np.eye(5)
    np.testing.assert_allclose(cov * 40 / 39, PCA(2).fit(y).get_covariance(), rtol=1e-10)


@pytest.mark.parametrize("known", [(), *((name,) for name in NAMES), ("loadings", "mu")])
@pytest.mark.parametrize("noise_sd", [0.5, 1e-3])
def test_em_climbs_to_the_maximum_with_gaps(known, noise_sd):
    y, truth = problem(4, columns=7, noise_sd=noise_sd)
    spec = bm.PPCA(2, **{k: v for k, v in zip(NAMES, truth, strict=True) if k in known})
    fit = spec.mle(y)
    trace = fit.convergence.trace
    assert (fit.convergence.method, fit.convergence.converged) == ("em", True)
    assert np.diff(trace).min() > -1e-9
    assert trace[0] < trace[-1] == pytest.approx(dense_ppca.row_densities(y, *at(fit)).sum())
    for name, slope in low_rank.gradient(y, low_rank.Point(*at(fit)))[1]._asdict().items():
        assert (np.abs(slope).max() * noise_sd < 1e-3) == (name not in known)


def test_an_unfinished_fit_says_so():
    with pytest.warns(RuntimeWarning, match="not converged"):
        assert not bm.PPCA(2).mle(problem(4)[0], max_iterations=1).convergence.converged


@pytest.mark.parametrize("family", ["Normal", "Logistic"])
def test_map_is_the_mode_of_the_dense_posterior(family):
    y, _ = problem(5, rows=10, columns=3, k=1, gaps=0.1)
    priors = pm.Normal.dist(0, 0.5), getattr(pm, family).dist(0, 1), pm.HalfNormal.dist(1)
    fit = bm.PPCA(1, *priors).map(y)
    mu_prior = stats.norm if family == "Normal" else stats.logistic

    def depth(v):
        prior = (
            stats.norm(0, 0.5).logpdf(v[:3]).sum() + mu_prior.logpdf(v[3:6]).sum() - v[6] ** 2 / 2
        )
        return -dense_ppca.row_densities(y, v[:3, None], v[3:6], v[6]).sum() - prior

    ours = np.concatenate([np.ravel(value) for value in at(fit)])
    np.testing.assert_allclose(optimize.approx_fprime(ours, depth), 0, atol=1e-3)
    assert np.abs(fit.loadings - bm.PPCA(1).mle(y).loadings).max() > 0.01


def test_units_change_nothing_else():
    y, _ = problem(6)
    fit, other = bm.PPCA(2).map(y), bm.PPCA(2).map(1e6 * y + 1e8)
    np.testing.assert_allclose(other.loadings / 1e6, fit.loadings, atol=1e-5)
    np.testing.assert_allclose((other.mu - 1e8) / 1e6, fit.mu, atol=1e-5)


def test_no_matrix_of_columns_by_columns_is_formed():
    y, _ = problem(7, rows=12, columns=3000, gaps=0.01)
    bm.PPCA(2).mle(problem(7)[0])  # so that compiling is not counted
    tracemalloc.start()
    fit = bm.PPCA(2).mle(y)
    fit.impute(y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 3000**2 / 10


def test_exact_verbs_do_not_load_pymc():
    code = (
        "import sys, bayesmodels as bm; s = bm.PPCA(1, [1, 2], 0, 1); y = s.simulate(9)['y']; "
        "s.smooth(y); s.impute(y); bm.PPCA(1).mle(y); assert 'pymc' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_samplers_density_and_the_prior_draws_are_one_distribution():
    """Importance sampling of the unconstrained density, Jacobian included."""
    y = np.array([[1.0, 2, 0], [-2, 1, 1], [0, -3, -2]])
    model = bm.PPCA(2, pm.Normal.dist(0, [[1], [2], [1]]), 0, 1).model(y)
    rv = model["loadings"]
    value = model.rvs_to_values[rv]
    outputs = [model.logp(vars=[rv]), *model.replace_rvs_by_values([rv])]
    proposal = stats.multivariate_t([1, 0, 0, 0, 0], np.diag([2, 3, 2, 4, 4]), df=6, seed=1)
    u = proposal.rvs(20_000)
    log_density, loadings = batched_function([value], outputs)(u)
    weights = np.exp(log_density - proposal.logpdf(u))
    assert abs(weights.mean() - 1) < 4 * stats.sem(weights) < 0.1

    drawn = pm.draw(
        pm.distributions.shape_utils.change_dist_size(rv, 20_000),
        mode="FAST_COMPILE",
        random_seed=1,
    )
    for power in (1, 2):
        weighted = weights[:, None, None] * loadings**power
        error = np.hypot(stats.sem(weighted), stats.sem(drawn**power))
        assert (np.abs(weighted.mean(0) - (drawn**power).mean(0)) < 4 * error).all()
    np.testing.assert_allclose((drawn**2).sum(-1).mean(0), [2, 8, 2], rtol=0.05)
    gram = drawn.mT @ drawn
    np.testing.assert_allclose(gram[:, 0, 1], 0, atol=1e-10)
    assert (gram[:, 0, 0] > gram[:, 1, 1]).all()

    given_ = pt.tensor(shape=(3, 2))
    forward = numpy_function(
        [given_], [model.rvs_to_transforms[rv].forward(given_, *rv.owner.inputs)]
    )
    np.testing.assert_allclose(forward(loadings[0])[0], u[0], atol=1e-8)


def test_simulate_labels_the_loadings_as_a_fit_would():
    spec = bm.PPCA(2, pm.Normal.dist(0, 1, shape=(6, 2)), 0, 0.01)
    for seed in range(8):
        made = spec.simulate(2000, random_seed=seed)
        assert (made["y"] - made["state"] @ made["loadings"]).std() == pytest.approx(0.01, rel=0.1)
        assert (np.sum(spec.mle(made["y"]).loadings * made["loadings"].values, axis=0) > 0).all()


def test_a_prior_that_tells_rotations_apart_is_left_alone():
    y, _ = problem(8)
    model = bm.PPCA(2, pm.Normal.dist(0, [1, 2])).model(y)
    assert model.rvs_to_transforms[model["loadings"]] is None
    model = bm.PPCA(2, pm.Normal.dist(0, 2)).model(y)
    assert model.rvs_to_transforms[model["loadings"]] is not None


def test_quadrature_matches_a_plain_grid():
    y, _ = problem(9, rows=60, columns=2, k=1, gaps=0)
    y -= y.mean(axis=0)
    exact = bm.PPCA(1, pm.Normal.dist(0, 2), 0, 0.5).posterior(y)
    grid = np.stack(np.meshgrid(*2 * [np.linspace(-4, 4, 320)]), -1).reshape(-1, 2)
    cov = grid[:, :, None] * grid[:, None, :] + 0.25 * np.eye(2)
    squares = np.einsum("gij,ji->g", np.linalg.inv(cov), y.T @ y)
    mass = np.exp(-0.5 * squares - 30 * np.linalg.slogdet(2 * np.pi * cov)[1])
    mass *= stats.norm(0, 2).pdf(grid).prod(axis=1)
    assert exact.log_evidence == pytest.approx(np.log(mass.sum() * (8 / 319) ** 2), abs=1e-4)
    half = grid @ exact["loadings"].mean()[:, 0] > 0
    expected = np.average(grid[half], axis=0, weights=mass[half])
    np.testing.assert_allclose(exact["loadings"].mean()[:, 0], expected, atol=1e-4)


def test_alignment_turns_signs():
    fit = bm.PPCA(2).mle(problem(10)[0])
    turned = fit.given(loadings=fit.loadings * [1, -1])
    np.testing.assert_array_equal(aligned(turned, fit).loadings, fit.loadings)


@pytest.fixture(scope="module")
def fitted():
    y, truth = problem(11, rows=80, gaps=0.1)
    dates = pd.Timestamp("2020", tz="Europe/Oslo") + pd.to_timedelta(np.arange(80)[::-1] ** 2, "D")
    table = pd.DataFrame(y, dates, list("abcde"))
    return table, truth, bm.PPCA(2).sample(table, draws=500, random_seed=1, quiet=True)


@pytest.mark.long
def test_chains_agree_on_loadings_near_the_maximum(fitted):
    y, _, idata = fitted
    summary = az.summary(idata, round_to="none")
    assert summary["r_hat"].max() < 1.01
    assert summary["ess_bulk"].min() > 400
    assert not idata["sample_stats"]["diverging"].any()
    draws, best = idata["posterior"]["loadings"], bm.PPCA(2).mle(y).loadings
    assert (abs(draws.mean(("chain", "draw")) - best) < draws.std(("chain", "draw"))).all()


@pytest.mark.long
def test_pointwise_terms_add_up_to_each_rows_density(fitted):
    y, _, idata = fitted
    terms = idata["log_likelihood"]["y"].values[0, 0]
    values = [idata["posterior"][name].values[0, 0] for name in NAMES]
    by_row = np.bincount(np.nonzero(y.notna().values)[0], terms)
    np.testing.assert_allclose(by_row, dense_ppca.row_densities(y.values, *values))


def test_draws_of_scores_and_gaps_follow_their_exact_conditionals():
    y, truth = problem(12, rows=3, gaps=0.5)
    known = bm.PPCA(2, *truth[:2])
    idata = xr.DataTree.from_dict({
        "posterior": xr.Dataset({"noise_sd": (("chain", "draw"), np.full((1, 4000), truth[2]))}),
        "observed_data": xr.Dataset({"y": (("time", "series"), y)}),
    })  # fmt: skip
    states = known.sample_states(idata, random_seed=1)["posterior"]["state"].values[0]
    filled = known.sample_imputed(idata, random_seed=1)["predictions"]["y"].values[0]
    for n, row in enumerate(y):
        mean, cov = dense_ppca.conditional(row, *truth)
        for draws, part in ((states, slice(2)), (filled, slice(2, None))):
            sd = np.sqrt(np.abs(np.diag(cov)[part])) + 1e-6
            assert (np.abs(draws[:, n].mean(0) - mean[part]) < 4 * sd / 4000**0.5).all()
            margin = 4 * np.outer(sd, sd) / 2000**0.5
            assert (np.abs(np.cov(draws[:, n].T) - cov[part, part]) < margin).all()


@pytest.mark.long
def test_completed_tables_keep_the_data_and_save(fitted, tmp_path):
    y, _, idata = fitted
    thin = idata.isel(draw=slice(5), missing_dims="ignore")
    completed = bm.PPCA(2).sample_imputed(thin, random_seed=1)
    completed.to_netcdf(tmp_path / "fit.nc")
    draws = completed["predictions"]["y"].values[0]
    np.testing.assert_array_equal(np.ptp(draws, axis=0) > 0, y.isna())
    np.testing.assert_array_equal(np.where(y.isna(), np.nan, draws[0]), y)
    assert bm.PPCA(2).sample_forecast(thin, steps=2)["predictions"]["y"].shape == (4, 5, 2, 5)


@pytest.mark.long
def test_plot_puts_each_row_at_its_scores(fitted):
    y, truth, idata = fitted
    states = bm.PPCA(2, *truth).smooth(y)
    ellipses, points = bm.plots.scores(states, prob=0.9).collections
    np.testing.assert_allclose(points.get_offsets(), states["state_mean"])
    areas = ellipses.get_widths() * ellipses.get_heights() / 4
    np.testing.assert_allclose(areas, -2 * np.log(0.1) * np.linalg.det(states["state_cov"]) ** 0.5)
    drawn = bm.PPCA(2).sample_states(idata.isel(draw=slice(20), missing_dims="ignore"))
    ax = bm.plots.scores(drawn, components=1, labels=["u", "v"] * 40)
    assert [text.get_text() for text in ax.get_legend().texts] == ["u", "v"]
    with pytest.raises(ValueError, match="components must be"):
        bm.plots.scores(states, components=[0, 2])


Y = problem(13, gaps=0)[0]
FLAT = np.outer(np.arange(9.0), [1, 2, 3])
NAMED = pd.DataFrame(Y, columns=list("abcde"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bm.PPCA(0), "n_components"),
        (lambda: bm.PPCA(2, loadings=np.ones((5, 3))), r"shape \(column, 2\)"),
        (lambda: bm.PPCA(2, noise_sd=0), "positive"),
        (lambda: bm.PPCA(5).mle(Y), "below the 5 columns"),
        (lambda: bm.PPCA(1).mle(Y[:, 0]), "must be a table"),
        (lambda: bm.PPCA(1, mu=[0, 0]).mle(Y), "mu is for 2 columns"),
        (lambda: bm.PPCA(1).mle(Y, method="svd"), "method must be"),
        (lambda: bm.PPCA(1).mle(problem(1)[0], method="closed form"), "without gaps"),
        (lambda: bm.PPCA(1).mle(NAMED.assign(c=np.nan)), r"none in \['c'\]"),
        (lambda: bm.PPCA(1).mle(FLAT), "no error at all"),
        (lambda: bm.PPCA(1).mle(FLAT, method="em"), "no error at all"),
        (lambda: bm.PPCA(1).mle(FLAT, method="gradient"), "no error at all"),
        (lambda: bm.PPCA(1).mle(np.ones((4, 3)), method="em"), "no error at all"),
        (lambda: bm.PPCA(1).map(FLAT), "no error at all"),
        (lambda: bm.PPCA(1).model(FLAT), "improper"),
        (lambda: bm.PPCA(1).model(np.full((4, 3), 0.1)), "scaled to the data"),
        (lambda: bm.PPCA(1).simulate(5), "number of columns"),
        (lambda: bm.PPCA(1).impute(Y), "every parameter known"),
        (lambda: bm.PPCA(2).posterior(Y), "up to 3"),
        (lambda: bm.PPCA(1).mle(NAMED).smooth(NAMED.iloc[:, ::-1]), "fitted columns"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
