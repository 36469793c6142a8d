"""Fitting the emissions: maxima, shared parameters, labels, directions, and the long run."""

import pickle

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import optimize, special, stats

import bayesmodels as bm
from bayesmodels._backend.graphs import numpy_function
from bayesmodels._core.spec import aligned, bind
from bayesmodels.exact.hmm.logistic import matrices
from tests.oracles import regimes

E, Logistic, GAP = bm.emissions, bm.transitions.Logistic, np.nan
STICKY, START, WEIGHTS = [[0.9, 0.1], [0.15, 0.85]], [0.4, 0.6], [[-2, 1], [-1.5, -0.7]]
ROWS = 300
X = pd.DataFrame({"a": np.random.default_rng(0).normal(size=ROWS)})


def laplace(mu, b):
    return pm.Laplace.dist(mu, b)


def logistic_law(mu, s):
    return pm.Logistic.dist(mu, s)


WIDE = {"mu": pm.Normal.dist(0, 10), "s": pm.LogNormal.dist(0, 1)}
# An emission, and the values that the data come from.
MODELS = {
    "gamma": (
        E.Gamma(zero_probability=None),
        {"mean": [1, 6], "sd": [1, 2], "zero_probability": [0.2, 0.05]},
    ),
    "angle": (E.VonMises(), {"mu": [np.pi, 0.3], "kappa": [2, 8]}),
    "student": (E.StudentT(shared="df"), {"mu": [0, 5], "sd": [1, 0.5], "df": 3}),
    "lognormal": (E.LogNormal(), {"mu": [-1, 1], "sd": [0.7, 0.4]}),
    "overdispersed": (E.NegativeBinomial(), {"mean": [3, 30], "dispersion": [2, 5]}),
    "binomial": (E.Binomial(10), {"p": [0.2, 0.7]}),
    "regression": (E.Regression(shared="sd"), {"weights": [[1, -2], [1, 2]], "sd": 0.7}),
    "intercept": (E.Autoregressive(1), {"mu": [-1, 2], "ar": [[0.6], [0.2]], "sd": [0.5, 1]}),
    "mean": (
        E.Autoregressive(2, "mean", shared="ar"),
        {"mu": [0, 4], "ar": [0.5, -0.3], "sd": [0.5, 1]},
    ),
    "custom": (E.Custom(logistic_law, WIDE, shared="s"), {"mu": [0, 5], "s": 0.6}),
    "one sd": (E.Normal(shared="sd"), {"mu": [0, 3], "sd": 1}),
    "one mean": (E.Normal(shared="mu"), {"mu": 1, "sd": [0.4, 3]}),
    "one cov": (E.MvNormal(shared="cov"), {"mu": [[0, 0], [3, 1]], "cov": [[1, 0.5], [0.5, 2]]}),
    "dict": (
        {
            "n": E.Poisson(),
            "kind": E.Categorical(categories=["u", "v"]),
            "turn": E.VonMises(shared="mu"),
        },
        {
            "n_rate": [1, 6],
            "kind_probs": [[0.8, 0.2], [0.3, 0.7]],
            "turn_mu": np.pi,
            "turn_kappa": [1, 4],
        },
    ),
}


def simulated(key, logistic=False):
    emission, values = MODELS[key]
    spec = bm.HMM(2, emission, Logistic() if logistic else None, "stationary")
    truth = spec.given(
        **values, **{"transition_weights": WEIGHTS} if logistic else {"transition": STICKY}
    )
    data = {"x": X} if spec._takes_x() else {}
    return spec, truth, truth.simulate(ROWS, **data, random_seed=0)["y"].to_pandas(), data


@pytest.mark.parametrize("logistic", [False, True])
@pytest.mark.parametrize("key", MODELS)
def test_mle_is_a_maximum_near_the_truth_with_its_labels(key, logistic):
    spec, truth, y, data = simulated(key, logistic)
    fit = spec.mle(y, **data, starts=4)
    gain = fit.log_likelihood(y, **data) - truth.log_likelihood(y, **data)
    assert 0 < 2 * gain < stats.chi2.ppf(0.999, (fit.aic + 2 * fit.log_likelihood(y, **data)) / 2)
    ours = aligned(fit, truth)
    if key != "angle":
        assert all(
            np.array_equal(x, ours.parameters[k])
            for k, x in fit.parameters.items()
            if k != "turn_mu"
        )
    for name, value in truth.parameters.items():
        assert np.shape(ours.parameters[name]) == np.shape(value)
        assert np.all(np.abs(ours.parameters[name] - value) < 4 * ours.standard_errors[name]), name
    again = pickle.loads(pickle.dumps(fit))
    assert again.log_likelihood(y, **data) == fit.log_likelihood(y, **data)


