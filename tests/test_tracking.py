import warnings

import arviz as az
import numpy as np
import pandas as pd
import pytest

import bayesmodels as bm
from tests.oracles import joint_gaussian

TIMES = np.cumsum(np.random.default_rng(0).exponential(size=80) + 0.05)
TRUTH = bm.Tracking(0.3, 1, 0.2, initial_cov=1)
TRACK = TRUTH.simulate(times=TIMES, random_seed=1)["y"].values


@pytest.mark.parametrize("coupling", [0, 0.2])
def test_the_stated_matrices(coupling):
    y, h = TRACK[:7].copy(), np.append(np.diff(TIMES[:7]), 0)
    y[2, 0] = y[4] = np.nan
    A = [np.kron(np.eye(2), [[1, s, s**2 / 2], [0, 1, s], [0, 0, np.exp(-0.2 * s)]]) for s in h]
    # White jerk, integrated numerically over the step.
    nodes, weights = np.polynomial.legendre.leggauss(4)
    effects = [np.array([u**2 / 2, u, u**0]) for u in np.outer(h, nodes + 1) / 2]
    Q = [
        np.kron(np.eye(2), 0.09 * s / 2 * (e * weights) @ e.T)
        for s, e in zip(h, effects, strict=True)
    ]
    mean, cov = np.arange(6.0), np.eye(6) + coupling
    truth = joint_gaussian.condition(
        y, A, np.zeros((1, 6)), Q, [np.eye(6)[::3]], np.zeros((1, 2)), [np.eye(2)], mean, cov
    )
    spec = bm.Tracking(0.3, 1, 0.2, initial_mean=mean, initial_cov=cov)
    smoothed = spec.smooth(y, times=TIMES[:7])
    assert smoothed["component"].values.tolist() == [
        "pos1",
        "vel1",
        "accel1",
        "pos2",
        "vel2",
        "accel2",
    ]
    assert spec.log_likelihood(y, times=TIMES[:7]) == pytest.approx(truth.log_likelihood)
    np.testing.assert_allclose(smoothed["state_mean"], truth.mean)
    np.testing.assert_allclose(smoothed["state_cov"], truth.cov, atol=1e-10)


def test_dates_count_in_seconds_and_dt_is_even_times():
    dates = pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + pd.to_timedelta(TIMES, "s")
    assert TRUTH.log_likelihood(TRACK, times=dates) == pytest.approx(
        TRUTH.log_likelihood(TRACK, times=TIMES)
    )
    even = bm.Tracking(0.3, 1, 0.2, dt=2.5, initial_cov=1).log_likelihood(TRACK)
    assert even == pytest.approx(TRUTH.log_likelihood(TRACK, times=2.5 * np.arange(80)))
    ahead = TRUTH.forecast(TRACK, 2, times=TIMES)
    np.testing.assert_allclose(np.diff(ahead["time"]), np.median(np.diff(TIMES)))


@pytest.mark.parametrize(
    ("scale", "offset", "clock"), [(1, 0, 1), (1e-3, 0, 1 / 3600), (1, 6e6, 1)]
)
def test_default_priors_sample_well_in_any_units(scale, offset, clock):
    y = TRACK * scale + offset
    idata = bm.Tracking().sample(y, times=TIMES * clock, draws=700, random_seed=1, quiet=True)
    summary = az.summary(idata, round_to=20)
    assert summary["r_hat"].max() <= 1.01
    assert summary["ess_bulk"].min() >= 400
    assert not idata["sample_stats"]["diverging"].any()
    truth = pd.Series(
        {"accel_sd": 0.3 * scale / clock**2.5, "noise_sd": scale, "alpha": 0.2 / clock}
    )
    assert ((summary["mean"] - truth).abs() / summary["sd"] < 3).all()


