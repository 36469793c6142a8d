"""Standard errors, AIC and BIC of `mle`, against closed forms and other libraries."""

import gc
import pickle
import weakref
from functools import cache

import numpy as np
import pytest
import statsmodels.api as sm
from hmmlearn import hmm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from statsmodels.tools.numdiff import approx_hess3

import bayesmodels as bm
from bayesmodels._core.description import declare, parameter
from bayesmodels._core.fitting import ConvergenceWarning
from bayesmodels._core.information import differences
from bayesmodels._core.information.charts import Covariance, Entries
from bayesmodels._core.information.surface import Surface
from bayesmodels._core.parameters import Slot
from bayesmodels._core.rows import Table, TableLikelihood
from bayesmodels._core.spec import Spec, aligned, bind
from bayesmodels.exact.domains import POSITIVE, REAL
from bayesmodels.exact.observations import Poisson

c, e = bm.components, bm.emissions


def flat(errors, *names):
    return np.concatenate([np.ravel(errors[name]) for name in names or errors])


def from_hessian(log_likelihood, point):
    """By statsmodels' differences of a function's values, on the parameters' own scale."""
    point = np.asarray(point, float)
    hessian = approx_hess3(point, log_likelihood, 2e-4 * np.maximum(np.abs(point), 0.1))
    return np.sqrt(np.diag(np.linalg.inv(-hessian)))


def counts_of(fit, y, **data):
    """k and n, as the criteria imply them."""
    deviance = -2 * fit.log_likelihood(y, **data)
    k = (fit.aic - deviance) / 2
    return round(k, 6), round(np.exp((fit.bic - deviance) / k), 4)


def rows(n=120):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, 2)), rng


@cache
def regimes():
    truth = bm.HMM(2, e.Normal([0, 3], [1, 1.5]), [[0.9, 0.1], [0.3, 0.7]], initial=[1, 0])
    y = truth.simulate(200, random_seed=0)["y"].values
    return y, bm.HMM(2, initial=None).mle(y, starts=2)


def table():
    truth = bm.PPCA(2, [[2, 0], [1, 1], [0, -1], [1, 0.5]], mu=1, noise_sd=0.5)
    return truth.simulate(80, random_seed=0)["y"].values


class Product(Spec):
    """A user's model, in which only a · b and `other` can be identified."""

    _ARGUMENTS = declare(**dict.fromkeys(("a", "b", "other"), parameter(within=POSITIVE)))
    _DATA = Table

    def __init__(self, a=None, b=None, other=None):
        super().__init__(a=a, b=b, other=other)

    def _read(self, y, z=0):
        return Table.read(y, z=z)

    def _slots(self, data):
        return dict.fromkeys(self.parameters, Slot(domain=POSITIVE, guess=lambda: 1.5))

    def _likelihood(self, data):
        return TableLikelihood(data, Poisson, lambda a, b, other, z: [a * b * other**z])


COUNTS, Z = np.array([3, 5, 4, 9, 12, 7]), np.repeat([0, 1], 3)


# Independent rows.


def test_coin_counts_each_flip():
    for fit in bm.Coin().mle("HHHT" * 5), bm.Coin().mle(heads=15, tails=5):
        assert fit.standard_errors == {"theta": pytest.approx(np.sqrt(0.75 * 0.25 / 20), 1e-6)}
        assert type(fit.standard_errors["theta"]) is float
        assert counts_of(fit, "HHHT" * 5) == (1, 20)
    rare = bm.Coin().mle(heads=4, tails=10**9).standard_errors
    assert rare["theta"] == pytest.approx(2e-9, 1e-5)


def test_least_squares_agrees_with_statsmodels_on_collinear_columns():
    frame = sm.datasets.longley.load_pandas()
    y, x = frame.endog.copy(), frame.exog
    y.iloc[3] = np.nan
    ols = sm.OLS(y, sm.add_constant(x), missing="drop").fit()
    fit = bm.LinearRegression().mle(y, x=x)
    assert_allclose(fit.standard_errors["weights"], ols.bse * np.sqrt(8 / 15), 1e-6)
    assert fit.standard_errors["noise_sd"] == pytest.approx(fit.noise_sd / np.sqrt(30))
    assert_allclose([fit.aic, fit.bic], [ols.aic + 2, ols.bic + np.log(15)])  # it omits the scale
    known = bm.LinearRegression(noise_sd=2 * fit.noise_sd).mle(y, x=x)
    assert list(known.standard_errors) == ["weights"]
    assert counts_of(known, y, x=x) == (7, 15)
    assert_allclose(known.standard_errors["weights"], 2 * fit.standard_errors["weights"])