@pytest.mark.parametrize("key", MODELS)
def test_map_is_the_top_of_prior_times_likelihood(key):
    spec, _, y, data = simulated(key, logistic=True)
    fit, target = spec.map(y, **data), bind(spec, y, data)
    coordinates = target.coordinates(priors := target.plain_priors)
    top = coordinates.points({k: np.asarray(fit.parameters[k])[None] for k in priors})[0]
    stacks = coordinates.stacks(
        top + 1e-3 * np.vstack([0 * top, np.eye(len(top)), -np.eye(len(top))])
    )
    heights = target.log_likelihood(stacks) + sum(
        x.log_density(stacks[k], stacks) for k, x in priors.items()
    )
    assert np.argmax(heights) == 0


def test_a_mixture_of_regressions_is_fitted_by_em_whatever_the_units():
    rng = np.random.default_rng(0)
    x = X["a"].values
    y = np.where(rng.random(ROWS) < 0.4, 1 - 2 * x, 1 + 2 * x) + rng.normal(0, 0.5, ROWS)

    def loss(u):
        means = u[[0, 2]] + x[:, None] * u[[1, 3]]
        return -special.logsumexp(
            stats.norm.logpdf(y[:, None], means, np.exp(u[4:6])), 1, special.expit([u[6], -u[6]])
        ).sum()

    best, spec = optimize.minimize(loss, [1, -2, 1, 2, 0, 0, 0]), bm.Mixture(2, E.Regression())
    fit, far = spec.mle(y, x=x), spec.mle(1e6 + y, x=2000 + 1e-3 * x)
    assert fit.convergence.method == "em"
    assert fit.log_likelihood(y, x=x) == pytest.approx(-best.fun, abs=1e-6)
    np.testing.assert_allclose(fit.emission.weights, best.x[:4].reshape(2, 2), atol=1e-4)
    np.testing.assert_allclose(
        np.sort(far.regression_weights[:, 1]), 1e3 * best.x[[1, 3]], rtol=1e-4
    )
    assert repr(spec) == "Mixture(n_components=2, emission=Regression())"
    assert list(bm.HMM(2, spec.emission).parameters) == ["transition", "initial", "weights", "sd"]


@pytest.mark.parametrize("form", ["intercept", "mean"])
def test_one_state_is_least_squares(form):
    y = simulated("intercept")[2].values + 1e4
    design = np.c_[np.ones(ROWS - 2), y[1:-1], y[:-2]]
    (constant, *ar), (squares,), *_ = np.linalg.lstsq(design, y[2:])
    fit = bm.HMM(1, E.Autoregressive(2, form), Logistic()).mle(y, x=X)
    np.testing.assert_allclose(fit.ar[0], ar, atol=1e-6)
    assert fit.mu[0] == pytest.approx(
        constant / (1 - sum(ar)) if form == "mean" else constant, rel=1e-5
    )
    assert fit.sd[0] == pytest.approx(np.sqrt(squares / (ROWS - 2)))


def test_counts_that_are_not_overdispersed_reach_the_poisson():
    y = np.random.default_rng(0).binomial(20, np.repeat([0.2, 0.7], 60))
    fit, poisson = (
        bm.HMM(2, x, initial="uniform").mle(y) for x in (E.NegativeBinomial(), E.Poisson())
    )
    assert fit.log_likelihood(y) == pytest.approx(poisson.log_likelihood(y), abs=1e-4)
    residuals = (x.residuals(y, random_seed=0) for x in (fit, poisson))
    np.testing.assert_allclose(*residuals, atol=1e-3)


