from fractions import Fraction

import arviz as az
import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayesmodels as bm
from bayesmodels._backend.graphs import numpy_function
from bayesmodels.exact.regression import least_squares
from tests.oracles.regression import brute_force, textbook

LOSS = bm.datasets.stack_loss()
Y, X = LOSS["loss"], LOSS.drop(columns="loss")


def problem(seed, rows, columns):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns))
    return x, x @ rng.normal(size=columns) + rng.normal(size=rows), np.c_[np.ones(rows), x]


@given(
    st.integers(0, 999), st.integers(1, 12), st.integers(1, 8), st.floats(0.1, 9), st.floats(0.1, 9)
)
def test_closed_form_is_the_textbooks(seed, rows, columns, noise_sd, prior_sd):
    x, y, design = problem(seed, rows, columns)
    exact = bm.LinearRegression(noise_sd, 0.3, prior_sd).posterior(y, x=x)
    mean, cov, evidence = textbook(design, y, noise_sd, 0.3, prior_sd)
    np.testing.assert_allclose(exact["weights"].mean(), mean, atol=1e-8)
    np.testing.assert_allclose(exact["weights"].var(), np.diag(cov), rtol=1e-8)
    assert exact.log_evidence == pytest.approx(evidence, rel=1e-8)
    variance = noise_sd**2 + np.einsum("ij,jk,ik->i", design, cov, design)
    np.testing.assert_allclose(exact.predictive(x=x).var(), variance, rtol=1e-8)


@pytest.mark.parametrize("noise_sd", [0.7, pm.LogNormal.dist(0, 0.5)])
def test_row_by_row_from_no_data(noise_sd):
    x, y, _ = problem(1, 5, 2)
    spec = bm.LinearRegression(noise_sd, prior_sd=2)
    exact, evidence = spec.posterior([], x=np.empty((0, 2))), 0.0
    np.testing.assert_allclose(exact["weights"].std(), 2)
    for row, value in zip(x, y, strict=True):
        evidence += exact.predictive(x=row).logpdf(value).item()
        exact = exact.update(value, x=row)
    whole = spec.posterior(y, x=x)
    pd.testing.assert_frame_equal(exact.summary(), whole.summary(), rtol=1e-7)
    assert exact.log_evidence == pytest.approx(evidence, rel=1e-7)


def test_update_keeps_the_first_calls_default_priors():
    updated = bm.LinearRegression().posterior(Y[:10], x=X[:10]).update(Y[10:], x=X[10:])
    first = bm.LinearRegression().priors(Y[:10], x=X[:10])
    same, other = (bm.LinearRegression(**p).posterior(Y, x=X) for p in (first, {}))
    assert updated.log_evidence == pytest.approx(same.log_evidence, rel=1e-9)
    assert updated.log_evidence != pytest.approx(other.log_evidence, rel=1e-4)


def test_unknown_scales_by_brute_force():
    x, y, design = problem(2, 9, 2)
    spec = bm.LinearRegression(pm.Gamma.dist(6, 6), prior_sd=pm.Gamma.dist(6, 6))
    exact = spec.posterior(y, x=x)

    def log_density(noise_sd, prior_sd):
        prior = 2 * np.log(6**6 / 120) + 5 * np.log(noise_sd * prior_sd) - 6 * (noise_sd + prior_sd)
        return prior + textbook(design, y, noise_sd, 0, prior_sd)[2]

    evidence, means, sds = brute_force(log_density, *[np.linspace(0.02, 4, 61)] * 2)
    assert exact.log_evidence == pytest.approx(evidence, abs=1e-3)
    np.testing.assert_allclose(
        [exact[k].mean() for k in ("noise_sd", "prior_sd")], means, rtol=1e-3
    )
    np.testing.assert_allclose([exact[k].std() for k in ("noise_sd", "prior_sd")], sds, rtol=3e-3)
    idata = spec.sample(y, x=x, random_seed=1, quiet=True)
    assert bm.verify(idata, exact).passed
    assert not idata["sample_stats"]["diverging"].any()


