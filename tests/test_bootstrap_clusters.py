"""The bootstrap of whole clusters, and within strata."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from scipy import stats

from bayesmodels.bootstrap import bayesian, block, nonparametric

RNG = np.random.default_rng(0)
SIZES = np.array([1, 2, 3, 4, 5, 6, 2, 3, 7, 1, 4, 2])
SUBJECT = RNG.permutation(np.repeat(np.arange(12), SIZES))  # unequal, and interleaved
Y = RNG.lognormal(size=12)[SUBJECT] + 0.1 * RNG.normal(size=len(SUBJECT))
SITE = (SUBJECT >= 5).astype(int)
NAMES = np.array(list("lkjihgfedcba"))[SUBJECT]
FRAME = pd.DataFrame({"y": Y, "subject": NAMES})
ROWS = np.arange(len(Y))


def run(statistic, *data, method=nonparametric, draws=8, **options):
    return method(statistic, *data, draws=draws, random_seed=0, **options)


def matches(result, standard_error):
    """Whether the replicates' variance is within four of its standard errors of the square."""
    squares = (result.replicates - result.replicates.mean()) ** 2
    return abs(squares.mean() - standard_error**2) < 4 * stats.sem(squares)


def difference(y, arm, weights=None):
    weights = np.ones(len(y)) if weights is None else weights
    means = np.bincount(arm, weights * y) / np.bincount(arm, weights)
    return means[1] - means[0]


def scipy_bca(samples, statistic, result):
    """SciPy's interval from our replicates, with its own jackknife."""
    ours = SimpleNamespace(bootstrap_distribution=result.replicates)
    found = stats.bootstrap(
        samples, statistic, n_resamples=0, bootstrap_result=ours, confidence_level=0.89
    )
    return tuple(found.confidence_interval)


def test_sleep_study_by_rows_and_by_subjects(case):
    frame = case("sleepstudy").data
    y = frame["Reaction"].to_numpy()
    by_rows = run(np.mean, y, draws=1000)
    by_subjects = run(np.mean, y, groups=frame["Subject"], draws=1000)
    assert matches(by_rows, 4.19)
    assert matches(by_subjects, 9.05 * np.sqrt(17 / 18))  # 9.05 has the divisor 17
    assert not matches(by_subjects, 4.19)


def test_a_total_varies_as_its_clusters_do():
    totals = np.bincount(SUBJECT, Y)
    result = run(np.sum, Y, groups=SUBJECT, draws=1000)
    assert matches(result, np.sqrt(12 * totals.var()))
    assert not matches(result, np.sqrt(len(Y) * Y.var()))
    assert result.distinct_share == pytest.approx(1 - (11 / 12) ** 12, abs=0.02)


def test_clusters_are_drawn_whole_and_within_their_strata():
    def counts(rows):
        return np.bincount(rows, minlength=len(Y))

    firsts = np.unique(SUBJECT, return_index=True)[1]
    by_row = run(counts, ROWS, groups=SUBJECT, strata=SITE, draws=30).replicates
    times = by_row[:, firsts]
    assert (by_row == times[:, SUBJECT]).all()
    assert (times[:, :5].sum(axis=1) == 5).all()
    assert (times[:, 5:].sum(axis=1) == 7).all()
    assert times.std(axis=0).all()
    free = run(counts, ROWS, groups=SUBJECT, draws=30).replicates[:, firsts]
    assert not (free[:, :5].sum(axis=1) == 5).all()


def test_a_row_is_replaced_from_its_own_stratum():
    assert (run(np.copy, SITE, strata=SITE).replicates == SITE).all()
    assert not (run(np.copy, SITE).replicates == SITE).all()


def test_two_samples_agree_with_scipy():
    a, b = Y[:7] ** 2, Y[7:] + 50
    y, arm = np.concatenate([a, b]), np.repeat([0, 1], [len(a), len(b)])
    result = run(difference, y, arm, strata=arm, draws=999)
    assert matches(result, np.sqrt(a.var() / len(a) + b.var() / len(b)))
    expected = scipy_bca((a, b), lambda a, b: b.mean() - a.mean(), result)
    assert result.interval(method="bca") == pytest.approx(expected, rel=1e-9)
    assert run(difference, y, arm, draws=2).acceleration != pytest.approx(result.acceleration)


@pytest.mark.parametrize("strata", [None, SITE])
def test_bca_leaves_out_clusters_as_scipy_does_their_numbers(strata):
    def mean_of(*samples):
        kept = np.concatenate(samples).astype(int)
        return np.bincount(SUBJECT, Y)[kept].sum() / SIZES[kept].sum()

    samples = [np.arange(12)] if strata is None else [np.arange(5), np.arange(5, 12)]
    result = run(np.mean, Y, groups=SUBJECT, strata=strata, draws=199)
    assert result.interval(method="bca") == pytest.approx(scipy_bca(samples, mean_of, result))
    assert run(np.mean, Y, strata=strata).acceleration != pytest.approx(result.acceleration)
    weighted = run(np.average, Y, method=bayesian, groups=SUBJECT, strata=strata)
    assert weighted.acceleration == pytest.approx(result.acceleration)


