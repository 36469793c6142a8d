import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesmodels as bm
from bayesmodels._cli import catalogue
from bayesmodels.bootstrap import nonparametric, parametric, sampling_distribution

RNG = np.random.default_rng(0)
X = pd.DataFrame({"dose": RNG.normal(size=12)}, index=list("abcdefghijkl"))
Y = 1 + 2 * X["dose"] + RNG.normal(size=12)


@pytest.mark.parametrize("data", [{"y": "H" * 4 + "T" * 16}, {"heads": 4, "tails": 16}])
def test_coin_is_binomial(data):
    draws = 1000
    result = parametric(bm.Coin(), **data, draws=draws, random_seed=0)["theta"]
    assert result.estimate == 0.2
    assert result.standard_error == pytest.approx(np.sqrt(0.16 / 20), rel=4 / np.sqrt(2 * draws))
    assert result.acceleration == pytest.approx(stats.skew(result.replicates) / 6, rel=1e-4)
    assert result.acceleration == pytest.approx(
        0.6 / (6 * np.sqrt(3.2)), abs=4 / np.sqrt(6 * draws)
    )


def test_two_heads_give_a_spike_and_say_so():
    result = parametric(bm.Coin(), "HH", draws=20, random_seed=0)
    assert result["theta"].interval(0.9, "bca") == (1, 1)
    assert "zero width" in " ".join(result.notes)
    (ax,) = result.plot(bm.Coin().posterior("HH"))
    assert "one value" in ax.get_legend().get_texts()[0].get_text()
    assert ax.get_xlim()[0] < 0.2


def test_regression_has_its_textbook_distribution():
    draws, spec = 1500, bm.LinearRegression()
    result, fit = parametric(spec, Y, x=X, draws=draws, random_seed=0), spec.mle(Y, x=X)
    assert list(result.estimate.index) == ["noise_sd", "weights[intercept]", "weights[dose]"]
    design = np.column_stack([np.ones(12), X])
    errors = fit.noise_sd * np.sqrt(np.diag(np.linalg.inv(design.T @ design)))
    assert result["weights"].standard_error == pytest.approx(errors, rel=4 / np.sqrt(2 * draws))
    squares = 12 * (result["noise_sd"].replicates / fit.noise_sd) ** 2
    assert stats.kstest(squares, stats.chi2(10).cdf).pvalue > 1e-3
    assert stats.kstest(squares, stats.chi2(12).cdf).pvalue < 1e-3
    assert result.acceleration.to_numpy() == pytest.approx([np.sqrt(8 / 12) / 6, 0, 0], abs=0.06)

    # BCa repairs the bias and skew that leave the percentile interval far too low.
    exact = fit.noise_sd * np.sqrt(12 / stats.chi2(10).ppf([0.75, 0.25]))
    assert result["noise_sd"].interval(0.5, "bca") == pytest.approx(exact, rel=0.07)
    assert result["noise_sd"].interval(0.5) != pytest.approx(exact, rel=0.07)


def test_statistic_of_the_fit_and_gaps():
    y = Y.where(np.arange(12) >= 3)
    options = {"draws": 30, "random_seed": 1}
    whole = parametric(bm.LinearRegression(), y, x=X, **options)
    ratio = parametric(
        bm.LinearRegression(), y, x=X, statistic=lambda fit: fit.noise_sd**2, **options
    )
    assert ratio.replicates == pytest.approx(whole["noise_sd"].replicates ** 2)
    blanks = sampling_distribution(
        bm.LinearRegression().mle(y, x=X), lambda y, x: np.isnan(y).sum(), like=y, x=X, **options
    )
    assert (blanks.replicates == 3).all()


def test_refits_that_do_not_converge_are_counted():
    with pytest.warns(RuntimeWarning, match="did not converge") as caught:
        result = sampling_distribution(
            bm.LocalLevel(level_sd=1, noise_sd=1, initial_sd=1),
            lambda y: bm.LocalLevel().mle(y, max_iterations=1 if y[0] > 0 else 500),
            n=30, draws=8, random_seed=0,
        )  # fmt: skip
    assert len(caught) == 1
    assert 0 < result.failures["the fit did not converge"] == 8 - len(result.replicates)