@pytest.mark.parametrize("classes", [2, 3])
def test_logistic_regression_agrees_with_statsmodels(classes):
    x, rng = rows()
    y = np.digitize(x[:, 0] + rng.logistic(size=len(x)), [-0.5, 1][: classes - 1])
    x = x * [1, 1e3] + [2000, 0]
    theirs = (sm.Logit if classes == 2 else sm.MNLogit)(y, sm.add_constant(x)).fit(disp=0)
    fit = bm.LogisticRegression().mle(y, x=x)
    assert_allclose(fit.standard_errors["weights"], theirs.bse, 1e-6)
    assert_allclose([fit.aic, fit.bic], [theirs.aic, theirs.bic])
    smoothed = bm.LogisticRegression(label_smoothing=0.1).mle(y, x=x).standard_errors
    assert np.isnan(smoothed["weights"]).all()
    assert "label_smoothing" in smoothed.reasons["weights"]


def test_temperature_is_a_logistic_regression_with_one_weight():
    x, rng = rows()
    y = (x[:, 0] + rng.logistic(size=len(x)) > 0) * 1
    theirs = sm.Logit(y, 3 * x[:, :1]).fit(disp=0)
    fit = bm.calibration.BayesianTemperature().mle(y, logits=3 * x[:, 0])
    assert_allclose(flat(fit.standard_errors), theirs.bse / theirs.params**2, 1e-6)
    assert_allclose([fit.aic, fit.bic], [theirs.aic, theirs.bic])


def test_student_noise_and_its_gaussian_limit():
    import pymc as pm

    x, rng = rows()
    spec, design = bm.LinearRegression(noise_df=pm.Gamma.dist(2, 0.1)), sm.add_constant(x)
    fit = spec.mle(y := x[:, 0] + rng.standard_t(3, len(x)), x=x)
    expected = from_hessian(
        lambda p: stats.t.logpdf(y, p[4], design @ p[:3], p[3]).sum(),
        [*fit.weights, fit.noise_sd, fit.noise_df],
    )
    assert_allclose(flat(fit.standard_errors, "weights", "noise_sd", "noise_df"), expected, 1e-4)
    moved = spec.mle(1e8 * y, x=x + 1e4).standard_errors
    assert_allclose(moved["weights"][1:], 1e8 * expected[1:3], 1e-4)

    fit = spec.mle(y := x[:, 0] + rng.uniform(size=len(x)), x=x)
    errors, gaussian = fit.standard_errors, bm.LinearRegression().mle(y, x=x)
    assert np.isnan(errors["noise_df"])
    assert list(errors.reasons) == ["noise_df"]
    assert_allclose(errors["weights"], gaussian.standard_errors["weights"])
    assert fit.aic == pytest.approx(gaussian.aic + 2)


def test_an_exact_fit_has_its_noise_on_a_bound():
    fit = bm.LinearRegression(weights=[1, 2]).mle([1, 3, 5], x=[0, 1, 2])
    assert "bound" in fit.standard_errors.reasons["noise_sd"]
    assert fit.aic == -np.inf


def test_a_users_spec_gets_them_too():
    fit = Product(b=1).mle(COUNTS, z=Z)
    theirs = sm.Poisson(COUNTS, sm.add_constant(Z)).fit(disp=0)
    assert_allclose(flat(fit.standard_errors), np.exp(theirs.params) * theirs.bse, 1e-6)
    assert_allclose([fit.aic, fit.bic], [theirs.aic, theirs.bic])


# PPCA.


