"""HMM and Mixture as PyMC models, the HiddenMarkov distribution, and their plots."""

import arviz as az
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import xarray as xr
from scipy import stats

import bayesmodels as bm
from bayesmodels._backend.graphs import numpy_function
from bayesmodels._backend.sampler import nuts
from bayesmodels._core import fitting
from bayesmodels._core.description import unknown_names
from bayesmodels._core.spec import bind
from tests.oracles.every_path import every_path

E, FREE = bm.emissions, np.nan
HiddenMarkov = bm.distributions.HiddenMarkov
STICKY = np.array([[0.9, 0.1], [0.2, 0.8]])


def differences(function, point, step=1e-6):
    moves = step * np.eye(len(point))
    return np.array([function(point + h) - function(point - h) for h in moves]) / (2 * step)


def flattened(model):
    """The density with its gradient, and the parameters, as functions of one vector."""
    start, logp = model.initial_point(), model.logp()
    outputs = [logp, *pt.grad(logp, model.value_vars), *model.replace_rvs_by_values(model.free_RVs)]
    function, count = numpy_function(model.value_vars, outputs), len(start)
    shapes = {name: x.shape for name, x in start.items()}

    def evaluate(u):
        value, *rest = function(*(x[0] for x in fitting.split(u[None], shapes).values()))
        return value, np.concatenate([x.ravel() for x in rest[:count]]), rest[count:]

    return evaluate, np.concatenate([x.ravel() for x in start.values()])


TABLE = np.array([[0.3, 1.0], [FREE, 2.0], [2.5, FREE], [FREE, FREE], [3.1, 0.2], [0.4, 4.0]])
BOUNDED = E.Normal(pm.Uniform.dist(-5, 9), pm.HalfNormal.dist(2))


@pytest.mark.parametrize(
    ("spec", "y", "data"),
    [
        (bm.HMM(2, BOUNDED, initial="stationary"), TABLE, {"groups": list("ababbb")}),
        (bm.HMM(2, E.Normal(), [[FREE, FREE], [0, 1]], [1, 0]), [0, 0.5, 40, 0.2, 41], {}),
        (bm.Mixture(2, E.MvNormal()), TABLE, {}),
    ],
)
def test_the_model_is_prior_times_likelihood_times_volume(spec, y, data):
    model = spec.model(y, **data)
    evaluate, start = flattened(model)
    point = start + np.random.default_rng(0).normal(size=len(start)) / 2
    value, gradient, parts = evaluate(point)
    np.testing.assert_allclose(gradient, differences(lambda u: evaluate(u)[0], point), atol=1e-5)

    def free_entries(u):
        kept = []
        for rv, x in zip(model.free_RVs, evaluate(u)[2], strict=True):
            if rv.name == "cov":
                x = x[:, *np.tril_indices(2)]
            kept.append(x[patterns[rv.name].moving] if rv.name in patterns else x.ravel())
        return np.concatenate(kept)

    checked, values = bind(spec, y, data), dict(zip(unknown_names(spec), parts, strict=True))
    patterns = checked.patterns
    prior = fitting.log_prior(checked.priors, {name: x[None] for name, x in values.items()})
    volume = np.linalg.slogdet(differences(free_entries, point))[1]
    likelihood = spec.given(**values).log_likelihood(y, **data)
    assert value == pytest.approx(prior[0] + likelihood + volume, abs=1e-6)


def test_prior_draws_keep_the_order_and_the_zeros():
    model = bm.HMM(3, E.Poisson(), np.where(np.eye(3), 0, FREE)).model([1, 5, 9, 2])
    rate, A, y = pm.draw(
        [model[k] for k in ("rate", "transition", "y")], 50, 0, mode="FAST_COMPILE"
    )
    assert (np.diff(rate) > 0).all()
    np.testing.assert_allclose(A.sum(-1), 1)
    assert ((A == 0) == np.eye(3)).all()
    assert y.shape == (50, 4)
    density = pm.logp(model["rate"], rate[0, ::-1])
    assert numpy_function([], [density])()[0] == -np.inf


def test_variables_of_an_enclosing_model():
    y = [0.1, 0.3, 4.0, 4.2, 0.0]
    with pm.Model() as model:
        center, sd = pm.Normal("center"), pm.HalfNormal("shared")
        spec = bm.HMM(2, E.Normal(pm.Normal.dist(center, 5), sd), initial="uniform")
        spec.model(y, name="a")
    assert "OrderedNormal" in model.str_repr()
    evaluate, start = flattened(model)
    np.testing.assert_allclose(evaluate(start)[2][-1], [0.13, 4.1], atol=0.1)
    assert np.isfinite(evaluate(start)[1]).all()


