import pickle
import tracemalloc

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from scipy import signal, stats

import bayesmodels as bm
from bayesmodels.bootstrap import _blocks, bayesian, block, nonparametric, predictive

SKEWED = np.random.default_rng(0).exponential(size=30)


def correlation(a, b):
    a, b = a - a.mean(), b - b.mean()
    return a @ b / np.sqrt((a @ a) * (b @ b))


def ar1(phi, n, seed):
    return signal.lfilter([1], [1, -phi], np.random.default_rng(seed).normal(size=n + 200))[200:]


@pytest.mark.parametrize(
    ("name", "statistic", "columns"),
    [("bootstrap_law_school", correlation, ["LSAT", "GPA"]), ("bootstrap_spatial", np.var, ["A"])],
)
def test_reference_cases(case, name, statistic, columns):
    found, draws = case(name), 20_000
    data = [found.data[column].to_numpy() for column in columns]
    result = nonparametric(statistic, *data, draws=draws, random_seed=0)
    assert result.estimate == pytest.approx(found.reference["estimate"], rel=1e-9)
    assert result.acceleration == pytest.approx(found.reference["acceleration"], rel=1e-9)

    def agrees(value, key):
        known = {k: np.array(v) for k, v in found.reference["monte_carlo"][key].items()}
        error = np.hypot(known["mcse"], known["sd_between_runs_of_10000"] * np.sqrt(1e4 / draws))
        return np.all(np.abs(np.array(value) - known["value"]) < 4 * error)

    assert agrees(result.standard_error, "standard_error")
    assert agrees(result.bias, "bias")
    assert agrees(result.interval(0.9), "percentile_90")
    assert agrees(result.interval(0.9, method="bca"), "bca_90")
    assert not agrees(result.interval(0.9), "bca_90")


@pytest.mark.parametrize("method", ["percentile", "basic", "BCa"])
@pytest.mark.parametrize("data", [SKEWED, np.r_[np.ones(5), np.zeros(27)]], ids=["smooth", "tied"])
def test_intervals_are_scipys_on_the_same_replicates(method, data):
    result = nonparametric(np.mean, data, draws=999, random_seed=1)
    theirs = stats.bootstrap((data,), np.mean, n_resamples=9, method="percentile", rng=0)
    theirs.bootstrap_distribution = result.replicates
    theirs = stats.bootstrap(
        (data,), np.mean, n_resamples=0, bootstrap_result=theirs, method=method
    )
    assert result.interval(0.95, method) == pytest.approx(
        tuple(theirs.confidence_interval), rel=1e-12
    )
    assert result.standard_error == pytest.approx(theirs.standard_error)


def test_mean_has_its_ideal_standard_error_and_share_of_rows():
    n, draws = len(SKEWED), 9999
    result = nonparametric(np.mean, SKEWED, random_seed=2)
    assert result.standard_error == pytest.approx(
        SKEWED.std() / np.sqrt(n), rel=4 / np.sqrt(2 * draws)
    )
    assert result.distinct_share == pytest.approx(1 - (1 - 1 / n) ** n, abs=0.003)
    assert (result.failed, result.complete, result.notes) == (0, True, ())
    assert "63." in repr(result)
    assert "<table" in result._repr_html_()


@pytest.mark.parametrize(
    "make",
    [
        list,
        lambda x: pd.Series(x, index=np.arange(30)[::-1]),
        lambda x: pd.Series(x, dtype="Float64"),
        pl.Series,
        np.ma.masked_array,
        lambda x: xr.DataArray(x, dims="row"),
    ],
)
def test_every_kind_of_column_gives_the_same_replicates(make):
    expected = nonparametric(np.mean, SKEWED, draws=20, random_seed=3).replicates
    result = nonparametric(lambda x: x.mean(), make(SKEWED), draws=20, random_seed=3)
    assert result.replicates == pytest.approx(expected)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, dict])
