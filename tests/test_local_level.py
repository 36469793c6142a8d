import arviz as az
import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import bayesmodels as bm
from tests.oracles.regression import brute_force

NILE = bm.datasets.nile()
GAPPY = NILE.mask(NILE.index.isin([1871, *range(1891, 1911)]))
KNOWN = bm.LocalLevel(np.sqrt(1469.1), np.sqrt(15099))


@pytest.fixture(scope="module")
def fit():
    return bm.LocalLevel().sample(GAPPY, random_seed=1, quiet=True)


@pytest.mark.parametrize(("column", "key"), [("volume", "full"), ("volume_with_gaps", "gaps")])
def test_nile_case(case, column, key):
    nile = case("nile_local_level")
    y, truth = nile.data.set_index("year")[column], nile.reference[key]
    assert KNOWN.log_likelihood(y) == pytest.approx(
        truth["loglik_diffuse_statsmodels_convention"], abs=1e-8
    )
    proper = KNOWN.given(initial_sd=np.sqrt(1e7)).log_likelihood(y)
    assert proper == pytest.approx(truth["loglik_proper_start_mean_0_variance_1e7"], abs=1e-8)
    expected = getattr(nile, f"expected_{key}")
    for kind, states in (("filtered", KNOWN.filter(y)), ("smoothed", KNOWN.smooth(y))):
        np.testing.assert_allclose(states["state_mean"][:, 0], expected[f"{kind}_mean"], rtol=1e-9)
        np.testing.assert_allclose(states["state_cov"][:, 0, 0], expected[f"{kind}_var"], rtol=1e-9)
    if key == "full":
        ahead = KNOWN.forecast(y, steps=10)
        found = [ahead["time"], ahead["y_mean"], ahead["state_cov"][:, 0, 0], ahead["y_sd"] ** 2]
        np.testing.assert_allclose(found, nile.expected_forecast.T, rtol=1e-9)


@pytest.mark.parametrize("method", ["gradient", "em"])
def test_maximum_likelihood_is_the_published_one(method):
    best = bm.LocalLevel().mle(NILE, method=method)
    np.testing.assert_allclose([best.level_sd**2, best.noise_sd**2], [1469.18, 15098.52], rtol=1e-4)
    assert best.convergence.converged
    assert (np.diff(best.convergence.trace) >= 0).all()
    assert best.convergence.trace[-1] == pytest.approx(best.log_likelihood(NILE))
    with pytest.warns(RuntimeWarning, match="has not converged after 1 iteration"):
        assert not bm.LocalLevel().mle(NILE, method=method, max_iterations=1).convergence.converged


def test_maximum_likelihood_on_the_boundary():
    y = np.tile([1.0, -1.0], 15)
    best = bm.LocalLevel().mle(y)
    assert (best.level_sd, best.noise_sd) == (0, pytest.approx(y.std(ddof=1)))
    walk = np.cumsum(np.sin(np.arange(30) / 3))
    best = bm.LocalLevel().mle(walk)
    assert (best.noise_sd, best.level_sd) == (
        0,
        pytest.approx(np.sqrt(np.mean(np.diff(walk) ** 2))),
    )


def test_posterior_by_brute_force():
    y = NILE.values[:12]
    exact = bm.LocalLevel(pm.HalfNormal.dist(80), pm.HalfNormal.dist(150), 1000, 200).posterior(y)
    steps = np.minimum.outer(np.arange(12), np.arange(12))

    def log_density(level_sd, noise_sd):
        cov = 200**2 + level_sd**2 * steps + noise_sd**2 * np.eye(12)
        fit = (y - 1000) @ np.linalg.solve(cov, y - 1000) + np.linalg.slogdet(2 * np.pi * cov)[1]
        return (
            np.log(2 / np.pi / 80 / 150) - (fit + (level_sd / 80) ** 2 + (noise_sd / 150) ** 2) / 2
        )

    evidence, means, sds = brute_force(
        log_density, np.linspace(0, 500, 101), np.linspace(1e-3, 600, 101)
    )
    assert exact.log_evidence == pytest.approx(evidence, abs=1e-5)
    np.testing.assert_allclose(exact.summary()[["mean", "sd"]].T, [means, sds], rtol=1e-4)


@pytest.mark.parametrize(("scale", "offset"), [(1e-8, 0), (1e8, 0), (1e-2, 1e7)])
def test_units_change_nothing_else(scale, offset):
    plain, moved = (bm.LocalLevel().map(y) for y in (NILE, NILE * scale + offset))
    assert moved.level_sd / scale == pytest.approx(plain.level_sd, rel=1e-5)
    assert bm.LocalLevel().posterior(NILE[:20] * scale + offset)[
        "level_sd"
    ].mean() / scale == pytest.approx(
        bm.LocalLevel().posterior(NILE[:20])["level_sd"].mean(), rel=1e-6
    )


def test_the_nile_samples_cleanly():
    idata = bm.LocalLevel().sample(NILE, random_seed=0, quiet=True)
    assert az.summary(idata, round_to=5)["r_hat"].max() <= 1.01
    assert not idata["sample_stats"]["diverging"].any()
    assert idata["posterior"].attrs["inference_library"] == "nutpie"