@pytest.mark.parametrize(
    "emission",
    [E.Gamma(), E.LogNormal(), E.VonMises(), E.Custom(logistic_law, WIDE)],
    ids=lambda x: type(x).__name__,
)
def test_a_collapse_is_reported(emission):
    with pytest.raises(ValueError, match="collapsed onto a point"):
        bm.Mixture(2, emission).mle([1.0] * 8 + [2.1, 2.7, 2.2, 2.9], starts=2)


def test_bic_chooses_the_number_of_states():
    _, _, y, data = simulated("lognormal", logistic=True)
    fits = [bm.HMM(k, E.LogNormal(), Logistic()).mle(y, **data, starts=3) for k in (1, 2)]
    assert fits[1].bic < fits[0].bic - 50


# Directions.


def test_the_answer_for_a_direction_at_the_cut_is_in_one_piece():
    y = stats.vonmises.rvs(3, np.pi, size=30, random_state=0)
    resultant = np.exp(1j * y).sum()
    for prior, pull in [
        (None, 0),
        (pm.Uniform.dist(-np.pi, np.pi), 0),
        (pm.VonMises.dist(3, 5), 5),
    ]:
        answer = bm.Mixture(1, E.VonMises(prior, 3)).posterior(y)
        towards = 3 * resultant + pull * np.exp(3j)
        assert np.exp(1j * answer["mu"].mean()[0]) == pytest.approx(
            towards / abs(towards), abs=1e-6
        )
        assert answer["mu"].std()[0] == pytest.approx(stats.vonmises(abs(towards)).std(), rel=1e-5)
        evidence = np.log(special.i0(abs(towards)) / special.i0(pull)) - 30 * np.log(
            2 * np.pi * special.i0(3)
        )
        assert answer.log_evidence == pytest.approx(evidence, abs=1e-6)


def test_angles_give_the_same_fit_on_either_range():
    spec, _, y, _ = simulated("angle")
    first, second = spec.mle(y, starts=3), spec.mle(y % (2 * np.pi), starts=3)
    np.testing.assert_allclose(first.mu, second.mu, atol=1e-5)
    np.testing.assert_allclose(first.residuals(y), first.residuals(y % (2 * np.pi)), atol=1e-9)


def test_the_moments_of_angles_are_circular():
    spec = bm.Mixture(2, E.VonMises([3, -3], 50), [0.5, 0.5])
    ahead = spec.forecast([3.1], 1)
    assert abs(ahead["y_mean"].item()) == pytest.approx(np.pi)
    assert ahead["y_sd"].item() == pytest.approx(stats.circstd(ahead["y"]), rel=0.04)


def test_residuals_keep_their_digits_far_out():
    angle = bm.Mixture(1, E.VonMises(np.pi, 1e6)).residuals([-np.pi + 0.05, np.pi - 0.002, np.pi])
    np.testing.assert_allclose(angle, 2000 * np.sin([0.025, -0.001, 0]), rtol=1e-5, atol=1e-8)
    amount = bm.Mixture(1, E.Gamma(1, 1)).residuals([2000.0, 1e-300])
    np.testing.assert_allclose(amount, [-special.ndtri_exp(-2000), special.ndtri(1e-300)])


def test_refits_keep_a_direction_on_one_side_of_the_cut():
    spec = bm.Mixture(1, E.VonMises())
    y = stats.vonmises.rvs(2, np.pi, size=40, random_state=1)
    y = np.r_[y, -y]
    result = bm.bootstrap.parametric(spec, y, draws=30, random_seed=0, starts=1)
    assert result.summary().loc["mu[0]", "standard_error"] < 0.2


# Custom distributions.


@pytest.mark.parametrize(
    ("custom", "builtin", "y"),
    [
        (
            E.Custom(lambda rate: pm.Poisson.dist(rate), {"rate": [2, 300]}),
            E.Poisson([2, 300]),
            [0, 3, 290, 400],
        ),
        (
            E.Custom(lambda m: pm.HurdleGamma.dist(0.8, mu=m, sigma=2), {"m": [1, 9]}),
            E.Gamma([1, 9], 2, 0.2),
            [0, 0.3, 11, 0],
        ),
    ],
)
def test_a_custom_emission_agrees_with_its_built_in_twin(custom, builtin, y):
    ours, theirs = (bm.HMM(2, emission, STICKY, START) for emission in (custom, builtin))
    xr.testing.assert_allclose(ours.filter(y), theirs.filter(y), rtol=1e-6)
    np.testing.assert_allclose(*(x.residuals(y, random_seed=0) for x in (ours, theirs)), rtol=1e-6)