def test_a_laplace_prior_by_brute_force():
    x, y, _ = problem(3, 8, 1)
    exact = bm.LinearRegression(1.0, intercept=False, weights=pm.Laplace.dist(0, 0.3)).posterior(
        y, x=x
    )

    def log_density(w):
        return (
            -abs(w) / 0.3 - np.log(0.6) - 0.5 * np.sum((y - w * x[:, 0]) ** 2 + np.log(2 * np.pi))
        )

    evidence, means, sds = brute_force(log_density, np.linspace(-4, 4, 4001))
    found = exact.log_evidence, exact["weights"].mean()[0], exact["weights"].std()[0]
    np.testing.assert_allclose(found, (evidence, means[0], sds[0]), rtol=1e-6)


def test_flat_priors_give_student_t():
    import statsmodels.api as sm

    exact = bm.LinearRegression(pm.HalfFlat.dist(), prior_sd=np.inf).posterior(Y, x=X)
    ols = sm.OLS(Y, sm.add_constant(X)).fit()
    df = ols.df_resid - 1  # flat in the sd, not in its logarithm
    truth = stats.t(df, ols.params, ols.bse * np.sqrt(ols.df_resid / df))
    np.testing.assert_allclose(exact["weights"].ppf(0.01), truth.ppf(0.01), rtol=1e-7)
    np.testing.assert_allclose(exact["weights"].std(), truth.std(), rtol=1e-7)
    with pytest.raises(ValueError, match="log_evidence needs proper priors"):
        _ = exact.log_evidence
    few = bm.LinearRegression(pm.HalfFlat.dist(), prior_sd=np.inf).posterior(Y[:7], x=X[:7])
    assert np.isinf(few["weights"].std()).all()  # two degrees of freedom


def test_units_change_nothing_else():
    plain = bm.LinearRegression().posterior(Y, x=X)
    moved = bm.LinearRegression().posterior(1e6 * Y + 1e9, x=X * [1e-5, 1, 1e5] + 3)
    predictive = moved.predictive(x=X[:3] * [1e-5, 1, 1e5] + 3)
    np.testing.assert_allclose(
        (predictive.ppf(0.9) - 1e9) / 1e6, plain.predictive(x=X[:3]).ppf(0.9), rtol=1e-8
    )


def test_map_is_the_joint_mode():
    fit = bm.LinearRegression(pm.HalfNormal.dist(5), prior_sd=2).map(Y, x=X)
    design = np.c_[np.ones(len(Y)), X]
    np.testing.assert_allclose(fit.weights, textbook(design, Y.values, fit.noise_sd, 0, 2)[0])
    squares = np.sum((Y - design @ fit.weights) ** 2)
    assert squares / fit.noise_sd**2 - fit.noise_sd**2 / 25 == pytest.approx(len(Y), rel=1e-6)


def test_columns_are_matched_by_name():
    exact, fit = (
        verb(Y, x=X) for verb in (bm.LinearRegression().posterior, bm.LinearRegression().mle)
    )
    expected = exact.predictive(x=X).mean()
    for table in (
        X.iloc[:, ::-1],
        LOSS,
        pl.from_pandas(X.iloc[:, ::-1]),
        X.to_dict("list"),
        X.values,
    ):
        np.testing.assert_allclose(exact.predictive(x=table).mean(), expected)
        assert fit.log_likelihood(Y, x=table) == pytest.approx(fit.log_likelihood(Y, x=X))
    assert exact.predictive(x=X.iloc[4, ::-1]).mean() == pytest.approx(expected[4])
    with pytest.raises(ValueError, match=r"x lacks the column\(s\) \['acid'\]"):
        exact.predictive(x=X.drop(columns="acid"))