def test_any_emission_with_predictors_gaps_groups_and_varying_transitions():
    x, y = np.linspace(-1, 1, 6), np.array([0.2, 1.5, FREE, -0.7, 3.0, 1.1])
    u = pt.dvector()
    leave = pt.sigmoid(u[:2] + u[2] * x[:, None])
    A = pt.stack(
        [pt.stack([1 - leave[:, 0], leave[:, 0]], 1), pt.stack([leave[:, 1], 1 - leave[:, 1]], 1)],
        1,
    )
    mu, initial = u[3:5] * x[:, None], pt.special.softmax(u[5:7], axis=0)
    together = pm.StudentT.dist(nu=4, mu=mu, sigma=[1, 2])
    listed = [pm.StudentT.dist(nu=4, mu=mu[:, k], sigma=k + 1) for k in range(2)]
    point = np.random.default_rng(0).normal(size=7)
    for emission in (together, listed):
        logp = pm.logp(HiddenMarkov.dist(emission, A, initial, groups=list("ababbb")), y)
        function = numpy_function([u], [logp, pt.grad(logp, u), A, mu, initial])
        value, gradient, moves, means, first = function(point)
        table = np.nan_to_num(stats.t.logpdf(y[:, None], 4, means, [1, 2]))
        parts = [every_path(table[r], moves[r], first) for r in ([0, 2], [1, 3, 4, 5])]
        assert value == pytest.approx(sum(part.log_likelihood for part in parts), rel=1e-12)
        numeric = differences(lambda at, f=function: f(at)[0], point)
        np.testing.assert_allclose(gradient, numeric, atol=1e-7)


def test_built_in_and_pymc_emissions_agree():
    mu, cov = np.array([[0.0, 1], [3, 2]]), np.array([[1, 0.5], [0.5, 2]])
    y, rate = TABLE[[0, 3, 4, 5]], np.array([1.0, 4])
    pairs = [
        (E.Normal(mu, 1.5), pm.Normal.dist(mu, 1.5), TABLE),
        (E.MvNormal(mu, cov), pm.MvNormal.dist(mu, cov), y),
        (E.Poisson(rate), pm.Poisson.dist(rate), [0, FREE, 5]),
        (E.Categorical(STICKY), pm.Categorical.dist(STICKY), [0, FREE, 1]),
    ]
    for ours, theirs, observed in pairs:
        with pm.Model() as model:
            HiddenMarkov("y", theirs, STICKY, "stationary", observed=observed)
        expected = bm.HMM(2, ours, STICKY, "stationary").log_likelihood(observed)
        assert numpy_function([], [model.logp()])()[0] == pytest.approx(expected, rel=1e-12)
    fused = pm.logp(HiddenMarkov.dist(E.Normal(pt.as_tensor(rate), 2), STICKY), TABLE[:, 0])
    expected = bm.HMM(2, E.Normal(rate, 2), STICKY, "uniform").log_likelihood(TABLE[:, 0])
    assert numpy_function([], [fused])()[0] == pytest.approx(expected, rel=1e-12)


def test_a_bad_proposal_scores_minus_infinity():
    A, sd = pt.tensor(shape=(2, 2)), pytensor.shared(1.0)
    logp = pm.logp(HiddenMarkov.dist(E.Normal([0, 1], sd), A), [0.5, 1.0])
    function = numpy_function([A], [logp, pt.grad(logp, sd)])
    assert np.isfinite(function(STICKY)[0])
    for moves, scale in ((STICKY, -1.0), (STICKY, 0.0), (STICKY * 1.1, 1.0), (STICKY * FREE, 1.0)):
        sd.set_value(scale)
        assert function(moves) == [-np.inf, 0]


def test_the_distribution_draws_in_compiled_code():
    y = HiddenMarkov.dist(pm.Normal.dist([0, 100], 1), STICKY, [0, 1], steps=3)
    states = pm.draw(y, 3000, random_seed=0) > 50
    chance = every_path(np.zeros((3, 2)), STICKY, [0, 1]).chance[4:]
    assert states[:, 0].all()
    assert stats.chisquare(np.bincount(states[:, 1:] @ [2, 1]), 3000 * chance).pvalue > 1e-3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"emission": pm.Normal.dist([0, 1, 2])}, "emission must have shape"),
        ({"transition": [[0.5, 0.4], [0, 1]]}, "transition must hold probabilities"),
        ({"transition": np.tile(STICKY, (5, 1, 1))}, "same number of rows"),
        ({"emission": pm.Poisson.dist([1, 2])}, "whole numbers"),
        ({"emission": pm.MvNormal.dist(np.eye(2), np.eye(2)), "observed": TABLE}, "part of a row"),
    ],
)
def test_the_distribution_names_bad_input(options, message):
    usual = {"emission": pm.Normal.dist([0, 1]), "transition": STICKY, "observed": [0.5, 1]}
    with pm.Model(), pytest.raises(ValueError, match=message):
        HiddenMarkov("y", **usual | options)