def test_pointwise_terms_are_one_step_ahead(fit):
    assert fit["observed_data"]["time"].values.tolist() == GAPPY.dropna().index[1:].tolist()
    np.testing.assert_array_equal(fit["constant_data"]["y"], GAPPY)
    draw = fit["posterior"].isel(chain=2, draw=7)
    spec = bm.LocalLevel(draw["level_sd"].item(), draw["noise_sd"].item())
    ahead = spec.forecast(GAPPY.loc[:1910], steps=1)
    term = stats.norm.logpdf(GAPPY[1911], ahead["y_mean"].item(), ahead["y_sd"].item())
    terms = fit["log_likelihood"]["y"].isel(chain=2, draw=7)
    assert terms.sel(time=1911) == pytest.approx(term)
    assert terms.sum() - 0.5 * np.log(2 * np.pi) == pytest.approx(spec.log_likelihood(GAPPY))


def test_arviz_is_right_with_gaps(fit):
    loo = az.loo(fit)
    assert loo.n_data_points == GAPPY.count() - 1
    assert 1 < loo.p < 3  # two parameters
    pit = (fit["posterior_predictive"]["y"] < fit["observed_data"]["y"]).mean(("chain", "draw"))
    assert stats.kstest(pit, "uniform").pvalue > 0.05
    assert az.plot_ppc_pit(fit).viz["figure"].item().axes


def test_draws_of_states_and_forecasts_average_the_exact_ones(fit):
    spec = bm.LocalLevel()
    drawn = spec.sample_forecast(spec.sample_states(fit, random_seed=1), 5, random_seed=2)
    pairs = zip(
        *(fit["posterior"][k].values.ravel()[::20] for k in ("level_sd", "noise_sd")), strict=True
    )
    specs = [bm.LocalLevel(*pair) for pair in pairs]
    smoothed = [s.smooth(GAPPY).sel(time=1900) for s in specs]
    ahead = [s.forecast(GAPPY, 5).sel(time=1975) for s in specs]
    states = drawn["posterior"]["state"].sel(time=1900).values.ravel()[::20]
    future = drawn["predictions"]["y"].sel(time=1975).values.ravel()[::20]
    for scores in (
        [
            (x - s["state_mean"].item()) / np.sqrt(s["state_cov"].item())
            for x, s in zip(states, smoothed, strict=True)
        ],
        [(x - s["y_mean"].item()) / s["y_sd"].item() for x, s in zip(future, ahead, strict=True)],
    ):
        assert stats.kstest(scores, "norm").pvalue > 1e-3
        assert stats.kstest(2 * np.array(scores), "norm").pvalue < 1e-3


def test_replicates_start_from_the_smoothed_first_state(fit):
    with pytest.raises(ValueError, match="which this spec takes as known"):
        KNOWN.sample_predictive(fit)
    fixed = fit.copy(deep=True)
    for name, value in KNOWN.parameters.items():
        fixed["posterior"][name].values[:] = value
    y = bm.LocalLevel().sample_predictive(fixed, random_seed=1)["predictions"]["y"]
    first = KNOWN.smooth(GAPPY).isel(time=0)
    for step in (0, 99):
        sd = np.sqrt(first["state_cov"].item() + step * 1469.1 + 15099)
        assert (
            stats.kstest(
                y[..., step].values.ravel(), stats.norm(first["state_mean"].item(), sd).cdf
            ).pvalue
            > 1e-3
        )


def test_a_diffuse_start_has_no_evidence_and_no_draws():
    with pytest.raises(ValueError, match="diffuse start"):
        _ = bm.LocalLevel(noise_sd=100).posterior(NILE).log_evidence
    with pytest.raises(ValueError, match="diffuse start has no draws"):
        KNOWN.simulate(10)
    assert np.isnan(KNOWN.simulate(like=GAPPY, random_seed=0)["y"]).sum() == 21
    assert KNOWN.log_likelihood([np.nan] * 3) == 0
    assert np.isinf(KNOWN.filter(GAPPY)["state_cov"][0])


def test_uneven_times_are_gaps():
    seen = GAPPY.dropna()
    assert KNOWN.log_likelihood(seen, times=seen.index) == pytest.approx(
        KNOWN.log_likelihood(GAPPY)
    )
    days = pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(seen.index, "D")
    assert KNOWN.log_likelihood(seen.values, times=days) == pytest.approx(
        KNOWN.log_likelihood(GAPPY)
    )
    ahead = KNOWN.forecast(seen, times=seen.index, future_times=[1973, 1980])
    np.testing.assert_allclose(ahead["y_sd"], KNOWN.forecast(GAPPY, 10)["y_sd"][[2, 9]])


def test_dropped_rows_are_noticed():
    with pytest.warns(UserWarning, match="skips from 19 to 40"):
        KNOWN.log_likelihood(GAPPY.reset_index(drop=True).dropna())