def test_columns_called_x0_and_x1_are_matched_by_name_too():
    x = X.set_axis(["x0", "x1", "x2"], axis=1)
    exact = bm.LinearRegression().posterior(Y, x=x.values)
    np.testing.assert_allclose(
        exact.predictive(x=x.iloc[:, ::-1]).mean(), exact.predictive(x=x).mean()
    )


def test_a_predictive_that_the_grid_cannot_draw_is_refused():
    x, y, _ = problem(5, 20, 1)
    spec = bm.LinearRegression(1, intercept=False, weights=pm.StudentT.dist(nu=1e7, sigma=10))
    exact = spec.posterior(y, x=x)
    truth = bm.LinearRegression(1, prior_sd=10, intercept=False).posterior(y, x=x)
    assert exact.predictive(x=3).ppf(0.3) == pytest.approx(truth.predictive(x=3).ppf(0.3))
    assert exact.predictive(x=1000).std() == pytest.approx(truth.predictive(x=1000).std())
    with pytest.raises(ValueError, match="too coarse"):
        exact.predictive(x=1000).ppf(0.3)


def test_bases():
    x = np.array([-1.0, 0.5, 2.0])
    np.testing.assert_allclose(bm.basis.Polynomial(3)(x), np.vander(x, 4, True)[:, 1:])
    assert bm.basis.Polynomial(2).names(("a", "b")) == ["a", "b", "a^2", "a*b", "b^2"]
    offsets = (x[:, None] - [0, 1]) / 0.5
    np.testing.assert_allclose(bm.basis.Gaussian([0, 1], 0.5)(x), np.exp(-(offsets**2) / 2))
    np.testing.assert_allclose(bm.basis.Sigmoid([0, 1], 0.5)(x), 1 / (1 + np.exp(-offsets)))
    for basis in (bm.basis.Polynomial(0), bm.basis.Gaussian([0, 1], 0.5), np.sin):
        through = bm.LinearRegression(1, prior_sd=1, basis=basis).posterior([1, 2, 0], x=x)
        design = np.c_[np.ones(3), basis(x)]
        assert through.log_evidence == pytest.approx(
            textbook(design, np.array([1, 2, 0]), 1, 0, 1)[2]
        )


def test_collinear_and_wide_need_a_proper_prior():
    twice = X.assign(again=2 * X["acid"])
    assert np.isfinite(bm.LinearRegression().posterior(Y, x=twice).summary()).all(axis=None)
    for verb in (bm.LinearRegression(prior_sd=np.inf).posterior, bm.LinearRegression().mle):
        with pytest.raises(ValueError, match=r"\['acid', 'again'\] are collinear"):
            verb(Y, x=twice)
        with pytest.raises(ValueError, match=r"3 observed row\(s\) for 4 terms"):
            verb(Y[3:6], x=X[3:6])


def test_more_columns_than_rows_sample_cleanly():
    x, y, _ = problem(4, 5, 6)
    idata = bm.LinearRegression().sample(y, x=x, random_seed=1, quiet=True)
    assert bm.verify(idata, bm.LinearRegression().posterior(y, x=x)).passed


def test_longley_with_gaps_samples_without_divergences():
    table = bm.datasets.longley()
    y, x = table["employed"].mask(table.index == 3), table.drop(columns="employed")
    spec = bm.LinearRegression(prior_sd=np.inf)
    idata, exact = spec.sample(y, x=x, random_seed=1, quiet=True), spec.posterior(y, x=x)
    assert bm.verify(idata, exact).passed
    assert not idata["sample_stats"]["diverging"].any()
    assert 3 not in idata["log_likelihood"]["obs"]
    draws = spec.sample_predictive(idata, x=x.iloc[[3], ::-1], random_seed=1)["predictions"]["y"]
    assert (
        stats.kstest(draws.values.ravel()[::4], exact.predictive(x=x.iloc[[3]]).cdf).pvalue > 1e-3
    )
    draw = idata["posterior"].isel(chain=1, draw=5)
    at_draw = spec.given(weights=draw["weights"].values, noise_sd=draw["noise_sd"].item())
    total = idata["log_likelihood"]["y"][1, 5].sum()
    assert total == pytest.approx(at_draw.log_likelihood(y, x=x))