def test_a_custom_emission_with_no_mean_says_so():
    cauchy = E.Custom(lambda mu: pm.Cauchy.dist(mu, 1), {"mu": [0, 5]})
    assert bm.HMM(2, cauchy, STICKY, START).filter([0.0, 4.0])["y_sd"].isnull().all()


# Default priors, in PyMC and out.


def test_the_prior_of_weights_is_the_normal_that_it_prints():
    spec, _, y, _ = simulated("regression", logistic=True)
    x = 50 + 3 * X
    target, rng = bind(spec, y, {"x": x}), np.random.default_rng(0)
    prior = target.prior("transition_weights")
    drawn = prior.draw(2000, rng, {})
    theirs = pm.draw(prior.distribution(), 500, random_seed=0, mode="FAST_COMPILE")
    for stack in (drawn, theirs):
        at_mean, per_sd = (
            stack[..., 0] + stack[..., 1] * x["a"].mean(),
            stack[..., 1] * x["a"].std(ddof=0),
        )
        assert stats.kstest(at_mean.ravel(), stats.norm(-np.log(2), 2).cdf).pvalue > 1e-3
        assert stats.kstest(per_sd.ravel(), "norm").pvalue > 1e-3
    w = drawn[0]
    expected = stats.norm.logpdf(w[:, 0] + w[:, 1] * x["a"].mean(), -np.log(2), 2).sum()
    expected += stats.norm.logpdf(w[:, 1], 0, 1 / x["a"].std(ddof=0)).sum()
    assert prior.log_density(w[None], {})[0] == pytest.approx(expected)
    assert numpy_function([], [pm.logp(prior.distribution(), w).sum()])()[0] == pytest.approx(
        expected
    )


@pytest.mark.parametrize("reparameterize", [True, False])
@pytest.mark.parametrize("key", ["regression", "one cov", "dict"])
def test_a_model_s_density_is_its_priors_times_its_likelihood(key, reparameterize):
    spec, _, y, data = simulated(key, logistic=True)
    spec = spec.given(turn_mu=pm.VonMises.dist(3, 2)) if key == "dict" else spec
    model, target = spec.model(y, **data, reparameterize=reparameterize), bind(spec, y, data)
    assert "HiddenMarkov(" in model.str_repr()
    rng = np.random.default_rng(0)
    point = [x + 0.1 * rng.normal(size=x.shape) for x in model.initial_point().values()]
    outputs = [model.logp(jacobian=False), *model.replace_rvs_by_values(model.free_RVs)]
    logp, *values = numpy_function(model.value_vars, outputs)(*point)
    stacks = {rv.name: x[None] for rv, x in zip(model.free_RVs, values, strict=True)}
    priors = target.unordered_priors if key == "regression" else target.priors
    expected = target.log_likelihood(stacks) + sum(
        x.log_density(stacks[k], stacks) for k, x in priors.items()
    )
    assert logp == pytest.approx(expected[0], rel=1e-10)


# The long run.


def test_stationary_shares_and_stays_at_any_covariates(fit_at):
    spec, truth, y, data = simulated("lognormal", logistic=True)
    grid = pd.DataFrame({"other": "text", "a": [-1.0, 0.5]}, index=["near", "far"])
    A = regimes.logistic(np.array(WEIGHTS), grid[["a"]].values)
    shares = A[:, [1, 0], [0, 1]] / (A[:, 0, 1] + A[:, 1, 0])[:, None]
    spec = truth.given(transition_weights=None)
    idata = fit_at(spec, y, data, transition_weights=np.array([WEIGHTS, np.zeros((2, 2))]))
    found = spec.stationary(idata, x=grid)
    assert found.dims == ("chain", "draw", "row", "component")
    np.testing.assert_allclose(found[0], [shares, np.full((2, 2), 0.5)])
    np.testing.assert_array_equal(found["a"], grid["a"])
    np.testing.assert_allclose(truth.dwell_times(x=grid[["a"]]), 1 / A[:, [0, 1], [1, 0]])

    ax = bm.plots.stationary(spec, X, idata)
    assert ax.get_xlabel() == "a"
    assert len(ax.collections) == 3
    curve = bm.plots.stationary(truth, grid[["a"]]).lines[0]
    np.testing.assert_allclose(curve.get_ydata()[[0, -1]], shares[:, 0])