@pytest.mark.parametrize("known", [{}, {"noise_sd": 0.4, "mu": 1}])
@pytest.mark.parametrize("n", [80, 3])
def test_ppca_in_closed_form_agrees_with_differences(known, n):
    y, spec = table()[:n], bm.PPCA(2 if n > 3 else 1, **known)
    fit, target = spec.mle(y), bind(spec, y)
    values = {name: np.asarray(fit.parameters[name]) for name in target.unknown}
    numerical = differences.by_differences(target.surface(values), values)
    assert_allclose(flat(fit.standard_errors), flat(numerical), 1e-5, equal_nan=False)


def test_ppca_with_gaps_counts_rows_and_no_rotation():
    y = table()
    y[0], y[1:9, 0] = np.nan, np.nan
    assert counts_of(bm.PPCA(2).mle(y), y) == (8 - 1 + 4 + 1, 79)

    def log_likelihood(p):
        cov = np.outer(p[:4], p[:4]) + p[8] ** 2 * np.eye(4)
        parts = (y[9:], p[4:8], cov), (y[1:9, 1:], p[5:8], cov[1:, 1:])
        return sum(stats.multivariate_normal.logpdf(*part).sum() for part in parts)

    fit = bm.PPCA(1).mle(y)
    expected = from_hessian(log_likelihood, flat(fit.parameters))
    assert_allclose(flat(fit.standard_errors), expected, 1e-4)


def test_ppca_columns_that_vanish_or_tie():
    y = table()
    for gap in 0, 1:
        y[:gap, 0] = np.nan
        errors = bm.PPCA(2, noise_sd=2).mle(y).standard_errors
        assert np.isnan(errors["loadings"]).tolist() == [[False, True]] * 4
        assert "bound" in errors.reasons["loadings"]
    round_cloud = np.vstack([np.diag([3.0, 3, 1]), -np.diag([3.0, 3, 1])])
    assert "identify" in bm.PPCA(2).mle(round_cloud).standard_errors.reasons["loadings"]


# Discrete states.


def test_hmm_agrees_with_hmmlearn_and_holds_its_first_state():
    y, fit = regimes()
    theirs = hmm.GaussianHMM(2)

    def log_likelihood(p):
        theirs.startprob_, theirs.transmat_ = fit.initial, [[1 - p[0], p[0]], [p[1], 1 - p[1]]]
        theirs.means_, theirs.covars_ = p[2:4, None], p[4:, None] ** 2
        return theirs.score(y[:, None])

    log_likelihood(point := np.r_[fit.transition[0, 1], fit.transition[1, 0], fit.mu, fit.sd])
    assert_allclose([fit.aic, fit.bic], [theirs.aic(y[:, None]), theirs.bic(y[:, None])])
    errors, expected = fit.standard_errors, from_hessian(log_likelihood, point)
    assert_allclose(
        flat(errors, "transition", "mu", "sd"), expected[[0, 0, 1, 1, 2, 3, 4, 5]], 1e-4
    )
    assert np.isnan(errors["initial"]).all()
    assert list(errors.reasons) == ["initial"]


def test_a_probability_of_zero_leaves_the_rest_of_its_row():
    spec = bm.Mixture(1, e.Categorical(categories=["a", "b", "c"]))
    fit = spec.mle(y := list("bbbc" * 5), starts=1)
    binomial = np.sqrt(0.75 * 0.25 / 20)
    assert_allclose(fit.standard_errors["probs"], [[np.nan, binomial, binomial]], 1e-6)
    assert "bound" in fit.standard_errors.reasons["probs"]
    assert counts_of(fit, y) == (2, 20)


def test_a_fixed_probability_is_neither_counted_nor_uncertain():
    import pymc as pm

    y = rows(60)[0][:, 0] + np.repeat([0, 50], [40, 20])
    fit = bm.HMM(2, e.Normal([0, 50], 1), pm.Dirichlet.dist([[1, 1], [0, 1]]), initial=[1, 0]).mle(
        y
    )
    binomial = np.sqrt(1 / 40 * 39 / 40 / 40)
    assert_allclose(fit.standard_errors["transition"], [[binomial, binomial], [0, 0]], 1e-6)
    assert counts_of(fit, y) == (1, 60)