def test_rows_stay_together(table):
    frame = table({"a": SKEWED, "b": 2 * SKEWED, "label": list("xyz") * 10})

    def slopes(rows, other):
        return (rows["b"] / rows["a"]).max(), np.max(other / rows["a"].to_numpy())

    result = nonparametric(slopes, frame, 4 * SKEWED, draws=10, random_seed=0)
    assert np.array_equal(result.replicates, np.tile([2.0, 4.0], (10, 1)))


def test_vectors_and_named_entries_keep_their_form():
    def run(statistic):
        return nonparametric(statistic, SKEWED, draws=200, random_seed=4)

    mean, vector = run(np.mean), run(lambda x: [x.mean(), x.std()])
    assert isinstance(mean.estimate, float)
    assert vector.replicates.shape == (200, 2)
    assert np.array(vector.interval(0.8, "bca"))[:, 0] == pytest.approx(mean.interval(0.8, "bca"))
    named = run(lambda x: {"mean": x.mean(), "ends": np.quantile(x, [0.1, 0.9])})
    assert list(named.standard_error.index) == ["mean", "ends[0]", "ends[1]"]
    assert named["mean"].interval(0.8, "bca") == pytest.approx(mean.interval(0.8, "bca"))
    assert named["ends"].bias.shape == (2,)


def test_entries_are_matched_by_name_not_position():
    votes = pd.Series(list("ab") * 20 + ["a"] * 2)
    sorted_by_count, fixed = (
        nonparametric(statistic, votes, draws=50, random_seed=5)
        for statistic in (pd.Series.value_counts, lambda v: (v == "a").sum())
    )
    assert np.array_equal(sorted_by_count["a"].replicates, fixed.replicates)
    assert fixed.replicates.min() < 21


def test_a_statistic_that_writes_to_its_input_changes_nothing():
    def median(x):
        x.sort()
        x -= 1
        return x[15] + 1

    data = SKEWED.copy()
    result = nonparametric(median, data, draws=50, random_seed=0)
    tame = nonparametric(lambda x: np.sort(x)[15], SKEWED, draws=50, random_seed=0)
    assert np.array_equal(data, SKEWED)
    assert result.replicates == pytest.approx(tame.replicates)


@pytest.mark.parametrize("bootstrap", [nonparametric, bayesian, block])
@pytest.mark.parametrize("method", ["percentile", "basic", "bca"])
def test_constant_data_have_zero_width_and_a_reason(bootstrap, method):
    result = bootstrap(np.average, np.full(7, 0.1), draws=30, random_seed=0)
    assert result.interval(0.9, method) == (result.estimate, result.estimate)
    assert (result.standard_error, result.bias) == (0, 0)
    assert "constant" in result.notes[0]
    assert result.notes[0] in repr(result)


def test_failures_are_counted_and_told():
    def fussy(x):
        if x[0] > 2:
            raise ZeroDivisionError("too big")
        return np.nan if x[1] > 2 else x.mean()

    firsts = nonparametric(lambda x: x[:2], SKEWED, draws=300, random_seed=6).replicates
    with pytest.warns(RuntimeWarning, match="of 300 replicates failed"):
        result = nonparametric(fussy, SKEWED, draws=300, random_seed=6)
    assert result.failures == {
        "ZeroDivisionError: too big": np.sum(firsts[:, 0] > 2),
        "the result was not finite": np.sum((firsts[:, 0] <= 2) & (firsts[:, 1] > 2)),
    }
    assert len(result.replicates) + result.failed == 300
    assert "too big" in repr(result)


def test_bca_says_when_it_does_not_exist():
    result = nonparametric(lambda x: len(set(x)), SKEWED, draws=50, random_seed=0)
    with pytest.raises(ValueError, match="one side of the estimate"):
        result.interval(method="bca")
    result = nonparametric(lambda x: x @ np.ones(30), SKEWED, draws=50, random_seed=0)
    with pytest.raises(ValueError, match="with a row left out"):
        result.interval(method="bca")


