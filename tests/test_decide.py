import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import integrate, special, stats

import bayesmodels as bm
from bayesmodels import decide
from bayesmodels.models.state_space.methods import Approximate


def cubic(seed, n=40):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, n)
    return x, 1 + x - 4 * x**3 + rng.normal(0, 0.3, n)


def by_degree(x, y, degrees=range(1, 7)):
    def spec(degree):
        return bm.LinearRegression(noise_sd=0.3, prior_sd=3, basis=bm.basis.Polynomial(degree))

    return {degree: spec(degree).posterior(y, x=x) for degree in degrees}


def test_evidence_finds_the_degree():
    x, y = cubic(1)
    fits = by_degree(x, y)
    designs = [np.vander(x, degree + 1) for degree in fits]
    logs = [
        stats.multivariate_normal(cov=9 * X @ X.T + 0.09 * np.eye(40)).logpdf(y) for X in designs
    ]
    table = decide.model_probabilities(fits)
    np.testing.assert_allclose(table["probability"], special.softmax(logs), rtol=1e-8)
    assert table["probability"].idxmax() == 3
    leaning = decide.model_probabilities(fits, prior={6: 0, 5: 1e3, 4: 1, 3: 1, 2: 1, 1: 1})
    assert leaning["probability"].idxmax() == 5
    assert leaning.loc[6, "probability"] == 0


def test_a_spec_with_nothing_unknown_is_a_point_null():
    models = {"fair": bm.Coin(theta=0.5), "any": bm.Coin().posterior("HHHT")}
    evidence = np.array([1 / 16, special.beta(4, 2)])
    for data in ({"y": "HHHT"}, {"heads": 3, "tails": 1}):
        table = decide.model_probabilities(models, **data)
        np.testing.assert_allclose(table["probability"], evidence / evidence.sum())
    assert table.index.tolist() == ["fair", "any"]
    never = decide.model_probabilities([bm.Coin(theta=1), models["any"]], "HHHT")
    assert never["probability"].tolist() == [0, 1]

    x, y = cubic(1, n=5)
    table = decide.model_probabilities([bm.LinearRegression(2, weights=[1, 3])], y, x=x)
    assert table.loc[0, "log_evidence"] == pytest.approx(stats.norm.logpdf(y, 1 + 3 * x, 2).sum())


def test_a_point_null_needs_an_exact_likelihood(monkeypatch):
    monkeypatch.setattr(bm.Coin, "log_likelihood", lambda *_: Approximate.by("particle", -1.4))
    with pytest.raises(ValueError, match="exact likelihood"):
        decide.model_probabilities([bm.Coin(theta=0.5)], "HT")


def test_the_average_is_the_ratio_of_total_evidences():
    x, y = cubic(2, n=8)

    def total(x, y):
        return special.logsumexp([fit.log_evidence for fit in by_degree(x, y).values()])

    average = decide.average_predictive(by_degree(x, y), x=[1.2])
    expected = total(np.append(x, 1.2), np.append(y, -3)) - total(x, y)
    assert average.logpdf(-3) == pytest.approx([expected])
    grid = np.linspace(-80, 80, 20_001)
    mass = average.pdf(grid[:, None])[:, 0] * (grid[1] - grid[0])
    assert average.mean() == pytest.approx([mass @ grid])
    assert average.var() == pytest.approx([mass @ (grid - mass @ grid) ** 2])
    q = np.array([[0], [0.01], [0.6], [1]])
    np.testing.assert_allclose(average.cdf(average.ppf(q)), q, atol=1e-12)


def test_averaging_predicts_better_than_choosing():
    rng, leads = np.random.default_rng(3), []
    for _ in range(60):
        x = np.append(rng.uniform(-1, 1, 6), rng.uniform(-2, 2, 20))
        y = np.polyval(rng.normal(0, 3, rng.integers(2, 5)), x) + rng.normal(0, 0.3, 26)
        fits = by_degree(x[:6], y[:6], (1, 2, 3))
        chosen = fits[decide.model_probabilities(fits)["probability"].idxmax()].predictive(x[6:])
        average = decide.average_predictive(fits, x=x[6:])
        leads.append(np.mean(average.logpdf(y[6:]) - chosen.logpdf(y[6:])))
    assert np.mean(leads) > stats.sem(leads)