def test_groups_may_interleave():
    y, groups = NILE.values[:30], np.array(list("ab" * 10 + "a" * 10))
    parts = [y[groups == label] for label in "ab"]
    assert KNOWN.log_likelihood(y, groups=groups) == pytest.approx(
        sum(map(KNOWN.log_likelihood, parts))
    )
    smoothed, ahead = KNOWN.smooth(y, groups=groups), KNOWN.forecast(y, 2, groups=groups)
    np.testing.assert_allclose(
        smoothed["state_mean"][groups == "b"], KNOWN.smooth(parts[1])["state_mean"]
    )
    assert ahead["group"].values.tolist() == list("aabb")
    np.testing.assert_allclose(ahead["y_sd"][2:], KNOWN.forecast(parts[1], 2)["y_sd"])


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2021-03-20", periods=9, freq="D", tz="Europe/Paris"),
        pd.date_range("2021-03-01", periods=9, freq="B"),
        pd.DatetimeIndex(pd.date_range("2020-01-31", periods=9, freq="ME").values),
        pd.DatetimeIndex([f"2020-{month:02}-15" for month in range(1, 10)]),
        pd.period_range("2020Q1", periods=9, freq="Q"),
        pd.to_timedelta(np.arange(9), "h"),
        pd.Index(np.arange(9) / 4 + 1990, name="year"),
    ],
)
def test_a_regular_index_continues_even_from_a_file(index, tmp_path):
    from bayesmodels._input.labels import decode

    y = pd.Series(NILE.values[:7], index[:7])
    assert KNOWN.forecast(y, 2).indexes["time"].tolist() == index[7:].tolist()
    bm.LocalLevel().sample(
        y, draws=5, chains=1, random_seed=0, quiet=True, compute_convergence_checks=False
    ).to_netcdf(tmp_path / "f.nc")
    with xr.open_datatree(tmp_path / "f.nc") as saved:
        assert (
            decode(bm.LocalLevel().sample_forecast(saved, 2)["predictions"]["time"]).tolist()
            == index[7:].tolist()
        )


@pytest.mark.parametrize(
    "y",
    [
        [3, None, 5, 4],
        np.ma.array([3, 99, 5, 4], mask=[0, 1, 0, 0]),
        np.array([[3], [np.nan], [5], [4]], dtype="float32"),
        pd.Series([3, pd.NA, 5, 4], dtype="Int64"),
        pd.DataFrame({"a": pd.array([3, None, 5, 4], dtype="Float64")}),
        pl.Series([3, None, 5, 4]),
        pl.DataFrame({"a": [3, None, 5, 4]}),
        xr.DataArray([3, np.nan, 5, 4], dims="t"),
    ],
)
def test_forms_of_a_series(y):
    assert KNOWN.log_likelihood(y) == KNOWN.log_likelihood(np.array([3, np.nan, 5, 4]))


DAYS = pd.date_range("2020-01-01", periods=5)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: bm.LocalLevel().sample(), TypeError, "y is needed"),
        (lambda: bm.LocalLevel().sample([]), ValueError, "y must have at least one row"),
        (lambda: bm.LocalLevel().sample([1, np.inf]), ValueError, "y must be finite"),
        (lambda: bm.LocalLevel().sample(["a"]), TypeError, "y must hold numbers"),
        (lambda: bm.LocalLevel().sample([2, 2, 2]), ValueError, "values of y that vary"),
        (lambda: bm.LocalLevel().sample(np.ones((5, 2))), ValueError, "y must be one series"),
        (lambda: bm.LocalLevel().sample(NILE, drawz=1), TypeError, "got drawz="),
        (lambda: bm.LocalLevel().sample(NILE, draws=0), ValueError, "draws must be"),
        (lambda: bm.LocalLevel().sample(NILE, random_seed="a"), TypeError, "random_seed must be"),
        (lambda: bm.LocalLevel(-1), ValueError, "level_sd must be zero or positive; got -1"),
        (lambda: bm.LocalLevel().smooth(NILE), ValueError, "no value for level_sd, noise_sd"),
        (lambda: bm.LocalLevel(0, 0).smooth(NILE), ValueError, "y is impossible"),
        (lambda: KNOWN.forecast(NILE, 0), ValueError, "steps must be"),
        (lambda: KNOWN.forecast(NILE, 10**12), ValueError, "over the limit"),
        (
            lambda: KNOWN.smooth(NILE, groups=[1, 2]),
            ValueError,
            "groups must have one row for each",
        ),
        (lambda: KNOWN.smooth([1, 2], times=[2, 1]), ValueError, "times must run forwards"),
        (lambda: KNOWN.smooth(NILE.drop(1900)), ValueError, "got 1901 right after 1899"),
        (lambda: KNOWN.smooth(pd.Series(1.0, DAYS.delete(2))), ValueError, "evenly spaced"),
        (lambda: KNOWN.smooth(pd.Series(1.0, DAYS[::-1])), ValueError, "must run forwards"),
        (
            lambda: bm.LocalLevel(*[pm.HalfNormal.dist(1)] * 2).posterior([2, 2, 2, 2]),
            ValueError,
            "improper",
        ),
        (
            lambda: bm.LocalLevel(*[pm.HalfNormal.dist(1)] * 2).mle([2, 2, 2, 2]),
            ValueError,
            "does not exist",
        ),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call()