def test_whitened_density_is_the_joint_times_a_jacobian():
    """Given the noise, the model's density in u is the evidence times a standard normal."""
    spec = bm.LinearRegression(noise_sd=3.0)
    model = spec.model(Y, x=X)
    u = np.array([0.3, -1.0, 2.0, 0.1])
    (density,) = numpy_function(model.value_vars, [model.logp()])(u)
    assert density == pytest.approx(
        spec.posterior(Y, x=X).log_evidence + stats.norm.logpdf(u).sum()
    )


def test_prior_draws_of_the_model_have_the_stated_prior():
    spec = bm.LinearRegression(noise_sd=3.0)
    draws = pm.draw(spec.model(Y, x=X)["weights"], 1000, random_seed=1, mode="FAST_COMPILE")
    at_mean_row = draws @ np.r_[1, X.mean()]
    assert stats.kstest(at_mean_row, stats.norm(Y.mean(), 2.5 * Y.std(ddof=0)).cdf).pvalue > 1e-3
    with pytest.raises(ValueError, match="flat prior"):
        bm.LinearRegression(1, prior_sd=np.inf).simulate(x=X)


@pytest.mark.parametrize(
    ("name", "degree"),
    [("longley", None), ("filip", 10), ("pontius", 2), ("wampler1", 5), ("wampler5", 5)],
)
def test_nist(case, name, degree):
    nist = case(f"nist_{name}")
    y, x, truth = nist.data["y"], nist.data.drop(columns="y"), nist.reference
    basis = degree and bm.basis.Polynomial(degree)
    fit = bm.LinearRegression(basis=basis).mle(y, x=x)
    unit = bm.LinearRegression(1, prior_sd=np.inf, basis=basis).posterior(y, x=x)["weights"]
    sd = fit.noise_sd * np.sqrt(len(y) / truth["residual_degrees_of_freedom"])
    found = {"coefficients": fit.weights, "standard_errors": sd * unit.std(), "residual_sd": sd}
    for key, digits in truth["tolerance"]["minimum_digits"].items():
        zero = not np.any(truth[key])
        np.testing.assert_allclose(
            found[key], truth[key], rtol=10.0**-digits, atol=zero * 10.0**-digits
        )
    np.testing.assert_array_equal(unit.mean(), fit.weights)


@pytest.mark.parametrize(("rows", "scale"), [(30, 1.0), (30, 2.0**-60), (20_500, 1.0)])
def test_the_noise_of_a_close_fit_keeps_its_digits(rows, scale):
    x, noise, design = problem(0, rows, 2)
    y = scale * (design @ [3.0, -2.0, 0.7] + 1e-7 * noise**2)
    fit = bm.LinearRegression().mle(y, x=x)
    rational = np.vectorize(Fraction)
    residuals = rational(y) - rational(design) @ rational(np.asarray(fit.weights))
    np.testing.assert_allclose(fit.noise_sd**2, float(residuals @ residuals / rows), rtol=1e-14)