def test_an_average_of_coins_has_whole_quantiles():
    fits = [bm.Coin().posterior("HHHT"), bm.Coin(30, 30).posterior("HHHT")]
    average = decide.average_predictive(fits, n=20)
    below = np.cumsum(average.pdf(np.arange(21)))
    q = np.array([0.001, 0.2, 0.5, 0.99])
    np.testing.assert_array_equal(average.ppf(q), np.searchsorted(below, q))


def test_thompson_picks_a_coin_with_its_probability_of_being_best():
    coins = {"a": bm.Coin().posterior("HHT"), "b": bm.Coin().posterior("HTT")}
    best = integrate.quad(lambda t: stats.beta.pdf(t, 3, 2) * stats.beta.cdf(t, 2, 3), 0, 1)[0]
    rng = np.random.default_rng(1)
    wins = sum(decide.thompson(coins, random_seed=rng) == "a" for _ in range(1000))
    assert stats.binomtest(wins, 1000, best).pvalue > 1e-3
    assert stats.binomtest(wins, 1000, 0.5).pvalue < 1e-3


def test_thompsons_regret_flattens_and_the_others_does_not():
    regret = {
        policy: decide.simulate_bandit(
            [0.3, 0.5, 0.7], 1000, policy=policy, runs=200, random_seed=1
        )["regret"].mean("run")
        for policy in ("thompson", "greedy", "uniform")
    }
    late = {policy: (r.sel(flip=1000) / r.sel(flip=500)).item() for policy, r in regret.items()}
    assert late["thompson"] < 1.3 < 1.8 < late["greedy"]
    assert regret["thompson"][-1] < regret["greedy"][-1] / 2
    assert regret["uniform"][-1] == pytest.approx(200, abs=1.5)


def test_a_bandit_repeats_with_its_seed_and_heeds_its_prior():
    def switches(prior):
        run = decide.simulate_bandit([0, 1], 50, prior=prior, random_seed=2)
        np.testing.assert_array_equal(run["y"], run["coin"])
        return run["regret"].values[0, -1]

    assert switches(None) == switches(bm.Coin()) < 8 < switches(bm.Coin(1e4, 1e4))


def test_information_gain_is_the_fall_in_the_weights_entropy():
    x, y = cubic(4, n=5)
    exact, candidates = by_degree(x, y, [2])[2], np.array([-2, 0, 0.5])

    def entropy(x):
        X = np.vander(x, 3)
        return -0.5 * np.linalg.slogdet(X.T @ X / 0.09 + np.eye(3) / 9)[1]

    expected = [entropy(x) - entropy(np.append(x, new)) for new in candidates]
    np.testing.assert_allclose(decide.information_gain(exact, candidates), expected)


@pytest.fixture(scope="module")
def unknown_noise():
    x, y = cubic(5, n=6)
    exact = bm.LinearRegression().posterior(y, x=x)
    draws = exact.sample(3000, random_seed=1)["posterior"]
    new = np.array([0.0, 3.0])
    return exact, new, draws["weights"].values[0] @ [[1, 1], new], draws["noise_sd"].values[0]


def test_information_gain_counts_what_is_learned_of_the_noise(unknown_noise):
    exact, new, fits, noise = unknown_noise
    y = np.random.default_rng(2).normal(fits, noise[:, None])
    ratios = stats.norm.logpdf(y, fits, noise[:, None]) - exact.predictive(new).logpdf(y)
    assert (abs(decide.information_gain(exact, new) - ratios.mean(0)) < 4 * stats.sem(ratios)).all()


@pytest.mark.parametrize("minimize", [False, True])
def test_expected_improvement_matches_draws(unknown_noise, minimize):
    exact, new, fits, _ = unknown_noise
    gains = np.maximum((0.5 - fits) if minimize else (fits - 0.5), 0)
    ours = decide.expected_improvement(exact, new, best=0.5, minimize=minimize)
    assert (abs(ours - gains.mean(0)) < 4 * stats.sem(gains)).all()