def test_clusters_far_apart_have_the_errors_of_labelled_samples():
    x, _ = rows(60)
    y = x @ [[1, 0.5], [0, 1e3]] + np.repeat([[0, 0], [50, 0]], [40, 20], axis=0)
    fit = bm.Mixture(2, e.MvNormal()).mle(y, starts=2)
    errors, n = fit.standard_errors, 60 * fit.weights[:, None]
    variances = np.linalg.diagonal(fit.cov)
    wishart = (fit.cov**2 + variances[:, None] * variances[..., None]) / n[..., None]
    assert_allclose(errors["cov"], np.sqrt(wishart), 1e-5)
    assert_allclose(errors["mu"], np.sqrt(variances / n), 1e-5)
    assert_allclose(errors["weights"], np.sqrt(2 / 9 / 60), 1e-5)
    assert counts_of(fit, y) == (1 + 2 * 2 + 2 * 3, 60)


@pytest.mark.parametrize("emission", [e.Poisson, e.Exponential])
def test_one_rate(emission):
    fit = bm.Mixture(1, emission()).mle(COUNTS, starts=1)
    variance = fit.rate if emission is e.Poisson else fit.rate**2
    assert_allclose(fit.standard_errors["rate"], np.sqrt(variance / 6), 1e-6)


def test_aligning_a_fit_moves_its_errors_with_it():
    _, fit = regimes()
    reference = fit.given(mu=fit.mu[::-1], sd=fit.sd[::-1])
    moved, errors = aligned(fit, reference), fit.standard_errors
    assert_array_equal(moved.mu, fit.mu[::-1])
    assert_array_equal(moved.standard_errors["mu"], errors["mu"][::-1])
    assert_array_equal(moved.standard_errors["transition"], errors["transition"][::-1, ::-1])
    assert pickle.loads(pickle.dumps(moved)).aic == fit.aic

    fit = bm.PPCA(1).mle(table())
    turned = aligned(fit, fit.given(loadings=-fit.loadings))
    assert_array_equal(flat(turned.standard_errors), flat(fit.standard_errors))


# Gaussian series.


def test_airline_model_matches_stata(case):
    airline = case("airline_sarima")
    stata, y = airline.reference["published_stata"], np.log(airline.data["passengers"])
    fit = bm.ARIMA((0, 1, 1), seasonal=(0, 1, 1, 12)).mle(y)
    assert fit.aic == pytest.approx(stata["aic"], abs=5e-4)
    assert counts_of(fit, y) == (3, 131)
    for name, error in stata["se_observed_information"].items():
        assert_allclose(fit.standard_errors[name], [error], 1e-4)


def test_arma_with_a_regression_agrees_with_statsmodels():
    y = sm.datasets.sunspots.load_pandas().data["SUNACTIVITY"].values[:120] / 50
    years = np.arange(1700.0, 1820)
    fit = bm.ARIMA((2, 0, 1)).mle(y, x=years)
    point = np.r_[fit.mean, fit.weights, fit.ar, fit.ma, fit.noise_sd**2]
    model = sm.tsa.SARIMAX(y, sm.add_constant(years), order=(2, 0, 1))
    theirs = model.filter(point, cov_type="approx")
    ours = flat(fit.standard_errors, "mean", "weights", "ar", "ma", "noise_sd")
    assert_allclose(ours * np.r_[np.ones(5), 2 * fit.noise_sd], theirs.bse, 1e-3)
    assert_allclose([fit.aic, fit.bic], [theirs.aic, theirs.bic])


def test_a_unit_root_is_held_and_the_other_root_is_free():
    noise = rows(60)[1].normal(size=61)
    fit = bm.ARIMA((0, 1, 2)).mle(y := noise[1:] + 0.8 * noise[:-1])
    errors, model = fit.standard_errors, sm.tsa.SARIMAX(np.diff(y), order=(0, 0, 2))
    assert fit.ma.sum() == pytest.approx(-1, abs=1e-3)
    assert np.isnan(errors["ma"]).all()
    assert list(errors.reasons) == ["ma"]
    expected = from_hessian(
        lambda p: model.loglike([p[0] - 1, -p[0], p[1] ** 2]), [-fit.ma[1], fit.noise_sd]
    )
    assert errors["noise_sd"] == pytest.approx(expected[1], 1e-6)
    assert errors["noise_sd"] != pytest.approx(fit.noise_sd / np.sqrt(2 * 59), 1e-5)  # both held