@pytest.mark.parametrize("key", ["gamma", "regression", "mean", "custom", "one cov", "dict"])
def test_the_plot_of_regimes_has_each_state_s_density(key):
    _, truth, y, data = simulated(key)
    axes = bm.plots.regimes(smoothed := truth.smooth(y, **data), y, spec=truth, **data)
    columns = 1 if y.ndim == 1 else y.shape[1]
    assert len(axes) == 2 * columns + 1
    assert len(axes[0].collections) == 2
    shares = smoothed["state_probability"].mean("time").values
    shares = shares * (1 - truth.zero_probability) if key == "gamma" else shares
    for line, share in zip(axes[-1].lines, shares, strict=False):
        assert np.trapezoid(line.get_ydata(), line.get_xdata()) == pytest.approx(share, abs=0.03)


# Whole fits.


@pytest.mark.long
def test_a_fit_with_everything_matches_its_answer_key_and_survives_saving(tmp_path):
    emission = {"u": E.Autoregressive(1, "mean", sd=1, shared="ar"), "turn": E.VonMises(kappa=3)}
    spec = bm.HMM(2, emission, Logistic(), "stationary")
    truth = spec.given(u_mu=[0, 4], u_ar=[0.5], turn_mu=[np.pi, 0], transition_weights=WEIGHTS)
    whole = truth.simulate(x=X[:122], random_seed=0)["y"].to_pandas()
    y, x = whole[:120], X[:120]
    idata = spec.sample(y, x=x, random_seed=0, quiet=True)
    assert bm.verify(idata, spec.reference(y, x=x, random_seed=0, tolerance=0.03)).passed
    assert az.summary(idata, var_names="turn_mu", round_to="none")["sd"].max() < 0.2
    idata.to_netcdf(tmp_path / "fit.nc")
    opened = xr.load_datatree(tmp_path / "fit.nc")
    first, second = (spec.sample_forecast(i, x=X[120:123], random_seed=0) for i in (idata, opened))
    np.testing.assert_array_equal(first["predictions"]["y"], second["predictions"]["y"])
    newer = spec.sample_update(opened, whole[120:][["turn", "u"]], x=X[120:122], random_seed=0)
    assert newer["constant_data"].sizes["time"] == 122
    other = bm.HMM(
        2, emission | {"u": E.Autoregressive(1, sd=1, shared="ar")}, Logistic(), "stationary"
    )
    with pytest.raises(ValueError, match="in the mean form"):
        other.sample_states(opened)


def test_a_backtest_takes_a_switching_autoregression():
    _, truth, y, data = simulated("mean", logistic=True)
    result = bm.backtest(truth, y, initial=ROWS - 6, steps=2, **data, draws=100, random_seed=0)
    ahead = truth.forecast(y[: ROWS - 6], x=X[: ROWS - 4])
    expected = bm.calibration.crps(ahead, y[ROWS - 6 : ROWS - 4], pointwise=True)
    np.testing.assert_allclose(result.scores["crps"][0, 0], expected, rtol=0.2)
    assert np.isfinite(result.scores["log_score"]).all()


def test_a_dict_of_emissions_in_the_distribution():
    table = pd.DataFrame({"angle": [0.3, -2.0, GAP], "step": [5.0, 0.2, 1.0]})
    emission = {"step": E.Gamma([1, 4], 2, shared="sd"), "angle": E.VonMises([3, 0], [1, 2])}
    with pm.Model() as model:
        bm.distributions.HiddenMarkov("y", emission, STICKY, START, observed=table)
    expected = bm.HMM(2, emission, STICKY, START).log_likelihood(table)
    assert numpy_function([], [model.logp()])()[0] == pytest.approx(expected)


def test_a_list_of_distributions_for_the_columns_is_caught():
    def build(rows):
        parts = [pm.Gamma.dist([1, 2], 1), pm.VonMises.dist([0, 3], 1)]
        with pm.Model():
            bm.distributions.HiddenMarkov("y", parts, STICKY, observed=rows)

    with pytest.raises(
        ValueError, match=r"position 1\. A list has one distribution for each state"
    ):
        build([[1, 0.5], [5.0, -1.0]])
    with pytest.warns(UserWarning, match="looks like one distribution for each column"):
        build([[1, 0.5], [2.0, -1.0]])