def test_exploring_under_student_noise_matches_plain_grids():
    x, y, new = np.array([1.0, 2, 3, 4]), np.array([1.2, 1.7, 9, 4.4]), np.array([0, 1, -6.0])
    exact = bm.LinearRegression(1, 0, 3, intercept=False, noise_df=3).posterior(y, x=x)
    slope = np.linspace(-3, 6, 901)
    logs = stats.t.logpdf(y, 3, slope[:, None] * x).sum(axis=1) + stats.norm.logpdf(slope, 0, 3)
    masses, fits = special.softmax(logs), np.outer(slope, new)

    t, step = np.linspace(-9, 9, 301, retstep=True)
    density = stats.t.pdf(np.sinh(t)[:, None, None], 3, (fits - masses @ fits).T) @ masses
    entropy = step * np.cosh(t) @ special.entr(density)
    gains = decide.information_gain(exact, new)
    np.testing.assert_allclose(gains, entropy - stats.t.entropy(3), atol=1e-5)
    assert not np.allclose(gains, np.log1p(new**2 * exact["weights"].var()) / 2, atol=0.01)

    for sign in (1, -1):
        ours = decide.expected_improvement(exact, new, best=1.1, minimize=sign < 0)
        np.testing.assert_allclose(ours, masses @ np.maximum(sign * (fits - 1.1), 0), atol=2e-3)
    assert ours[1] > max(1.1 - masses @ slope, 0) + 0.02  # control: no uncertainty


BUMPS = bm.LinearRegression(0.01, prior_sd=1, basis=bm.basis.Gaussian(np.linspace(0, 1, 21), 0.07))
GRID = np.linspace(0, 1, 201)


def two_peaks(x):
    return 0.6 * np.exp(-(((x - 0.2) / 0.12) ** 2)) + np.exp(-(((x - 0.77) / 0.1) ** 2))


def test_chosen_labels_teach_more_than_random_ones():
    def error(x):
        fit = BUMPS.posterior(two_peaks(x), x=x).predictive(GRID).mean()
        return np.sqrt(np.mean((fit - two_peaks(GRID)) ** 2))

    x, rng = np.array([0.5]), np.random.default_rng(1)
    for _ in range(13):
        gains = decide.information_gain(BUMPS.posterior(two_peaks(x), x=x), GRID)
        x = np.append(x, GRID[gains.argmax()])
    assert error(x) < np.median([error(rng.choice(GRID, 14)) for _ in range(21)]) / 2


def test_expected_improvement_leaves_the_lower_peak():
    x = np.array([0.1, 0.2, 0.3])
    for _ in range(12):
        exact = BUMPS.posterior(two_peaks(x), x=x)
        gains = decide.expected_improvement(exact, GRID, best=two_peaks(x).max())
        x = np.append(x, GRID[gains.argmax()])
    assert two_peaks(x).max() > 0.99


def test_a_classifier_asks_about_disagreement_and_not_about_noise():
    p = np.array([[0.5, 0.0, 1.0], [0.5, 1.0, 1.0]])  # a fair coin, a dispute, a certainty
    np.testing.assert_allclose(decide.information_gain(p), [0, np.log(2), 0], atol=1e-15)
    drawn = xr.Dataset({"p": (("chain", "draw", "obs", "label"), np.stack([1 - p, p], -1)[None])})
    tree = xr.DataTree.from_dict({"predictions": drawn})
    np.testing.assert_array_equal(decide.information_gain(tree), decide.information_gain(p))