def assert_matches(idata, reference, draws):
    for name, x in draws.items():
        for measure, ours in (("mean", x.mean()), ("sd", x.std())):
            error = np.hypot(reference[name][f"mcse_{measure}"], az.mcse(x.values, method=measure))
            assert abs(ours - reference[name][measure]) < 4 * error, (name, measure)
    assert not idata["sample_stats"]["diverging"].any()


def test_posteriordb_hmm_example(case):
    example = case("hmm_example")
    spec = bm.HMM(2, E.Normal(pm.Normal.dist([3, 10], 1), 1), pm.Dirichlet.dist([1, 1]), "uniform")
    idata = spec.sample(example.data["y"], random_seed=1, quiet=True)
    A, mu = idata["posterior"]["transition"], idata["posterior"]["mu"]
    draws = {"theta1[1]": A[..., 0, 0], "theta2[2]": A[..., 1, 1]}
    draws |= {"mu[1]": mu[..., 0], "mu[2]": mu[..., 1]}
    assert_matches(idata, example.reference["posterior"], draws)


def test_posteriordb_drive(case):
    """The case's order on the rates binds nowhere: they are eight and five sds apart."""
    drive = case("hmm_drive_0")
    rates = E.Exponential(pm.TruncatedNormal.dist([[0, 0], [3, 3]], 1, lower=0))
    spec = bm.HMM(2, rates, pm.Dirichlet.dist([[4, 2], [2, 4]]), "uniform")
    idata = spec.sample(drive.data, random_seed=1, quiet=True)
    A, rate = idata["posterior"]["transition"], idata["posterior"]["rate"]
    draws = {"theta1[1]": A[..., 0, 0], "theta2[2]": A[..., 1, 1]}
    for j, name in enumerate(("phi", "lambda")):
        draws |= {f"{name}[{k + 1}]": rate[..., k, j] for k in range(2)}
    assert_matches(idata, drive.reference["posterior"], draws)


def test_posteriordb_mixture(case):
    mix = case("low_dim_gauss_mix")
    emission = E.Normal(pm.Normal.dist(0, 2), pm.HalfNormal.dist(2))
    spec = bm.Mixture(2, emission, pm.Dirichlet.dist([5, 5]))
    idata = spec.sample(mix.data["y"], random_seed=1, quiet=True)
    draws = {"theta": idata["posterior"]["weights"][..., 0]}
    for ours, theirs in (("mu", "mu"), ("sd", "sigma")):
        draws |= {f"{theirs}[{k + 1}]": idata["posterior"][ours][..., k] for k in range(2)}
    assert_matches(idata, mix.reference["posterior"], draws)


def test_text_labels_and_structural_zeros_sample_to_the_exact_answer():
    spec = bm.HMM(2, E.Categorical(), [[FREE, FREE], [0, 1]], [1, 0])
    y = list("aabaaccbcccc")
    report = bm.verify(spec.sample(y, random_seed=1, quiet=True), spec.posterior(y))
    assert report.passed, report


def test_posteriordb_likelihoods(case):
    drive, mix = case("hmm_drive_0"), case("low_dim_gauss_mix")
    rates = E.Exponential([[1.792, 0.02836], [6.742, 0.07596]])
    specs = (
        bm.HMM(2, rates, [[0.9909, 0.0091], [0.0353, 0.9647]], "uniform"),
        bm.Mixture(2, E.Normal([-2.734, 2.87], [1.028, 1.024]), [0.6215, 0.3785]),
    )
    for spec, one in zip(specs, (drive, mix), strict=True):
        expected = one.reference["loglik_at_point"]["loglik"]
        assert spec.log_likelihood(one.data) == pytest.approx(expected, abs=1e-6)


@pytest.fixture(scope="module")
def quakes():
    spec, y = bm.HMM(2, E.Poisson()), bm.datasets.earthquakes()
    return spec, y, spec.sample(y, random_seed=1, quiet=True)