def test_a_small_stratum_keeps_its_skewness_beside_a_large_one():
    small, large = Y[:10] ** 2, np.random.default_rng(1).normal(size=3000)
    y, arm = np.concatenate([large, small]), np.repeat([0, 1], [3000, 10])
    parts = [(large.mean() - large) / 3000, (small - small.mean()) / 10]
    d = np.concatenate(parts)
    expected = np.sum(d**3) / np.sum(d**2) ** 1.5 / 6
    assert abs(expected) > 0.01
    assert run(difference, y, arm, strata=arm).acceleration == pytest.approx(expected, rel=0.01)


def test_bayesian_weights_belong_to_clusters_and_strata():
    def weights(**design):
        return run(lambda y, weights: weights, Y, method=bayesian, draws=400, **design).replicates

    firsts = np.unique(SUBJECT, return_index=True)[1]
    w = weights(groups=SUBJECT, strata=SITE)
    assert np.allclose(w.sum(axis=1), 1)
    assert (w == w[:, firsts][:, SUBJECT]).all()
    first, second = np.split(w[:, firsts], [5], axis=1)
    assert np.allclose(first.sum(axis=1) / second.sum(axis=1), 5 / 7)
    share = first[:, 0] / first.sum(axis=1)
    assert stats.kstest(share, stats.beta(1, 4).cdf).pvalue > 1e-4
    assert stats.kstest(share, stats.beta(1, 11).cdf).pvalue < 1e-4
    assert np.allclose(weights(strata=SITE) @ SITE, SITE.mean())
    assert not np.allclose(weights() @ SITE, SITE.mean())


def test_constant_strata_give_a_width_of_zero():
    result = run(np.average, 0.1 + SITE / 3, method=bayesian, strata=SITE)
    assert "zero width" in result.notes[0]


@pytest.mark.parametrize(
    "groups",
    [
        list(NAMES),
        SUBJECT / 3,
        pd.Categorical(NAMES, categories=list("zabcdefghijkl")),
        pl.Series(NAMES, dtype=pl.Categorical),
        pl.DataFrame({"subject": SUBJECT}),
        pd.to_datetime(SUBJECT, unit="D"),
        pd.MultiIndex.from_arrays([SITE, SUBJECT % 7]),
    ],
)
def test_labels_of_any_type_give_the_same_resamples(groups):
    for name, keep in [("groups", ROWS), ("strata", ROWS[SIZES[SUBJECT] > 1])]:
        labels = [groups[i] for i in keep] if isinstance(groups, list) else groups[keep]
        found = run(np.mean, Y[keep], **{name: labels}).replicates
        assert (found == run(np.mean, Y[keep], **{name: SUBJECT[keep]}).replicates).all()


def mean_of_means(y, subject):
    codes = np.unique(np.asarray(subject), return_inverse=True)[1]
    return np.mean(np.bincount(codes, np.asarray(y)) / np.bincount(codes))


def of_columns(table):
    return mean_of_means(table["y"], table["subject"])


def of_level(y):
    return mean_of_means(y, y.index.get_level_values("subject"))


def of_coordinate(y):
    return mean_of_means(y, y["subject"])


