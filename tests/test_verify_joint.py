"""`verify` on the whole posterior, with every kind of answer and several samplers."""

import pickle

import arviz as az
import numpy as np
import pytest
import xarray as xr
from scipy import stats

import bayesmodels as bm
from tests.oracles import joint_draws as shapes


def tree(draws):
    return az.from_dict({"posterior": draws})


def scores(seed, rho=0.5, draws=1000):
    return shapes.scores(np.random.default_rng(seed), rho, draws)


def trusted(shape, draws=2500):
    return tree(shape(scores(0, rho=0, draws=draws)))


def as_vector(draws):
    return tree({"w": np.stack(list(draws.values()), axis=-1)})


RIDGE = {"w": stats.multivariate_normal([1, 0], [[1, -0.196], [-0.196, 0.04]])}


@pytest.mark.parametrize("label", shapes.FAULTS)
def test_each_fault_is_caught_and_right_draws_pass(label):
    (shape, fault), z = shapes.FAULTS[label], scores(1)
    assert bm.verify(tree(shape(z)), trusted(shape)).passed
    assert not bm.verify(tree(fault(z, np.random.default_rng(2))), trusted(shape)).passed


def test_a_reversed_correlation_shows_in_joint_and_not_in_table():
    report = bm.verify(as_vector(shapes.ridge(scores(1), 0.98)), RIDGE)
    assert (report.table["verdict"] == "ok").all()
    row = report.joint.loc["corr(w[0], w[1])"]
    assert (row["exact"], row["sampled"]) == pytest.approx((-0.98, 0.98), abs=0.005)
    assert "correlation off: corr(w[0], w[1])" in report.verdict
    assert [ax.get_ylabel() for ax in report.plot()] == ["density", "density", "w[1]"]


def test_dependence_without_correlation_is_seen():
    draws = shapes.shuffled(shapes.funnel(scores(1)), np.random.default_rng(2))
    verdicts = bm.verify(tree(draws), trusted(shapes.funnel)).joint["verdict"]
    assert verdicts["corr(log_sd, x1)"] == "ok"
    assert verdicts["corr(log_sd, |x1|)"] == "dependence off"


def test_a_wrong_marginal_is_not_put_down_to_dependence():
    draws = shapes.ridge(scores(1))
    report = bm.verify(as_vector(draws | {"a": draws["a"] + 10}), RIDGE)
    assert not report.passed
    assert report.joint["verdict"]["corr(w[0], w[1])"] == "ok"


def test_the_answers_own_error_enters_the_distance():
    many = shapes.ridge(scores(1, rho=0, draws=5000))
    shifted = tree(many | {"a": many["a"] + 0.06})
    rough, fine = (bm.verify(shifted, trusted(shapes.ridge, n)).table for n in (100, 5000))
    assert abs(rough["z_mean"]["a"]) < 3 < 4 < fine["z_mean"]["a"]


def test_trusted_draws_must_have_mixed():
    with pytest.raises(ValueError, match="at least 100 effective draws"):
        bm.verify(trusted(shapes.ridge), tree(shapes.ridge(scores(1, rho=0.995))))


def test_draws_that_are_clipped_far_out_pile_up():
    """Clipping beyond the 1% and 99% quantiles leaves every compared number about right."""
    z, answer = scores(1, rho=0)[0], {"a": stats.norm()}
    assert bm.verify(tree({"a": z}), answer)
    assert "draws pile up at a limit: a" in bm.verify(tree({"a": z.clip(max=2.5)}), answer).verdict


def test_bad_answers_and_names_are_refused():
    draws = tree({"a": (z := scores(1)[0])})
    with pytest.raises(ValueError, match="trusted draws of a must be finite"):
        bm.verify(draws, tree({"a": np.where(z > 2, np.nan, z)}))
    with pytest.raises(ValueError, match="must hold a variable"):
        bm.verify(draws, xr.DataTree.from_dict({"posterior": xr.Dataset()}))
    with pytest.raises(ValueError, match="'a' must have valid arguments"):
        bm.verify(draws, {"a": stats.norm(0, -1)})
    with pytest.raises(TypeError, match="names must be a dict that pairs"):
        bm.verify(draws, draws, names=["a"])
    with pytest.raises(ValueError, match=r"to the answer's, \['a'\]; got 'b'"):
        bm.verify(draws, draws, names={"a": "b"})
    with pytest.raises(KeyError, match="no sampler is called 'ADVI'"):
        bm.verify({"NUTS": draws}, {"a": stats.norm()})["ADVI"]


def test_distributions_say_nothing_of_dependence():
    draws = tree(shapes.ridge(scores(1)))
    report = bm.verify(draws, {"a": stats.norm(1, 1), "b": stats.norm(0, 0.2)})
    assert report.passed
    assert report.joint.empty
    assert "dependence" not in report.verdict
    assert not bm.verify(draws, {"a": stats.t(3, 1, 1)})
    with pytest.raises(TypeError, match="'a' must be a frozen SciPy distribution"):
        bm.verify(draws, {"a": stats.norm})


def test_names_pair_variables():
    draws, answer = tree(shapes.ridge(scores(1))), {"alpha": stats.norm(1, 1)}
    assert bm.verify(draws, answer, names={"a": "alpha"})
    assert not bm.verify(draws, answer, names={"b": "alpha"})
    with pytest.raises(ValueError, match=r"names must map.*'alpha'"):
        bm.verify(draws, answer, names={"alpha": "a"})


def test_several_samplers_share_a_table_and_a_plot():
    z = scores(1)
    fits = {"NUTS": as_vector(shapes.ridge(z)), "<b>$A$": as_vector(shapes.mean_field(z))}
    report = bm.verify(fits, RIDGE)
    assert (report.passed, report["NUTS"].passed, report["<b>$A$"].passed) == (False, True, False)
    assert report.table.loc["NUTS"].equals(report["NUTS"].table)
    assert report.joint.loc[("<b>$A$", "corr(w[0], w[1])"), "verdict"] == "correlation off"
    assert "&lt;b&gt;$A$: FAILED" in report._repr_html_()
    assert [ax.get_title() for ax in report.plot()] == [
        "failed: <b>$A$",
        "failed: <b>$A$",
        "NUTS: dependence agrees",
        "<b>$A$: correlation off",
    ]


def test_a_report_saved_without_joint_checks_opens():
    exact = bm.Coin().posterior("HHT")
    report = bm.verify(exact.sample(500, random_seed=1), exact)
    del report.__dict__["_joint"]
    opened = pickle.loads(pickle.dumps(report))
    assert opened.joint.empty
    assert len(opened.plot()) == 1


def test_a_rare_indicator_is_compared_with_trusted_draws():
    def indicator(z):
        rare = (z[0] > 1.4).astype(int)
        return {"rare": rare, "x": z[1] + 6 * rare}

    draws = indicator(scores(1))
    assert bm.verify(tree(draws), trusted(indicator)).passed
    report = bm.verify(tree(shapes.shuffled(draws, np.random.default_rng(2))), trusted(indicator))
    assert "correlation off: corr(rare, x)" in report.verdict


def test_an_intercept_from_bambi_gets_a_hint():
    draws, answer = tree({"Intercept": scores(1)[0]}), {"Intercept": stats.norm(5, 1)}
    assert "center_predictors" not in bm.verify(draws, answer).verdict
    draws["posterior"].attrs["modeling_interface"] = "bambi"
    assert "center_predictors=False" in bm.verify(draws, answer).verdict