def test_holding_back_lowers_the_error_as_the_probabilities_claim():
    rng = np.random.default_rng(1)
    p = rng.dirichlet([0.5] * 3, 5000)
    labels = rng.multinomial(1, p).argmax(axis=1)
    curve, held = decide.error_curve(p, labels), decide.hold_back(p, 0.57)
    assert held.sum() == 2850
    cut, whole = curve.iloc[2149], curve.iloc[-1]
    assert cut["answered"] == 0.43
    assert cut["error"] == pytest.approx(np.mean(p.argmax(1)[~held] != labels[~held]))
    assert cut["error"] < whole["error"] / 2
    assert cut["expected_error"] == pytest.approx(cut["error"], abs=4 * (0.14 / 2150) ** 0.5)
    named = pd.DataFrame(p, columns=list("zyx"))
    pd.testing.assert_frame_equal(decide.error_curve(named, named.columns[labels]), curve)


def test_tied_rows_are_answered_together():
    curve = decide.error_curve([0.3, 0.7, 0.9], [True, True, True])
    np.testing.assert_allclose(curve, [[1 / 3, 0.9, 0, 0.1], [1, 0.7, 1 / 3, 0.7 / 3]])


COIN = bm.Coin().posterior("HT")
LINE = bm.LinearRegression(1, prior_sd=1).posterior([1, 0])
FAIR = bm.Coin(theta=0.5)


def unfitted(**arguments):
    return bm.LinearRegression(1, **arguments).posterior([np.nan])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: decide.model_probabilities(COIN), "list or dict"),
        (lambda: decide.model_probabilities([]), "at least one"),
        (lambda: decide.model_probabilities([bm.Coin()]), "spec.posterior"),
        (lambda: decide.model_probabilities([COIN, FAIR]), "y is needed"),
        (lambda: decide.model_probabilities([COIN, FAIR], "HH"), "the same y"),
        (lambda: decide.model_probabilities([COIN], "HT"), "got y, but"),
        (lambda: decide.model_probabilities([COIN], priors=[1]), "got priors, but"),
        (lambda: decide.model_probabilities([bm.Coin(theta=1)], "HT"), "impossible"),
        (lambda: decide.model_probabilities([bm.LocalLevel(1, 1)], [1, 2]), "diffuse"),
        (lambda: decide.average_predictive([COIN, FAIR]), "spec.posterior"),
        (lambda: decide.information_gain(unfitted(prior_sd=1, noise_df=0.01)), "close to 0"),
        (
            lambda: decide.expected_improvement(
                unfitted(weights=pm.Cauchy.dist(0, 1), noise_df=4), None, best=0
            ),
            "finite mean",
        ),
        (lambda: decide.model_probabilities([COIN], prior=[1, 1]), "a weight for each"),
        (lambda: decide.model_probabilities({"a": COIN}, prior={"b": 1}), "must name"),
        (
            lambda: decide.model_probabilities([bm.LinearRegression(1, 0, np.inf).posterior([1])]),
            "proper priors",
        ),
        (lambda: decide.average_predictive([COIN, LINE]), "got both"),
        (lambda: decide.thompson([LINE]), "bm.Coin"),
        (lambda: decide.simulate_bandit([0.5, 2], 5), "theta"),
        (lambda: decide.simulate_bandit([0.5], 5, policy="ucb"), "policy"),
        (lambda: decide.simulate_bandit([0.5], 10**9), "GiB"),
        (lambda: decide.simulate_bandit([0.5], 5, prior=bm.Coin(theta=pm.Uniform.dist())), "Beta"),
        (lambda: decide.information_gain(COIN), "LinearRegression"),
        (lambda: decide.information_gain([0.2, 0.3]), "draw, row"),
        (lambda: decide.expected_improvement(LINE, None, best=np.nan), "best"),
        (lambda: decide.hold_back([0.2], 1.5), "share"),
        (lambda: decide.hold_back([[0.2, 0.2]], 0.5), "sum to 1"),
        (lambda: decide.error_curve([2.0], [1]), "between 0 and 1"),
        (lambda: decide.error_curve([0.2], [2]), "column numbers"),
        (lambda: decide.error_curve([0.2, 0.3], [1]), "one entry for each"),
        (lambda: decide.error_curve([0.2, 0.3], [None, None]), "got none"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_evidence_for_different_data_is_not_compared():
    with pytest.raises(ValueError, match="the same y"):
        bm.decide.model_probabilities([bm.Coin().posterior(y) for y in ("HT", "HTHT")])