def test_grouped_jackknife_of_many_sorted_rows():
    x = np.sort(np.random.default_rng(0).lognormal(size=6000))
    result = nonparametric(np.mean, x, draws=2, random_seed=0)
    assert result.acceleration == pytest.approx(stats.skew(x) / (6 * np.sqrt(len(x))), rel=0.1)


def test_memory_does_not_grow_with_the_resamples():
    x = np.arange(20_000.0)
    tracemalloc.start()
    nonparametric(np.mean, x, draws=500, random_seed=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * x.nbytes


def test_bayesian_bootstrap_of_flips_is_a_beta():
    result = bayesian(np.average, [1] * 3 + [0] * 9, draws=4000, random_seed=7)
    assert stats.kstest(result.replicates, stats.beta(3, 9).cdf).pvalue > 1e-3
    assert stats.kstest(result.replicates, stats.beta(4, 10).cdf).pvalue < 1e-3
    assert result.acceleration == pytest.approx(0.5 / (6 * np.sqrt(12 * 0.25 * 0.75)))


@pytest.mark.parametrize("scheme", _blocks.SCHEMES)
def test_blocks_see_the_dependence_that_rows_miss(scheme):
    x, truth = ar1(0.7, 4000, seed=0), 1 / (0.3 * np.sqrt(4000))
    result = block(np.mean, x, scheme=scheme, draws=500, random_seed=0)
    assert result.standard_error == pytest.approx(truth, rel=0.25)
    assert nonparametric(np.mean, x, draws=200, random_seed=0).standard_error < 0.5 * truth
    low, high = result.interval(0.9, "bca")
    assert high - low == pytest.approx(2 * 1.645 * result.standard_error, rel=0.2)


def test_circular_blocks_have_their_exact_variance():
    x, length, draws = ar1(0.5, 60, seed=1), 6, 6000
    means = [np.roll(x, -start)[:length].mean() for start in range(60)]
    result = block(np.mean, x, length=length, draws=draws, random_seed=0)
    assert result.standard_error == pytest.approx(
        np.std(means) / np.sqrt(10), rel=4 / np.sqrt(2 * draws)
    )


def test_blocks_are_runs_of_the_stated_length():
    def breaks(scheme):
        rows = block(np.asarray, np.arange(103), length=5, scheme=scheme, draws=200, random_seed=0)
        return np.diff(rows.replicates), np.diff(rows.replicates) % 103 != 1

    inside = np.arange(1, 103) % 5 != 0
    assert (breaks("moving")[0][:, inside] == 1).all()
    assert set(breaks("circular")[0][:, inside].ravel()) == {1, -102}
    assert breaks("stationary")[1][:, inside].mean() == pytest.approx(0.2, abs=0.015)


def test_block_length_nears_the_theoretical_best():
    n, phi = 200_000, 0.6
    best = (n * (2 * phi / (1 - phi**2)) ** 2) ** (1 / 3)
    x = ar1(phi, n, seed=2)
    assert _blocks.best_length(x, "stationary") == pytest.approx(best, rel=0.1)
    assert _blocks.best_length(1e-170 * x, "circular") == pytest.approx(
        1.5 ** (1 / 3) * best, rel=0.1
    )
    assert _blocks.best_length(ar1(0, 500, seed=2), "circular") <= 4


def test_a_block_resample_keeps_the_series_clock():
    flow = bm.datasets.nile()
    result = block(lambda y: y.index.equals(flow.index), flow, draws=5, random_seed=0)
    assert result.replicates.all()


@pytest.fixture
def tree():
    draws = np.random.default_rng(0).normal(size=(2, 500, 25))
    observed = np.linspace(-1.7, 2.3, 25)
    return az.from_dict({"posterior_predictive": {"z": draws}, "observed_data": {"z": observed}})


def test_predictive_statistic_and_its_tail(tree):
    result = predictive(np.mean, tree)
    means = tree["posterior_predictive"]["z"].values.mean(axis=-1).ravel()
    assert result.estimate == pytest.approx(0.3)
    assert result.replicates == pytest.approx(means)
    assert result.tail_probability == pytest.approx(np.mean(means >= 0.3))
    assert result.tail_probability == pytest.approx(stats.norm.sf(1.5), abs=0.03)
    assert "tail_probability" in repr(result)
    with pytest.raises(ValueError, match="other methods are for confidence intervals"):
        result.interval(method="basic")


def test_predictive_leaves_gaps_out_of_both_sides(tree):
    y = tree["observed_data"]["z"].values.copy()
    y[:5] = np.nan
    result = predictive(lambda z: [len(z), z.mean()], tree, y)
    assert (result.replicates[:, 0] == 20).all()
    assert result.estimate == pytest.approx([20, np.nanmean(y)])


def test_result_converts_saves_and_pickles(tmp_path):
    result = nonparametric(
        lambda x: {"mean": x.mean(), "ends": np.quantile(x, [0.1, 0.9])}, SKEWED, draws=99
    )
    tree = result.to_datatree()
    summary = az.summary(tree, kind="stats", round_to="none")
    assert summary["sd"].to_dict() == pytest.approx(result.standard_error.to_dict())
    tree.to_netcdf(tmp_path / "result.nc")
    again = pickle.loads(pickle.dumps(result))
    pd.testing.assert_frame_equal(again.summary(0.9, "bca"), result.summary(0.9, "bca"))


def test_plot_lays_replicates_over_posteriors_and_each_other(tree):
    flips = [1] * 6 + [0] * 14
    result, exact = nonparametric(np.mean, flips, draws=500), bm.Coin().posterior(flips)
    ax = plt.subplots()[1]
    assert result.plot(exact, exact.sample(500), ax=ax) == [ax]
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    assert labels == ["nonparametric bootstrap", "exact posterior", "sampled posterior", "estimate"]
    x, density = ax.lines[0].get_data()
    assert density == pytest.approx(stats.beta(7, 15).pdf(x))
    heights, edges, _ = ax.patches[0].get_data()
    assert np.diff(edges) == pytest.approx(0.05)
    assert heights @ np.diff(edges) == pytest.approx(1, abs=0.01)

    (ax,) = predictive(np.mean, tree).plot(result)
    assert "P(replicated" in ax.get_title()
    with pytest.raises(ValueError, match="name="):
        result.plot(exact, var_name="mu")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nonparametric(SKEWED, np.mean), TypeError, "data must be an array"),
        (lambda: nonparametric("mean", SKEWED), TypeError, "statistic must be a function"),
        (lambda: nonparametric(np.mean), TypeError, "data are needed"),
        (lambda: nonparametric(np.mean, []), ValueError, "at least 2 rows"),
        (lambda: nonparametric(np.mean, (SKEWED,)), ValueError, "not in a tuple"),
        (lambda: nonparametric(np.mean, [1, np.nan]), ValueError, "finite on the data"),
        (lambda: nonparametric(lambda x: None, SKEWED), TypeError, "must return numbers"),
        (lambda: nonparametric(np.dot, SKEWED, SKEWED[1:]), ValueError, r"data\[1\].*got 29"),
        (
            lambda: nonparametric(np.dot, pd.Series(SKEWED), pd.Series(SKEWED)[::-1]),
            ValueError,
            "same index",
        ),
        (lambda: nonparametric(np.mean, SKEWED, draws=1), ValueError, "draws"),
        (lambda: nonparametric(np.mean, SKEWED, draws=10**10), ValueError, "GiB"),
        (lambda: nonparametric(np.mean, SKEWED, executor=4), TypeError, "executor"),
        (lambda: nonparametric(np.mean, SKEWED, draws=9).interval(90), ValueError, "prob"),
        (lambda: nonparametric(np.mean, SKEWED, draws=9).interval(0.9, "t"), ValueError, "method"),
        (lambda: bayesian(np.mean, SKEWED), TypeError, "weights="),
        (lambda: block(np.mean, SKEWED, length=30), ValueError, "length"),
        (lambda: block(np.mean, SKEWED, scheme="wild"), ValueError, "scheme"),
        (lambda: predictive(np.mean, SKEWED), TypeError, "DataTree"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