# Bad input.

TRACK = pd.DataFrame({"step": [1.0, 0.5, 0.0], "angle": [0.1, 170, -2]}, index=[7, 8, 9])
MOVES = {"step": E.Gamma(), "angle": E.VonMises()}
FIVE, A5 = [0.3, 1.2, 0.8, 2.0, 1.1], X[:5]


def fit(emission, y=FIVE, transition=None, **data):
    return bm.HMM(2, emission, transition).mle(y, **data)


def named_scalar():
    with pm.Model(model=None):
        return pm.Normal("outside")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: fit(MOVES, TRACK),
            r"column 'step' .* position 2 \(the row 9\).*zero_probability=None",
        ),
        (
            lambda: fit(MOVES, np.add(TRACK, [1, 0])),
            r"column 'angle' .* got 170 at position 1 .*np.radians",
        ),
        (
            lambda: fit({"n": E.Poisson()}, {"n": [1, -9]}),
            r"column 'n' .* got -9 at position 1.*NaN",
        ),
        (lambda: fit(E.NegativeBinomial()), "whole numbers .* got 0.3 at position 0. Round"),
        (lambda: fit(E.Gamma(), [1, -1]), "not negative; got -1"),
        (lambda: fit(E.LogNormal(), [1, 0]), "positive amounts; got 0"),
        (lambda: fit(E.Binomial(3), [1, 4]), "at most trials=3; got 4"),
        (lambda: fit(E.Binomial("n"), [1, 2], x={"n": [3, 2.5]}), "numbers of trials"),
        (lambda: E.Binomial([3, 4]), "name of a column"),
        (lambda: E.VonMises(mu=[0, 180]), "radians"),
        (lambda: fit(MOVES, TRACK[["step"]]), "lacks 'angle'"),
        (lambda: fit(MOVES, TRACK.assign(id=1)), "'id', for which there is no emission"),
        (
            lambda: fit({"c": E.Categorical(categories="ab")}, {"c": ["a", "z"]}),
            "in the column 'c'",
        ),
        (lambda: bm.HMM(2, {"a": E.Normal}), "the emission for 'a' must be one of"),
        (lambda: bm.HMM(2, {"a": E.MvNormal()}), "must describe that one column"),
        (lambda: bm.HMM(2, {"a": E.Poisson([1, 2, 3])}), "in the emission for 'a', rate"),
        (lambda: E.Normal(shared="sigma"), "shared must name some of"),
        (lambda: E.Normal(shared=[1.5]), "shared must be a name"),
        (lambda: E.Autoregressive(1, sd=[1, 2], shared="sd"), "no axis for the states"),
        (lambda: fit(E.Normal(sd=[1, 2], shared="sd")), "sd is shared, so it must be one number"),
        (lambda: E.Autoregressive(1, "level"), "form must be"),
        (lambda: E.Autoregressive(2, ar=[0.1, 0.2, 0.3]), "each of the 2 lag"),
        (lambda: bm.HMM(3, E.Autoregressive(8, "mean")), "over 4,096"),
        (
            lambda: fit(E.Autoregressive(1), [1, 2, GAP, 3]),
            "only at the start of a sequence.* position 2",
        ),
        (lambda: fit(E.Autoregressive(2), groups=list("aaaab")), "at least 2 .* group 'b'"),
        (lambda: fit(E.Autoregressive(2), [1, 2]), "more observed values than lags"),
        (lambda: fit(E.Autoregressive(1), np.ones((5, 2))), "for one column"),
        (lambda: fit(E.Regression()), "x is needed"),
        (lambda: fit(E.Normal(), x=A5), "nothing in this model uses covariates"),
        (lambda: fit(E.Regression(columns="b"), x=A5), r"lacks the column\(s\) \['b'\]"),
        (lambda: fit(E.Regression(), x=A5.assign(b=1)), "'b' is constant"),
        (lambda: fit(E.Regression(), x=A5.assign(intercept=1)), "no column 'intercept'"),
        (lambda: fit(E.Regression([1, 2, 3]), x=A5), "a column for each of"),
        (lambda: fit(E.Normal(), transition=Logistic(), x=A5.assign(b=2 * A5)), "combination"),
        (lambda: fit(E.Normal(), transition=Logistic(weights=np.ones((3, 2))), x=A5), "each move"),
        (lambda: fit(E.Normal(), transition=Logistic), "with brackets"),
        (lambda: bm.HMM(2, transition=Logistic(weights=WEIGHTS)).stationary(), "needs x"),
        (lambda: bm.HMM(2, transition=STICKY).stationary(x=A5), "takes x only if"),
        (lambda: bm.HMM(2, transition=np.eye(2)).stationary(), "2 sets of states"),
        (lambda: bm.plots.stationary(bm.HMM(2), A5), "Logistic transitions"),
        (
            lambda: bm.plots.stationary(simulated("angle", True)[1], A5, column="b"),
            "column must be",
        ),
        (lambda: bm.plots.transitions(simulated("angle", True)[1]), "bm.plots.stationary"),
        (lambda: E.Custom(pm.Normal.dist(), {"a": 1}), "function must take"),
        (lambda: E.Custom(laplace, {"mu": 0}), "takes 'b'"),
        (lambda: E.Custom(laplace, {"mu": 0, "b": None}), "needs a number or a prior"),
        (lambda: E.Custom(laplace, {"mu": 0, "b": 1}).given(b=None), "no default prior"),
        (lambda: E.Custom(lambda x: pm.Normal.dist(x), {"x": 0}), "does not use itself"),
        (lambda: E.Custom(lambda a: a + 1, {"a": 0}), "must return an unnamed"),
        (lambda: fit(E.Custom(lambda a: pm.Poisson.dist(a), {"a": WIDE["s"]})), "whole numbers"),
        (
            lambda: fit(E.Custom(lambda a: pm.Beta.dist(a, 1), {"a": WIDE["s"]})),
            "from 0 to 1; got 1.2",
        ),
        (lambda: bm.distributions.HiddenMarkov.dist(E.Autoregressive(1), STICKY), "x= or lags"),
        (
            lambda: bm.distributions.HiddenMarkov.dist(E.Gamma(1, 1), STICKY, steps=3, size=2),
            "size= needs",
        ),
        (lambda: bm.HMM(2, {}), "got an empty dict"),
        (lambda: E.Regression(columns=[]), "columns must name"),
        (lambda: E.Custom(lambda a: pm.Normal.dist(named_scalar(), a), {"a": 1}), "the variable"),
        (lambda: bm.HMM(1, E.VonMises(0, 1)).forecast([0.0], 100_000), "paths of this forecast"),
        (lambda: matrices(np.ones((3, 2)), np.ones((2, 4))), "a row for each move"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


# Data as users hold them, and fits that they use again.

SPELLS = np.repeat(np.arange(20) % 2, 20)


@pytest.fixture(scope="module")
def lines():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal([0, 5], size=(400, 2)), columns=["a", "b"])
    return rng.normal(np.where(SPELLS, x["b"], -x["b"])), x