def test_sampling_distribution_of_a_map_estimate():
    draws, theta = 800, 0.9
    result = sampling_distribution(
        bm.Coin(theta=theta), bm.Coin(6, 6).map, n=10, draws=draws, random_seed=0
    )["theta"]
    sd = np.sqrt(10 * theta * (1 - theta)) / 20
    assert result.estimate == theta
    assert result.bias == pytest.approx(14 / 20 - theta, abs=4 * sd / np.sqrt(draws))
    assert result.standard_error == pytest.approx(sd, rel=0.12)


def test_bias_of_a_plain_function_needs_the_truth():
    truth = bm.LinearRegression(weights=[3], noise_sd=2)
    result = sampling_distribution(truth, np.var, n=4, truth=4, draws=800, random_seed=0)
    assert result.bias == pytest.approx(-1, abs=4 * np.sqrt(6 / 800))
    unknown = sampling_distribution(truth, np.var, n=4, draws=5, random_seed=0)
    assert np.isnan(unknown.bias)
    assert "truth=" in unknown.notes[0]


def test_a_statistic_may_return_a_fitted_spec():
    result = nonparametric(bm.Coin().mle, [1, 0, 0, 1, 1], draws=20, random_seed=0)
    plain = nonparametric(np.mean, [1, 0, 0, 1, 1], draws=20, random_seed=0)
    assert result["theta"].replicates == pytest.approx(plain.replicates)


def test_refits_keep_the_labels_of_the_truth():
    truth = bm.Mixture(2, bm.emissions.Normal(mu=[8, 0], sd=[1, 1]), weights=[0.5, 0.5])
    assert bm.Mixture(2).mle(truth.simulate(80, random_seed=0)["y"]).emission.mu[0] < 4
    result = sampling_distribution(truth, bm.Mixture(2).mle, n=80, draws=10, random_seed=0)
    assert result["mu"].bias == pytest.approx([0, 0], abs=0.25)


def test_refits_keep_the_labels_of_the_first_fit():
    """Both components have one mean, so the order that `mle` gives them is a toss-up."""
    truth = bm.Mixture(2, bm.emissions.Normal(mu=[0, 0], sd=[0.3, 6]), weights=[0.5, 0.5])
    y = truth.simulate(200, random_seed=0)["y"]
    sds = parametric(bm.Mixture(2), y, draws=12, starts=4, random_seed=0)["sd"]
    assert ((sds.replicates > 2) == (sds.estimate > 2)).all()


@pytest.mark.parametrize("entry", catalogue.entries().values(), ids=lambda entry: entry.name)
def test_every_model_can_be_refitted(entry):
    spec, (y, data) = entry.spec(), entry.load()
    result = parametric(spec, y, **data, draws=3, random_seed=0)
    fit = spec.mle(y, **data)
    for name in spec.priors(y, **data):
        assert result[name].estimate == pytest.approx(fit.parameters[name])
    assert (result.standard_error > 0).any()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: parametric(bm.Coin, "HT"), TypeError, "spec must be a model"),
        (lambda: parametric(bm.Coin(theta=0.5), "HT"), ValueError, "needs an unknown"),
        (lambda: parametric(bm.Coin(), "HT", x=[1, 2]), TypeError, "x="),
        (lambda: parametric(bm.Coin()), TypeError, "y is needed"),
        (lambda: sampling_distribution(bm.Coin(), np.mean, 5), ValueError, "theta"),
        (lambda: sampling_distribution(bm.Coin(theta=0.5), np.mean), TypeError, "like="),
        (lambda: sampling_distribution(bm.Coin(theta=0.5), ord, 5), ValueError, "estimator failed"),
        (
            lambda: sampling_distribution(bm.Coin(theta=0.5), np.mean, 5, truth=[1, 2]),
            ValueError,
            "truth",
        ),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