HOLDERS = {
    "array": (mean_of_means, Y, NAMES),
    "matrix": (lambda x: mean_of_means(*x.T), np.column_stack([Y, SUBJECT])),
    "series": (mean_of_means, Y, FRAME["subject"]),
    "column": (of_columns, FRAME),
    "categorical": (of_columns, FRAME.astype({"subject": "category"})),
    "index": (of_level, FRAME.set_index("subject")["y"]),
    "level": (of_level, FRAME.set_index("subject", append=True)["y"]),
    "polars": (of_columns, pl.DataFrame({"y": Y, "subject": NAMES})),
    "polars series": (mean_of_means, Y, pl.Series(NAMES, dtype=pl.Enum(sorted(set(NAMES))))),
    "coordinate": (of_coordinate, xr.DataArray(Y, {"subject": ("row", NAMES)}, "row")),
    "dimension": (of_coordinate, xr.DataArray(Y, {"subject": NAMES})),
    "its labels": (mean_of_means, Y, xr.DataArray(Y, {"subject": SUBJECT})["subject"]),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_cluster_drawn_twice_counts_as_two(holder):
    groups = SUBJECT if holder in ("matrix", "its labels") else NAMES
    means = (np.bincount(SUBJECT, Y) / SIZES)[pd.unique(SUBJECT)]
    expected = run(np.mean, means).replicates
    assert np.allclose(run(*HOLDERS[holder], groups=groups).replicates, expected)
    assert not np.allclose(run(*HOLDERS[holder], groups=groups, relabel=False).replicates, expected)


def test_new_labels_stay_in_their_stratum():
    def strays(subject, site):
        return np.sum((subject >= 5) != site)

    assert not run(strays, SUBJECT, SITE, groups=SUBJECT, strata=SITE).replicates.any()
    assert run(strays, SUBJECT, SITE, groups=SUBJECT, relabel=True).replicates.any()


def test_labels_that_are_looked_up_are_kept():
    subject, baseline = np.repeat(np.arange(10), 4), np.arange(10.0) ** 2

    def change(y, subject):  # with equal sizes, the same for any order of all the labels
        return np.mean(y - baseline[subject])

    expected = run(np.mean, Y - baseline[subject], groups=subject).replicates
    with pytest.warns(UserWarning, match="grouping by it merges"):
        assert np.allclose(run(change, Y, subject, groups=subject).replicates, expected)
    assert np.allclose(run(change, Y, subject, groups=subject, relabel=False).replicates, expected)
    forced = run(change, Y, subject, groups=subject, relabel=True)
    assert not np.allclose(forced.replicates, expected)


def test_a_join_on_the_index_takes_each_row_once():
    def joined(rows):
        return rows.join(rows["y"].rename("z"))["y"].mean()

    expected = run(np.mean, Y, groups=NAMES).replicates
    assert np.allclose(run(joined, FRAME, groups=NAMES).replicates, expected)
    assert not np.allclose(run(joined, FRAME, groups=NAMES, index="keep").replicates, expected)


def test_the_result_is_shared_out_saved_and_plotted():
    result = run(of_columns, FRAME, groups=FRAME["subject"], strata=SITE)
    with ThreadPoolExecutor(2) as pool:
        shared = run(of_columns, FRAME, groups=FRAME["subject"], strata=SITE, executor=pool)
    assert (shared.replicates == result.replicates).all()
    saved = pickle.loads(pickle.dumps(result))
    assert (saved.n_clusters, saved.n_strata, saved.acceleration) == (12, 2, result.acceleration)
    assert "cluster bootstrap, 8 replicates, 12 clusters, 2 strata;" in repr(saved)
    assert saved.to_datatree().attrs["kind"] == "stratified nonparametric cluster bootstrap"
    (ax,) = saved.plot(run(np.mean, Y))
    assert {saved.kind, "nonparametric bootstrap"} <= set(ax.get_legend_handles_labels()[1])


def test_few_units_are_noted():
    assert "2 rows per stratum" in run(np.mean, Y, strata=ROWS // 2).notes[0]
    assert "18% too small" in run(np.mean, Y, groups=ROWS % 3).notes[0]
    assert not run(np.mean, Y, groups=SUBJECT, draws=99).notes


@pytest.mark.parametrize("method", [nonparametric, bayesian])
@pytest.mark.parametrize("name", ["groups", "strata"])
@pytest.mark.parametrize(
    ("labels", "error", "message"),
    [
        ("subject", TypeError, "Pass the column itself"),
        (SITE[1:], ValueError, "each of the 40 rows"),
        (FRAME, ValueError, r"got shape \(40, 2\)"),
        ([*NAMES[1:], None], ValueError, "missing label at position 39"),
        (pl.Series([None, *range(39)]), ValueError, "missing label at position 0"),
        (pd.Series(SITE)[::-1], ValueError, "same index"),
    ],
)
def test_bad_labels_are_refused(method, name, labels, error, message):
    with pytest.raises(error, match=f"^{name} .*{message}"):
        method(np.average, FRAME["y"], **{name: labels})


@pytest.mark.parametrize(
    ("design", "error", "message"),
    [
        ({"groups": ["a"] * 40}, ValueError, "at least 2 clusters.*only 'a'"),
        ({"strata": SUBJECT}, ValueError, "at least 2 rows.*2 of the 12 strata"),
        ({"groups": NAMES, "strata": NAMES == "a"}, ValueError, "at least 2 clusters.*1 in True"),
        ({"groups": SUBJECT, "strata": ROWS % 2}, ValueError, "must lie in one of the strata"),
        ({"groups": FRAME["subject"], "strata": pd.Series(SITE)[::-1]}, ValueError, "same index"),
        ({"groups": SUBJECT, "relabel": True}, ValueError, "needs the labels among the data"),
        ({"groups": SUBJECT, "relabel": "yes"}, TypeError, "relabel must be True or False"),
        ({"relabel": False}, TypeError, "got no groups"),
    ],
)
def test_a_design_that_cannot_be_resampled_is_refused(design, error, message):
    with pytest.raises(error, match=message):
        nonparametric(np.mean, Y, **design)


def test_other_refusals_name_their_cause():
    with pytest.raises(ValueError, match="stack them and pass strata="):
        nonparametric(difference, Y[:7], Y[7:])
    with pytest.raises(TypeError, match="groups"):
        block(np.mean, Y, groups=SUBJECT)
    by_pairs = run(lambda y: y.reshape(40).mean(), Y, groups=ROWS // 2)
    with pytest.raises(ValueError, match="with a cluster left out"):
        _ = by_pairs.acceleration