def test_the_fitted_table_as_an_array_keeps_its_own_order(lines):
    y, x = lines
    found = bm.HMM(2, E.Regression(columns=["b"]), Logistic(["a"])).mle(y, x=x)
    assert found.log_likelihood(y, x=x.to_numpy()) == found.log_likelihood(y, x=x)


def test_fitted_parts_keep_the_names_of_their_covariates(lines):
    y, x = lines
    found = bm.HMM(2, E.Regression(), Logistic(), "uniform").mle(y, x=x)
    again = bm.HMM(2, found.emission, found.transition, "uniform")
    assert again.log_likelihood(y, x=x[["b", "a"]]) == pytest.approx(found.log_likelihood(y, x=x))


def test_text_among_numbers_is_simulated_as_text_and_never_read_from_positions():
    sky = E.Categorical([[0.9, 0.1], [0.2, 0.8]], ["wet", "dry"])
    spec = bm.Mixture(2, {"heat": E.Normal([0, 5], 1), "sky": sky}, [0.5, 0.5])
    table = spec.simulate(50, random_seed=0)["y"].to_pandas()
    assert set(table["sky"]) == {"wet", "dry"}
    assert np.isfinite(spec.log_likelihood(table))
    with pytest.raises(ValueError, match=r"'sky'.*must hold the categories"):
        spec.log_likelihood(table.assign(sky=(table["sky"] == "wet") * 1))


