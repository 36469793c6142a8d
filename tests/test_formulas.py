"""From a formula and a frame to a design, for fitted rows and new ones."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
import xarray as xr
from numpy.testing import assert_allclose

import bayesmodels as bm
from bayesmodels._core.spec import bind

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "x": RNG.uniform(1, 5, 60),
        "z": RNG.normal(size=60),
        "a": np.tile(["low", "mid", "top"], 20),
        "b": np.repeat(["f", "m"], 30),
        "n": np.tile([1, 1, 2, 4, 4], 12),
        "y": RNG.lognormal(size=60),
    },
    pd.RangeIndex(100, 160),
)


def terms(formula, frame=FRAME, **options):
    return list(bind(bm.Regression(formula, **options), frame).data.design.terms)


@pytest.mark.parametrize(
    "right",
    [
        "x * a",
        "0 + a + a:b",
        "a / x",
        "a:b",
        "a * b * z - b:a:z",
        "(a + b + x) ** 2",
        "z:x + x:z:b",
        "C(n) + np.log(x) + I((x + z) * x) - 1",
        "C(a, Sum) + center(x):C(b, Treatment('m'))",
        "bs(x, df=5) + b",
    ],
)
def test_fits_and_predictions_are_those_of_statsmodels(right):
    theirs = smf.ols(f"y ~ {right}", FRAME).fit()
    spec = bm.Regression(f"y ~ {right}", noise_sd=1, prior_sd=np.inf)
    exact, new = spec.posterior(FRAME), FRAME.iloc[[7, 40]].drop(columns="y")
    assert exact["weights"].mean().size == theirs.params.size
    assert_allclose(exact.predictive(new).mean(), theirs.predict(new), rtol=1e-9)
    assert bm.Regression(f"y ~ {right}").mle(FRAME).log_likelihood(FRAME) == pytest.approx(
        theirs.llf
    )


def test_terms_are_named_and_ordered_as_written():
    assert terms("y ~ x*b + T(a, 'mid')") == [
        "intercept", "x", "b[m]", "x:b[m]", "T(a, 'mid')[low]", "T(a, 'mid')[top]",
    ]  # fmt: skip
    ordered = FRAME.assign(a=pd.Categorical(FRAME["a"], ["top", "unused", "low", "mid"]))
    assert terms("y ~ a + C(n)", ordered) == ["intercept", "a[low]", "a[mid]", "C(n)[2]", "C(n)[4]"]
    assert terms("y ~ `my x`", FRAME.rename(columns={"x": "my x"})) == ["intercept", "my x"]


def test_polynomials_are_orthonormal_and_scale_has_sd_one():
    design = bind(bm.Regression("y ~ 0 + poly(x, 3) + scale(z)"), FRAME).data.design.matrix
    assert_allclose(design[:, :3].T @ design[:, :3], np.eye(3), atol=1e-12)
    assert_allclose(design[:, 3], (FRAME["z"] - FRAME["z"].mean()) / FRAME["z"].std())
    raw = bind(bm.Regression("y ~ 0 + poly(x, 2, raw=True)"), FRAME).data.design.matrix
    assert_allclose(raw, FRAME[["x"]].to_numpy() ** [1, 2])


@pytest.mark.parametrize("df", [np.inf, 4])
def test_it_is_linear_regression(df):
    options = {"family": "student_t"} if df == 4 else {}
    ours = bm.Regression("y ~ x + offset(z)", noise_sd=2, **options).posterior(FRAME[:40])
    plain = bm.LinearRegression(2, noise_df=df).posterior(
        (FRAME["y"] - FRAME["z"])[:40], x=FRAME["x"][:40]
    )
    rest = FRAME[40:]
    ours, plain = ours.update(rest), plain.update(rest["y"] - rest["z"], x=rest["x"])
    assert ours.log_evidence == pytest.approx(plain.log_evidence)
    assert_allclose(ours.predictive(rest).mean(), plain.predictive(rest["x"]).mean() + rest["z"])
    assert_allclose(
        pickle.loads(pickle.dumps(ours)).predictive(rest).std(), plain.predictive(rest["x"]).std()
    )


FORMS = {
    "polars": pl.from_pandas,
    "dict": lambda frame: frame.to_dict("list"),
    "records": lambda frame: frame.to_dict("records"),
    "reversed": lambda frame: frame.iloc[::-1, ::-1],
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda frame: frame.astype(object),
    "narrow": lambda frame: frame.astype({"n": "int8", "a": "category"}),
    "floats": lambda frame: frame.astype({"n": float}),
    "index": lambda frame: frame.set_index(["b", "x"]),
    "with gaps": lambda frame: pd.concat([frame, frame[:9].assign(y=np.nan, x=2.0, b="new")]),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_form_of_the_data_changes_nothing(form):
    formula = "log(y) ~ bs(x, df=4) + a + I(n ** 5) + (1 | b:n)"
    spec = bm.Regression(formula, noise_sd=1, b_n_sd=0.5)
    clean, other = spec.posterior(FRAME), spec.posterior(FORMS[form](FRAME))
    pd.testing.assert_frame_equal(other.summary(), clean.summary(), rtol=1e-7)
    assert other.log_evidence == pytest.approx(clean.log_evidence)


def test_a_fit_remembers_its_levels_and_knots(fit_at, tmp_path):
    spec = bm.Regression("y ~ bs(x, df=4) + C(n) + a * center(z)", noise_sd=1)
    fitted = spec.mle(FRAME)
    bm.save(fit_at(spec, FRAME, {}, weights=fitted.weights[None]), tmp_path / "fit.nc")
    idata, new = bm.load(tmp_path / "fit.nc"), FRAME.iloc[[5, 2]].astype({"n": str})
    some, every = (spec.sample_predictive(idata, x=x)["predictions"]["y_mean"] for x in (new, None))
    xr.testing.assert_allclose(some, every.sel(obs=[105, 102]))
    errors = new["y"] - some.values.ravel()
    expected = -np.sum(errors**2) / 2 - np.log(2 * np.pi)
    assert pickle.loads(pickle.dumps(fitted)).log_likelihood(new) == pytest.approx(expected)

    with pytest.warns(UserWarning, match="bs.. was fitted from"):
        spec.sample_predictive(idata, x=new.assign(x=9.0))
    for change, message in [
        ({"a": "side"}, "a has the level 'side', which no fitted row"),
        ({"a": "Top "}, "a has the label 'Top ', where the fitted rows had 'top'"),
        ({"z": "1"}, "x's column 'z' must hold numbers"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            spec.sample_predictive(idata, x=new.assign(**change))
    for other, message in [
        ("y ~ x", "fitted to the columns"),
        ("y ~ x + n + a + z", "formula was"),
    ]:
        with pytest.raises(ValueError, match=message):
            bm.Regression(other, noise_sd=1).sample_predictive(idata)
    with pytest.raises(ValueError, match="must be a fit of LinearRegression"):
        bm.LinearRegression(noise_sd=1).sample_predictive(idata)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + 1 | a", "brackets of its own"),
        ("y ~ I(1 < x < 3)", "as a product"),
        ("y ~ I((1 < x) & (x < 3))", "as a product"),
        ("y ~ log(x + 1e-3)", "in full"),
        ("y ~ x - z", "not there"),
        ("y ~ x z", "'z' is out of place"),
        ("y ~ x^2", r"I\(x \*\* 2\)"),
        ("y ~ x ** 2", "write a power as"),
        ("y ~ x * x", "inside I"),
        ("y ~ (x || a)", "no correlation"),
        ("y ~ `x", "backquote"),
        ("x + z", "needs a response"),
        ("y + z ~ x", "one column or one call"),
        ("y ~ 0 + (1 | a)", "needs an intercept"),
        ("y ~ y + x", "also among the terms"),
        ("y ~ 2 + x", "2 is not a valid term"),
        ("y ~ (x > 2)", "is not a valid term"),
        ("y ~ (k = x)", "only among the arguments"),
        ("y ~ x:offset(z)", "stand by itself"),
        ("y ~ x * (1 | a)", "can only be added"),
        ("y ~ x + (0 | a)", "needs terms before"),
        ("y ~ (x - 1 | a):z", "can only be added"),
        ("y ~ x:1", "not a valid combination of terms"),
        ("y ~ (1 | log(x))", "groups must be columns"),
        ("y ~ (x | a) + (z | a)", "twice"),
        ("y ~ a[low]", "can only be the response"),
        ("y[1] ~ x", "cannot be read"),
        ("a[low] ~ x", "needs the bernoulli family"),
        ("y ~ exp(-x ** 2)", "needs brackets"),
        ("y ~ log(x:z)", "no meaning inside"),
        ("y ~ log(2)", "names no column"),
        ("y ~ np.load(x)", "not among a formula's functions"),
        ("y ~ (1 | noise)", "two parameters would be named noise_sd"),
    ],
)
def test_a_doubtful_formula_is_refused_at_once(formula, message):
    with pytest.raises(ValueError, match=message):
        bm.Regression(formula)


def changed(column, value):
    return FRAME.assign(**{column: FRAME[column].astype(object).mask(FRAME.index == 103, value)})


@pytest.mark.parametrize(
    ("formula", "frame", "message"),
    [
        ("y ~ X", FRAME, "no column 'X'.*Did you mean 'x'"),
        ("y ~ x", changed("x", None), "'x' is missing in 1 row.*103"),
        ("y ~ (1 | a)", changed("a", None), "'a' is missing"),
        ("y ~ x", changed("x", np.inf), "'x' must be finite"),
        ("y ~ x", changed("x", "n/a"), "numbers as text.*'n/a'"),
        ("y ~ x", changed("y", "n/a"), "'y' must hold numbers"),
        ("y ~ x", FRAME.assign(x=pd.date_range("2020", periods=60)), "dates or durations"),
        ("y ~ x", FRAME[["y", "x", "x"]], "distinct column names"),
        ("y ~ x", FRAME[:0], "at least one row"),
        ("y ~ x", FRAME["y"], "must be a data frame"),
        ("y ~ log(z)", FRAME, r"log\(z\) must be finite"),
        ("log(z) ~ x", FRAME, r"log\(z\) must be finite"),
        ("C(n) ~ x", FRAME, "one number for each row"),
        ("y ~ offset(a)", FRAME, "one number for each row"),
        ("y ~ log(x, z)", FRAME, "too many arguments"),
        ("y ~ I(a + 1)", FRAME, "text can only be compared"),
        ("y ~ I(a == 'Top')", FRAME, "no row has that label"),
        ("y ~ C(a, 3)", FRAME, "second argument"),
        ("y ~ T(a, 'side')", FRAME, "must name one of the levels"),
        ("y ~ poly(n, 3)", FRAME, "at least 4 distinct"),
        ("y ~ bs(x, df=8)", FRAME.assign(x=np.maximum(FRAME["x"], 4)), "too many ties"),
        ("y ~ b", FRAME[:20], "two or more levels"),
        ("y ~ intercept", FRAME.rename(columns={"x": "intercept"}), "two terms named"),
        ("y ~ (0 + a | b)", FRAME, r"Write it as C\(column\)"),
        ("y ~ (0 + poly(x, 1) | b)", FRAME, "needs two effects"),
        ("y ~ (a | b) + (0 + a:x + x:a:z + a:z | b)", FRAME, "at most 10 effects"),
        ("y ~ (1 | b) + (0 + intercept | b)", FRAME.assign(intercept=FRAME["x"]), "be distinct"),
        ("y ~ (1 | a:b)", FRAME.assign(a=["p:q", "p"] * 30, b=["r", "q:r"] * 30), "both written"),
        ("y ~ C(x)", pd.DataFrame({"y": 1.0, "x": np.arange(7000)}), "make it a group term"),
        ("y ~ C(x):C(z)", pd.DataFrame({"y": 1.0, "x": range(99), "z": range(99)}), "group term"),
    ],
)
def test_doubtful_data_are_refused_by_name(formula, frame, message):
    with pytest.raises((ValueError, TypeError), match=message):
        bm.Regression(formula).priors(frame)


def test_priors_by_term_leave_the_other_terms_their_defaults():
    def weights(**priors):
        exact = bm.Regression("y ~ x + z", noise_sd=1e9, **priors).posterior(FRAME)["weights"]
        return np.array([exact.mean(), exact.std()])

    some = weights(prior_mean={"z": 3}, prior_sd={"z": 0.5})
    assert_allclose(some[:, 1:].T, [weights()[:, 1], [3, 0.5]], atol=1e-9)
    with pytest.raises(ValueError, match=r"prior_sd.*'w'"):
        weights(prior_sd={"w": 1})


def test_a_summary_names_each_estimate_and_the_event():
    frame = FRAME.assign(y=np.where(FRAME["y"] > 1, "Yes", "no"))
    table = bm.Regression("y ~ x", "bernoulli").mle(frame).summary()
    theirs = smf.logit("I(1 * (y == 'Yes')) ~ x", frame).fit(disp=False)
    assert (table.columns.name, table.index[1]) == ("y = Yes", "weights[x]")
    assert_allclose(table.T, [theirs.params, theirs.bse], rtol=1e-5)


def test_labels_of_other_types(fit_at):
    assert terms("y ~ C(n)", FRAME.assign(n=np.float32(FRAME["n"] / 10)))[1] == "C(n)[0.2]"
    spec = bm.Regression("y ~ (1 | a)", noise_sd=1, a_sd=1)
    idata = fit_at(spec, FRAME, {}, weights=np.zeros((2, 1)))
    with pytest.warns(UserWarning, match="numbers as the labels of a"):
        spec.sample_predictive(idata, x={"a": [0, 1]})


def test_labels_that_differ_by_case_get_a_warning_unless_declared():
    with pytest.warns(UserWarning, match="both 'low' and 'Low'"):
        terms("y ~ a", changed("a", "Low"))
    assert "a[low]" in terms("y ~ a", changed("a", "Low").astype({"a": "category"}))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": 3}, "formula must be text"),
        ({"family": "gamma"}, "family must be one of"),
        ({"family": "poisson", "noise_sd": 1}, "has no noise_sd"),
        ({"family": "binomial"}, "trials= is required for the binomial"),
        ({"trials": "n"}, "trials= is required for the binomial"),
        ({"family": "binomial", "trials": [1, 2]}, "got an array"),
        ({"weights": {"x": 1}}, "For the priors of some"),
        ({"prior_sd": {"x": [1, 2]}}, "one number for each term"),
        ({"prior_sd": {"x": -1}}, "prior_sd must be positive"),
        ({"a_std": 1}, "Did you mean a_sd"),
        ({"a_sd": -1}, "a_sd must be zero or positive"),
        ({"a_corr": [[1, 0.2], [0.3, 1]]}, "symmetric"),
        ({"a_corr": [[2, 0.2], [0.2, 1]]}, "ones on its diagonal"),
    ],
)
def test_doubtful_arguments(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        bm.Regression(**{"formula": "y ~ (x | a)", **options})


def test_the_spec_prints_what_was_given_and_simulates_without_a_response():
    spec = bm.Regression("y ~ x + (1 | a)", "Student-T", a_sd=2).given(noise_sd=1, weights=[0, 1])
    assert repr(spec) == (
        "Regression('y ~ x + (1 | a)', family='student_t', noise_sd=1, a_sd=2, weights=[0, 1])"
    )
    made = spec.simulate(x=FRAME[["x", "a"]], random_seed=0)
    assert made["y"].indexes["obs"].equals(FRAME.index)
    assert list(made["a_effects"]["a"]) == ["low", "mid", "top"]
    assert bm.Regression("y ~ 1", noise_sd=1, weights=3).simulate(5)["y"].size == 5
    for call, message in [
        (lambda: spec.simulate(5), "needs the rows"),
        (lambda: spec.simulate(5, x=FRAME), "either n or x="),
        (lambda: spec.priors(FRAME, x=FRAME), "one data frame"),
        (lambda: bm.Regression("y ~ x").given(noise_df=3), "has no noise_df"),
    ]:
        with pytest.raises(TypeError, match=message):
            call()