@pytest.mark.parametrize("spec", [bm.LocalLevel(), bm.Structural(c.Level())], ids=repr)
def test_local_level_agrees_with_statsmodels_in_any_units(spec):
    flow = bm.datasets.nile().to_numpy()
    model = sm.tsa.UnobservedComponents(flow, "llevel", use_exact_diffuse=True)
    fit = spec.mle(flow)
    expected = from_hessian(lambda p: model.loglike(p**2), [fit.noise_sd, fit.level_sd])
    for unit in 1, 1e-9, 1e9:
        errors = spec.mle(unit * flow).standard_errors
        assert_allclose(flat(errors, "noise_sd", "level_sd"), unit * expected, 1e-5)
    assert counts_of(fit, flow) == (2, 99)  # the diffuse level is no parameter, and uses a row


def test_a_scale_of_zero_is_held():
    y = np.tile([1.0, -1], 15)
    errors = (fit := bm.LocalLevel().mle(y)).standard_errors
    assert np.isnan(errors["level_sd"])
    assert counts_of(fit, y) == (2, 29)
    assert errors["noise_sd"] == pytest.approx(fit.noise_sd / np.sqrt(2 * 29), 1e-6)
    assert "NaN in level_sd: the estimate is on a bound" in repr(errors)


def test_a_singular_covariance_keeps_its_rank_and_is_otherwise_free():
    """Rows are Normal(mu, cov + I), and vary too little along their second axis."""
    y = rows(50)[0] * [2, 0.5] @ [[0.8, 0.6], [-0.6, 0.8]]
    ppca = bm.PPCA(1, noise_sd=1).mle(y)
    values = {"cov": ppca.loadings @ ppca.loadings.T, "mu": ppca.mu}

    def log_likelihood(stacks):
        pairs = zip(stacks["mu"], stacks["cov"] + np.eye(2), strict=True)
        return np.array([stats.multivariate_normal.logpdf(y, *pair).sum() for pair in pairs])

    charts = {"cov": Covariance(values["cov"], np.eye(2)), "mu": Entries(REAL, ppca.mu)}
    errors = differences.by_differences(Surface(charts, log_likelihood), values)
    assert np.isnan(errors["cov"]).all()
    assert "singular matrix" in errors.reasons["cov"]
    assert_allclose(errors["mu"], ppca.standard_errors["mu"], 1e-6)


@pytest.mark.long
def test_state_space_agrees_with_the_kalman_filter_and_marks_an_approximation():
    import pymc as pm
    import pytensor.tensor as pt

    def walk(transition, size):
        return bm.StateSpace(
            transition=transition,
            observation=lambda state, t: pm.Normal.dist(state, 1),
            state_noise=lambda sd: pm.Normal.dist(0, sd, shape=size),
            initial=pm.Normal.dist(0, 1, shape=size),
            parameters={"sd": pm.Gamma.dist(4, 4)},
        )

    steps, rng = rows(40)
    y = np.cumsum(steps, axis=0) + rng.normal(size=steps.shape)
    fit = walk(lambda state, t: state, ()).mle(y[:, 0])
    level = bm.LocalLevel(noise_sd=1, initial_sd=1).mle(y[:, 0])
    assert_allclose(flat(fit.standard_errors), flat(level.standard_errors), 1e-5)
    assert_allclose([fit.aic, fit.bic], [level.aic, level.bic])
    fit = walk(lambda state, t: state + 0.1 * pt.sin(state[::-1]), 2).mle(y)
    assert "approximate" in repr(pickle.loads(pickle.dumps(fit)).aic)


# Reasons.


def at_origin(function, size=2):
    """The errors of a function's arguments, as if it had its maximum at 0."""
    values = {f"p{i}": np.zeros(()) for i in range(size)}
    charts = {name: Entries(REAL, x) for name, x in values.items()}
    with np.errstate(all="ignore"):
        return differences.by_differences(Surface(charts, lambda s: function(*s.values())), values)