def test_mle_refuses_a_blank_column():
    table = pd.DataFrame({"heat": np.arange(20.0), "count": np.nan})
    with pytest.raises(ValueError, match="column 'count' must have an observed value"):
        bm.HMM(2, {"heat": E.Normal(), "count": E.Poisson()}).mle(table)


@pytest.mark.parametrize("seed", range(6))
def test_student_t_on_normal_data_converges_at_least_as_high_as_the_normal(seed):
    y = np.random.default_rng(seed).normal(5 * SPELLS)
    heavy, normal = (bm.HMM(2, emission).mle(y) for emission in (E.StudentT(), E.Normal()))
    assert heavy.convergence.converged
    assert heavy.log_likelihood(y) > normal.log_likelihood(y) - 1e-5
    np.testing.assert_allclose(heavy.standard_errors["mu"], normal.standard_errors["mu"], rtol=0.1)


def test_a_mean_that_does_not_exist_is_nan():
    assert bm.HMM(1, E.StudentT(0, 1, 0.8)).forecast([0.0], 1)["y_mean"].isnull().all()


def test_a_covariate_that_decides_the_switches_is_reported():
    y = np.random.default_rng(0).normal(8 * SPELLS)
    with pytest.warns(RuntimeWarning, match="changes of state almost perfectly"):
        bm.HMM(2, E.Normal(), Logistic(), "uniform").mle(y, x=SPELLS)


def test_predicted_angles_are_in_the_range_of_the_data():
    spec = bm.HMM(1, E.VonMises(mu=-1.5, kappa=8))
    y = spec.simulate(50, random_seed=0)["y"].values
    signed, positive = (spec.forecast(x, 1)["y"].values for x in (y, y % (2 * np.pi)))
    np.testing.assert_allclose(positive, signed % (2 * np.pi))


@pytest.mark.parametrize("mu", [3.1, 3.2, -3.2])
def test_an_expected_angle_stays_beside_mu_across_the_cut(mu):
    assert bm.HMM(1, E.VonMises(mu, 8)).forecast([3.0], 1)["y_mean"].item() == pytest.approx(mu)


@pytest.mark.parametrize("weights", [[-2, 0.5], [[-2, 0.5]]])
def test_aligning_leaves_weights_that_all_moves_share(weights):
    spec = bm.HMM(2, E.Normal([0, 3], 1), Logistic(weights=weights), "uniform")
    moved = aligned(spec.given(mu=[3, 0]), spec)
    np.testing.assert_array_equal(moved.mu, [0, 3])
    np.testing.assert_array_equal(moved.transition_weights, weights)


def test_a_gamma_s_default_sd_follows_its_mean():
    y = np.random.default_rng(0).lognormal(3 * SPELLS)
    drawn = bind(bm.HMM(2, E.Gamma()), y).draw_prior(4000, np.random.default_rng(0))
    logs = np.log(drawn["sd"] / drawn["mean"])
    assert (logs.mean(), logs.std()) == pytest.approx((np.log(0.5), 1), abs=0.04)
    alone = np.log(pm.draw(bm.HMM(2, E.Gamma()).priors(y)["sd"], 4000, random_seed=0))
    expected = np.log(drawn["sd"])
    assert (alone.mean(), alone.std()) == pytest.approx((expected.mean(), expected.std()), abs=0.15)


def test_a_custom_density_refuses_an_end_that_it_cannot_have():
    weibull = E.Custom(lambda a: pm.Weibull.dist(a, 1), {"a": pm.HalfNormal.dist(2)})
    with pytest.raises(ValueError, match=r"other than exactly 0.*position 1"):
        bm.HMM(2, weibull).mle([1.0, 0, 2])


def test_one_covariate_can_be_held_while_another_varies():
    spec = bm.HMM(2, transition=Logistic(["a", "b"], [[-2, 1, 0.5], [-2, -1, 0]]))
    stays = spec.dwell_times(x={"a": 1, "b": [0, 2]}).sel(component=0)
    np.testing.assert_allclose(stays, 1 + np.exp([1, 0]))