@pytest.mark.parametrize(
    ("name", "response", "spec"),
    [
        ("kidiq_momiq", "kid_score", bm.LinearRegression(pm.HalfCauchy.dist(2.5), prior_sd=np.inf)),
        (
            "sblrc_blr",
            "y",
            bm.LinearRegression(pm.HalfNormal.dist(10), prior_sd=10, intercept=False),
        ),
    ],
)
def test_posteriordb(case, name, response, spec):
    found = case(name)
    y, x = found.data[response], found.data.drop(columns=response)
    truth = pd.DataFrame(found.reference["posterior"]).T
    exact = spec.posterior(y, x=x)
    for measure, verb in (("mean", "mean"), ("sd", "std")):
        ours = np.append(*(getattr(exact[key], verb)() for key in ("weights", "noise_sd")))
        assert np.all(np.abs(ours - truth[measure]) < 4 * truth[f"mcse_{measure}"])
    *weights, noise_sd = found.reference["loglik_at_point"]["point"].values()
    value = spec.given(weights=weights, noise_sd=noise_sd).log_likelihood(y, x=x)
    assert value == pytest.approx(found.reference["loglik_at_point"]["loglik"], abs=1e-6)
    if name == "sblrc_blr":
        idata = spec.sample(y, x=x, random_seed=1, quiet=True)
        assert bm.verify(idata, exact).passed
        assert az.rhat(idata)["weights"].max() <= 1.01


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (
            lambda s: s.posterior([1, 2, 3], x=[1, 2]),
            ValueError,
            "one row for each of y's 3 rows; got 2",
        ),
        (lambda s: s.posterior([1, 2], x=[1, np.nan]), ValueError, "x must have no missing values"),
        (lambda s: s.posterior([1, np.inf], x=[1, 2]), ValueError, "y must be finite"),
        (
            lambda s: s.posterior([1, 2], x=["a", "b"]),
            TypeError,
            "x must hold numbers; got the text",
        ),
        (lambda s: s.posterior([1, "2"], x=[1, 2]), TypeError, "text '2' at position 1"),
        (lambda s: s.posterior(Y, x=X[::-1]), ValueError, "x and y must have the same index"),
        (lambda s: s.posterior(Y, x=X.astype("category")), TypeError, "get_dummies"),
        (lambda s: s.posterior(), TypeError, "y is needed"),
        (lambda s: s.posterior([], x=[]), ValueError, "default prior is scaled to the data"),
        (lambda s: s.posterior([2, 2, 2], x=[1, 2, 4]), ValueError, "values of y that vary"),
        (lambda s: s.posterior([1, 2, 3, 4], x=[1, 2, 3, 4]), ValueError, "with no error"),
        (lambda s: s.given(noise_sd=-1), ValueError, "noise_sd must be positive; got -1"),
        (
            lambda s: s.given(weights=[1, 2]).posterior(Y, x=X),
            ValueError,
            "weights must have one entry",
        ),
        (lambda s: s.posterior(Y, x=X).predictive(), TypeError, "x is needed"),
        (lambda s: type(s)(prior_sd=0), ValueError, "prior_sd must be positive"),
        (lambda s: type(s)(weights=[1], prior_sd=1), ValueError, "got both"),
        (
            lambda s: type(s)(basis=np.log).posterior([1, 2], x=[1, -1]),
            ValueError,
            "basis made of x",
        ),
        (lambda s: type(s)(weights=pm.Laplace.dist(0, 1)).posterior(Y, x=X), ValueError, "up to 3"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call(bm.LinearRegression())


@pytest.mark.parametrize("prior_sd", [0.0, 1e-6, 2.0, np.inf])
def test_a_stack_of_draws_is_that_of_each_scale_alone(prior_sd):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(9, 3)) * [1e-4, 1, 1e5]
    data = least_squares.Factor.empty(3).with_rows(x, rng.normal(size=9))
    rows = np.diag([0, 1, 1]) if prior_sd == 0 else np.eye(3) / prior_sd
    sds, (means, z) = np.array([1e-3, 1, 40]), rng.normal(size=(2, 3, 3))
    drawn = least_squares.draw_each(data, sds, means, np.array([rows] * 3), z)
    for sd, mean, normals, found in zip(sds, means, z, drawn, strict=True):
        alone = least_squares.condition(data, sd, mean, rows)
        np.testing.assert_allclose(found, alone.mean + alone.root() @ normals, rtol=1e-10)