def test_a_ridge_or_an_idle_parameter_spoils_no_other_error():
    errors = Product().mle(COUNTS, z=Z).standard_errors
    assert list(errors.reasons) == ["a", "b"]
    assert "identify" in errors.reasons["a"]
    assert np.isnan(flat(errors, "a", "b")).all()
    expected = Product(b=1).mle(COUNTS, z=Z).standard_errors["other"]
    assert errors["other"] == pytest.approx(expected, 1e-5)

    errors = Product(b=1).mle(COUNTS).standard_errors
    assert "identify" in errors.reasons["other"]
    assert errors["a"] == pytest.approx(np.sqrt(COUNTS.mean() / 6), 1e-6)


@pytest.mark.parametrize(
    ("function", "reason", "second"),
    [
        (lambda a, b: a**2 - b**2, "not a maximum", np.nan),
        (lambda a, b: -((a - 1) ** 2) - b**2, "not a maximum", np.nan),
        (lambda a, b: -np.abs(a) - b**2 / 2, "too rough", 1),
        (lambda a, b: -(a**4) - b**2 / 2, "singular", 1),
        (lambda a, b: 0 * a - b**2 / 2, "identify", 1),
        (lambda a, b: np.where(a < 0, -np.inf, -a) - b**2 / 2, "bound", 1),
        (lambda a, b: np.where(a * b == 0, -(a**2) - b**2, np.nan), "too rough", np.nan),
    ],
)
def test_an_irregular_maximum_gets_no_number(function, reason, second):
    errors = at_origin(function)
    assert_allclose(flat(errors), [np.nan, second], 1e-6)
    assert reason in errors.reasons["p0"]


def test_too_many_parameters():
    errors = at_origin(None, differences.MOST_FREE + 1)
    assert np.isnan(flat(errors)).all()
    assert "over the limit" in errors.reasons["p0"]


def test_an_unconverged_search_has_no_errors():
    with pytest.warns(ConvergenceWarning):
        errors = bm.LocalLevel().mle(bm.datasets.nile(), max_iterations=1).standard_errors
    assert np.isnan(flat(errors)).all()
    assert "not converged" in errors.reasons["noise_sd"]


# The life of a fit.


@pytest.mark.parametrize("name", ["standard_errors", "aic", "bic"])
def test_only_mle_has_them(name):
    fit = bm.Coin().mle("HHT")
    for spec, origin in (
        (bm.Coin(), "made directly"),
        (fit.given(theta=0.5), "given"),
        (fit.map("HT"), "belongs to"),
        (bm.Coin().map("HHT"), "came from map"),
    ):
        with pytest.raises(AttributeError, match=origin):
            getattr(spec, name)


def test_a_known_spec_is_scored_on_the_data_that_it_is_given():
    again = bm.Coin().mle("HT").mle("HHH")
    assert again.standard_errors == {}
    assert again.aic == again.bic == pytest.approx(6 * np.log(2))


def test_they_are_lazy_and_unmoved_by_later_changes(monkeypatch):
    y = bm.datasets.nile().to_numpy(copy=True)
    expected = bm.LocalLevel().mle(y).standard_errors
    with monkeypatch.context() as patch:
        patch.setattr(Surface, "__init__", None)
        fit = bm.LocalLevel().mle(y)
    y *= 2
    fit.standard_errors.clear()
    assert fit.standard_errors == expected


def test_a_pickle_keeps_the_results_and_not_the_data():
    x, rng = rows(2000)
    fit, data = bm.LinearRegression().mle(rng.normal(size=2000), x=x), weakref.ref(x)
    stored = pickle.dumps(fit)
    back = pickle.loads(stored)
    assert len(stored) < 2000
    assert (back.aic, back.bic) == (fit.aic, fit.bic)
    assert_array_equal(flat(back.standard_errors), flat(fit.standard_errors))
    del x
    gc.collect(0)
    assert data() is None
    assert "bound" in repr(pickle.loads(pickle.dumps(bm.Coin().mle("HH"))).standard_errors)


def test_a_fit_is_pickled_even_if_its_errors_fail(monkeypatch):
    fit = bm.Coin().mle("HHT")
    monkeypatch.setattr(Surface, "height", None)
    back = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(fit))))
    assert back.theta == fit.theta
    with pytest.raises(AttributeError, match="could not be computed when this fit was saved"):
        _ = back.aic