def test_rows_before_the_first_fix_say_nothing_of_alpha():
    padded = np.vstack([np.full((10, 2), np.nan), TRACK])
    late = np.column_stack([np.r_[TRACK[:, 0], [np.nan] * 10], padded[:, 1]])
    plain, *others = (
        bm.Tracking(0.3, 5).posterior(y)["alpha"].mean() for y in (TRACK, padded, late)
    )
    assert others == pytest.approx([plain, plain], rel=1e-6)


def test_a_start_far_wider_than_the_noise_is_right_or_refused():
    def spec(scale):
        return bm.Tracking(0.3 * scale, scale, 0.2, initial_cov=1e22 * scale**2)

    diffuse = bm.Tracking(0.3, 1, 0.2).log_likelihood(TRACK) - 3 * np.log(1e22)
    assert spec(1e-8).log_likelihood(1e-8 * TRACK) == pytest.approx(
        diffuse - TRACK.size * np.log(1e-8)
    )
    with pytest.raises(ValueError, match='Make the start "diffuse"'):
        spec(1e-8).given(noise_sd=None).mle(1e-8 * TRACK)


def test_a_maximum_at_infinite_alpha_is_announced():
    y = np.random.default_rng(0).normal(size=(30, 2)).cumsum(axis=0).cumsum(axis=0)
    with pytest.warns(RuntimeWarning, match="alpha = inf"):
        bm.Tracking().mle(y)


def test_em_agrees_with_the_gradient():
    em, gradient = (bm.Tracking().mle(TRACK, times=TIMES, method=m) for m in ("em", "gradient"))
    assert dict(em.parameters) == pytest.approx(dict(gradient.parameters), rel=2e-3)


def test_gps_case(case):
    gps = case("gps_oystercatcher")
    y, times = gps.data[["x_m", "y_m"]], gps.data["time_s"]
    spec = bm.Tracking(alpha=0, initial_cov=[1e4, 1, 1e-6])
    known = spec.given(accel_sd=np.sqrt(1.3e-14), noise_sd=130)
    assert known.log_likelihood(y, times=times) == pytest.approx(gps.reference["loglik"], abs=1e-6)
    for kind, verb in (("filtered", known.filter), ("smoothed", known.smooth)):
        states, expected = verb(y, times=times), gps.expected.filter(like=kind).values
        sds = np.tile(expected[:, 6:], 2)
        assert np.abs((states["state_mean"].values - expected[:, :6]) / sds).max() < 1e-5
        np.testing.assert_allclose(
            np.einsum("tii->ti", states["state_cov"].values) ** 0.5, sds, rtol=1e-7
        )
    best, truth = spec.mle(y, times=times), gps.reference["maximum_likelihood_with_statsmodels"]
    np.testing.assert_allclose(
        [best.accel_sd**2, best.noise_sd], [truth["q"], truth["observation_sd"]], rtol=1e-3
    )

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        idata = bm.Tracking().sample(y, times=times, draws=300, random_seed=1, quiet=True)
    mixed = az.summary(idata)["r_hat"].max() < 1.1
    assert mixed != any("has not mixed" in str(warning.message) for warning in caught)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: bm.Tracking(alpha=-1), ValueError, "alpha must be zero or positive"),
        (lambda: bm.Tracking(dt=0), ValueError, "dt must be above 0"),
        (lambda: bm.Tracking(initial_mean=[1, 2]), ValueError, "three entries for each axis"),
        (
            lambda: bm.Tracking(initial_mean=np.ones(9)).model(TRACK),
            ValueError,
            "for 3 or 6 states",
        ),
        (lambda: bm.Tracking().model(TRACK.T), ValueError, "one row for each measured position"),
        (lambda: bm.Tracking().model(TRACK[:3]), ValueError, "at least four"),
        (
            lambda: TRUTH.forecast(TRACK, times=TIMES, future_times=[1]),
            ValueError,
            "must run forwards",
        ),
        (lambda: TRUTH.forecast(TRACK, future_times=[1]), TypeError, "pass times="),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call()