def test_draws_of_states_and_forecasts_carry_the_labels(quakes):
    spec, y, idata = quakes
    assert (idata["posterior"]["rate"].diff("component") > 0).all()
    thin = idata.isel(draw=slice(None, None, 10), missing_dims="ignore")
    states = spec.sample_states(thin, random_seed=0)["posterior"]["state"]
    assert states.sel(time=1943).mean() > 0.99 > 0.01 > states.sel(time=1986).mean()
    ahead = spec.sample_forecast(thin, steps=2, random_seed=0)["predictions"]
    assert list(ahead["time"]) == [2007, 2008]
    assert ahead["y"].where(ahead["state"] == 1).mean() > ahead["y"].mean() + 5
    stay = idata["posterior"]["transition"][..., 0, 0]
    np.testing.assert_allclose(spec.dwell_times(idata)[..., 0], 1 / (1 - stay))
    first = spec.given(**{k: idata["posterior"][k].values[0, 0] for k in spec.parameters})
    assert idata["log_likelihood"]["y"][0, 0].sum() == pytest.approx(first.log_likelihood(y))


def sampler_that_returns(monkeypatch, **draws):
    dims = {"probs": ("component", "category"), "transition": ("component", "component_2")}
    variables = {k: (("chain", "draw", *dims.get(k, ["component"])), x) for k, x in draws.items()}
    chains, count = next(iter(draws.values())).shape[:2]
    groups = {
        "posterior": xr.Dataset(variables, {"chain": range(chains), "draw": range(count)}),
        "sample_stats": xr.Dataset({"diverging": (("chain", "draw"), np.zeros((chains, count)))}),
    }
    monkeypatch.setattr(nuts, "sample", lambda *_, **__: dict(groups))


def test_states_with_no_natural_order_are_matched(monkeypatch):
    rng = np.random.default_rng(0)
    probs, A = 0.02 + 0.92 * np.eye(4), 0.85 * np.eye(4) + 0.15 * np.eye(4)[[1, 2, 3, 0]]
    y = bm.HMM(4, E.Categorical(probs), A, "uniform").simulate(600, random_seed=0)["y"]
    orders = rng.permuted(np.tile(np.arange(4), (1, 30, 1)), axis=-1)
    noisy = 0.9 * probs[orders] + 0.1 * rng.dirichlet(np.ones(4), orders.shape)
    sampler_that_returns(
        monkeypatch, probs=noisy, transition=A[orders[..., None], orders[:, :, None]]
    )
    posterior = bm.HMM(4, E.Categorical(), initial="uniform").sample(y)["posterior"]
    favourites = posterior["probs"].values[0].argmax(axis=-1)
    assert (favourites == favourites[0]).all()
    assert (posterior["transition"].values == A[favourites[0]][:, favourites[0]]).all()


def test_chains_in_different_modes_are_reported(monkeypatch):
    noise = np.random.default_rng(0).normal(0, 0.1, (2, 60, 2))
    sampler_that_returns(monkeypatch, mu=np.array([[[0, 7]], [[3, 10]]]) + noise)
    with pytest.warns(RuntimeWarning, match=r"different modes.*mu\[\d\] near"):
        bm.Mixture(2, E.Normal(sd=1), [0.5, 0.5]).sample([0, 5, 10])


def test_plots_show_what_they_are_given(quakes):
    spec, y, idata = quakes
    fit = spec.mle(y)
    top, bottom = bm.plots.regimes(fit.smooth(y), y, path=fit.decode(y))
    np.testing.assert_array_equal(top.lines[2].get_xdata(), y.index[fit.decode(y).values == 1])
    assert (top.get_ylabel(), bottom.get_xlabel()) == ("count", "year")
    thin = idata.isel(draw=slice(5), missing_dims="ignore")
    assert len(bm.plots.regimes(spec.sample_states(thin), y)[1].collections) == 2
    np.testing.assert_array_equal(bm.plots.transitions(fit).images[0].get_array(), fit.transition)
    assert "±" in bm.plots.transitions(idata).texts[0].get_text()

    mixture = bm.Mixture(2, E.Normal([0, 3], [1, 0.5]), [0.3, 0.7])
    x, density = bm.plots.mixture(mixture, [0.1, 2.5, 3.2]).lines[2].get_data()
    np.testing.assert_allclose(density, stats.norm.pdf(x[:, None], [0, 3], [1, 0.5]) @ [0.3, 0.7])
    plane = bm.Mixture(2, E.MvNormal([[0, 0], [3, 1]], np.eye(2)), [0.5, 0.5])
    ellipse = bm.plots.mixture(plane, TABLE).lines[1].get_xydata()
    np.testing.assert_allclose((ellipse**2).sum(axis=1), stats.chi2.ppf(0.9, 2))
