"""ARIMA against one dense Gaussian, statsmodels, and the published airline model."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import bayesmodels as bm
from bayesmodels._backend.graphs import numpy_function
from bayesmodels._core.spec import bind
from bayesmodels.exact.autoregression import StationaryRegion
from tests.oracles import components as dense

NAMES = "ar", "ma", "seasonal_ar", "seasonal_ma"


def generated(seed, n=40):
    rng = np.random.default_rng(seed)
    (p, d, q), (P, D, Q), s = rng.integers(3, size=3), rng.integers(2, size=3), rng.integers(2, 6)
    terms = [rng.uniform(-0.45, 0.45, size) for size in (p, q, P, Q)]
    values = {name: x for name, x in zip(NAMES, terms, strict=True) if x.size}
    x, weights = rng.normal(size=(n, 2)), rng.normal(size=2) * (has_x := rng.random() < 0.5)
    mean = 0.0 if d + D else 3.0
    values |= ({"weights": weights} if has_x else {}) | ({"mean": mean} if mean else {})
    y = np.cumsum(rng.normal(size=n))
    y[rng.choice(np.arange(d + s * D, n), 4 * rng.integers(2), replace=False)] = np.nan
    return SimpleNamespace(
        spec=bm.ARIMA((p, d, q), (P, D, Q, s), **values, noise_sd=1.3),
        oracle=lambda y: dense.arima(y - mean - x @ weights, d, D, s, *terms, 1.3),
        offset=mean + x @ weights,
        terms=np.concatenate(terms),
        y=y,
        data={"x": x} if has_x else {},
    )


@given(st.integers(0, 10_000))
@settings(max_examples=30)
def test_any_order_is_its_dense_gaussian(seed):
    m = generated(seed)
    exact, smoothed = m.oracle(m.y), m.spec.smooth(m.y, **m.data)
    assert m.spec.log_likelihood(m.y, **m.data) == pytest.approx(exact.log_likelihood, abs=1e-6)
    assert_allclose(smoothed["y_mean"], exact.mean + m.offset, atol=1e-6)
    assert_allclose(smoothed["y_sd"] ** 2, exact.variance, atol=1e-5)
    steps = m.spec.filter(m.y, **m.data)
    terms = stats.norm.logpdf(m.y, steps["y_mean"], steps["y_sd"])
    assert np.nansum(terms) == pytest.approx(exact.log_likelihood, abs=1e-6)
    exact, ahead = m.oracle(np.r_[m.y[:32], [np.nan] * 8]), m.spec.forecast(m.y[:32], 8, **m.data)
    assert_allclose(ahead["y_mean"], (exact.mean + m.offset)[32:], atol=1e-6)
    assert_allclose(ahead["y_sd"] ** 2, exact.variance[32:], rtol=1e-6)
    parts = m.spec.decompose(m.y, **m.data)
    assert_allclose(parts["arima"], smoothed["y_mean"] - m.offset, atol=1e-6)


@given(st.integers(0, 10_000))
@settings(max_examples=15)
def test_any_order_agrees_with_statsmodels(seed):
    m = generated(seed)
    y, orders = np.nan_to_num(m.y), {"order": m.spec.order, "seasonal_order": m.spec.seasonal}
    (p, _, q), (P, _, Q, s) = m.spec.order, m.spec.seasonal or (0, 0, 0, 0)
    if (P and p >= s) or (Q and q >= s):  # statsmodels refuses a lag that is in both factors
        orders["validate_specification"] = False
    theirs = sm.tsa.SARIMAX(y - m.offset, **orders, simple_differencing=True, tolerance=0)
    assert m.spec.log_likelihood(y, **m.data) == pytest.approx(theirs.loglike([*m.terms, 1.69]))


@given(st.integers(0, 10_000))
@settings(max_examples=20)
def test_gradient_is_the_slope_of_the_likelihood(seed):
    m = generated(seed)
    target = bind(m.spec.given(**dict.fromkeys(m.spec.parameters)), m.y, m.data)
    coordinates = target.coordinates({})
    point = coordinates.points({name: np.array([x]) for name, x in m.spec.parameters.items()})[0]
    steps = 1e-5 * np.eye(len(point))
    up, down = (target.log_likelihood(coordinates.stacks(point + s)) for s in (steps, -steps))
    found = target.value_and_gradient(coordinates.around(point))[1]
    assert_allclose(found, (up - down) / 2e-5, rtol=1e-5, atol=1e-5)


def test_a_gap_among_the_first_rows_only_delays_the_start():
    y = np.cumsum(np.random.default_rng(0).normal(size=30))
    y[[1, 2, 5, 20]] = np.nan
    spec = bm.ARIMA((1, 1, 0), (0, 1, 1, 4), ar=0.4, seasonal_ma=-0.5, noise_sd=1)
    theirs = sm.tsa.SARIMAX(y, order=(1, 1, 0), seasonal_order=(0, 1, 1, 4), use_exact_diffuse=True)
    theirs, steps = theirs.filter([0.4, -0.5, 1]), spec.filter(y)
    scored = (theirs.forecasts_error_diffuse_cov[0, 0] < 1e-9) & ~np.isnan(y)
    assert (np.isfinite(steps["y_sd"]) & ~np.isnan(y)).values.tolist() == scored.tolist()
    assert spec.log_likelihood(y) == pytest.approx(theirs.llf_obs[scored].sum())


def test_airline(case):
    airline = case("airline_sarima")
    y, reference = np.log(airline.data.set_index("month")["passengers"]), airline.reference
    assert bm.datasets.air_passengers().tolist() == airline.data["passengers"].tolist()
    spec, point = bm.ARIMA((0, 1, 1), seasonal=(0, 1, 1, 12)), reference["at_point"]
    known = spec.given(
        ma=point["ma"], seasonal_ma=point["seasonal_ma"], noise_sd=point["sigma2"] ** 0.5
    )
    assert known.log_likelihood(y) == pytest.approx(point["loglik"], abs=1e-6)
    ahead, expected = known.forecast(y, 24), airline.expected_forecast
    assert_allclose(ahead["y_mean"], expected["log_mean"], atol=1e-7)
    assert_allclose(ahead["y_sd"], expected["log_sd"], atol=1e-7)
    fit, stata = spec.mle(y), reference["published_stata"]
    found = [*fit.ma, *fit.seasonal_ma, fit.noise_sd, fit.log_likelihood(y)]
    assert_allclose(found, [stata[k] for k in ("ma", "seasonal_ma", "sigma", "loglik")], atol=1e-4)


def test_default_prior_is_uniform_over_exactly_the_stationary_region():
    rng, y = np.random.default_rng(0), np.random.default_rng(1).normal(size=30)
    box = rng.uniform(-1, 1, (60_000, 3)) * [3, 3, 1]
    companions = np.tile(np.eye(3, k=-1), (len(box), 1, 1))
    companions[:, 0] = box
    inside = np.abs(np.linalg.eigvals(companions)).max(axis=1) < 1
    priors = bind(bm.ARIMA((3, 0, 3)), y).priors
    for name, sign in (("ar", 1), ("ma", -1)):
        density = np.exp(priors[name].log_density(sign * box, {}))
        assert ((density > 0) == inside).all()
        assert 72 * density.mean() == pytest.approx(1, abs=4 / np.sqrt(inside.sum()))
        draws = sign * priors[name].draw(4000, rng, {})
        assert stats.ks_2samp(draws, box[inside]).pvalue.min() > 1e-4
        assert stats.ks_2samp(-draws, box[inside]).pvalue.min() < 1e-4
        symbolic = bm.ARIMA((3, 0, 3)).priors(y)[name]
        (theirs,) = numpy_function([], [pm.logp(symbolic, sign * box[:200])])()
        assert_allclose(np.exp(theirs), density[:200])


def test_partial_autocorrelations_have_their_jacobian():
    region, u = StationaryRegion(-1.0), np.random.default_rng(0).normal(size=(1, 6))
    assert_allclose(region.unconstrain(region.constrain(u)), u)
    slopes = (
        region.constrain(u + 1e-6 * np.eye(6)) - region.constrain(u - 1e-6 * np.eye(6))
    ) / 2e-6
    assert region.log_jacobian(u)[0] == pytest.approx(np.linalg.slogdet(slopes)[1], abs=1e-7)


def test_estimates_do_not_depend_on_units():
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"a": rng.normal(size=100)})
    y = (
        bm.ARIMA((1, 0, 1), ar=0.6, ma=0.3, mean=2, weights=1.5, noise_sd=1)
        .simulate(x=x, random_seed=1)["y"]
        .values
    )
    fit, scaled = (
        bm.ARIMA((1, 0, 1)).mle(a * y + b, x=k * x) for a, b, k in ((1, 0, 1), (1e7, 1e9, 1e-3))
    )
    theirs = sm.tsa.ARIMA(y, x.values, (1, 0, 1)).fit(method="innovations_mle", method_kwargs={})
    assert fit.log_likelihood(y, x=x) >= theirs.llf - 1e-8
    assert_allclose([fit.mean, *fit.weights, *fit.ar, *fit.ma], theirs.params[:4], atol=5e-3)
    assert_allclose([scaled.ar, scaled.weights / 1e10], [fit.ar, fit.weights], rtol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"order": (1, 1)}, r"whole numbers \(p, d, q\)"),
        ({"order": (1, -1, 0)}, "order's d"),
        ({"order": (0, 0, 0), "seasonal": (1, 0, 0, 1)}, "at least 2"),
        ({"order": (0, 0, 0), "seasonal": (0, 1, 1, 8760)}, "over the limit"),
        ({"order": (2, 0, 0), "ar": [0.5]}, "must have 2 coefficient"),
        ({"order": (2, 0, 0), "ar": [0.5, 0.6]}, "must be stationary"),
        ({"order": (1, 0, 0), "ma": 0.5}, "ma must be None"),
        ({"order": (0, 1, 0), "mean": 1}, "differencing removes it"),
    ],
)
def test_a_senseless_model_is_refused(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        bm.ARIMA(**arguments)


WALK = np.cumsum(np.random.default_rng(0).normal(size=24))
NOISE = np.random.default_rng(1).normal(size=24)
SEASONAL = bm.ARIMA((0, 1, 1), (0, 1, 1, 12))


@pytest.mark.parametrize(
    ("spec", "y", "x", "message"),
    [
        (SEASONAL, WALK[:10], None, "too few rows for this order: differencing uses up 13"),
        (
            SEASONAL,
            WALK,
            None,
            "11 are left after differencing, which is not enough for a lag of 12",
        ),
        (bm.ARIMA((3, 0, 3)), WALK[:6], None, "for 8 unknowns"),
        (bm.ARIMA((0, 0, 0), (0, 1, 0, 2)), np.c_[WALK, WALK * np.nan].ravel(), None, "gaps leave"),
        (bm.ARIMA((1, 0, 0)), WALK, {"k": np.ones(24)}, "'k' is constant"),
        (bm.ARIMA((1, 1, 0)), WALK, {"k": np.ones(24)}, "'k' is constant"),
        (
            bm.ARIMA((0, 2, 0)),
            WALK,
            {"t": np.arange(24)},
            "'t' and the trend or season that differencing removes",
        ),
        (bm.ARIMA((1, 0, 0)), WALK, {"a": NOISE, "b": 1 - NOISE}, "'b' and the mean are collinear"),
        (bm.ARIMA((1, 0, 0), weights=[1, 2]), WALK, NOISE, "one entry for each"),
        (bm.ARIMA((1, 0, 0), weights=1), WALK, None, "x is needed"),
        (bm.ARIMA((1, 1, 0)), np.ones(24), None, "still vary after differencing"),
    ],
)
def test_data_that_cannot_be_fitted_are_refused(spec, y, x, message):
    with pytest.raises((TypeError, ValueError), match=message):
        spec.priors(y, x=x)
