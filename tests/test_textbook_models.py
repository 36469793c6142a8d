"""`model(reparameterize=False)` has the default model's density, and both print as written."""

import ast

import numpy as np
import pymc as pm
import pytensor
import pytest
from pymc import model_graph
from pymc.distributions.transforms import Ordered
from pymc.logprob.transforms import LogTransform
from pytensor.graph import graph_replace
from rich.console import Console
from scipy import stats

import bayesmodels as bm
from bayesmodels._backend.graphs import numpy_function
from bayesmodels._cli.catalogue import entries

E, FREE, Line = bm.emissions, np.nan, bm.LinearRegression
X = np.array([[3.0, 1], [4, -1], [6, 0], [5, 2], [7, 1], [2, -2]])
Y, CLASSES = np.array([1.0, 3, 4, 2, 6, 0]), np.arange(6) % 3
UNSEEN = np.full((3, 2), np.nan)  # with nothing to fit, a model of states compiles no kernel


def mixture(prior):
    return bm.Mixture(2, E.Normal(prior, sd=1), weights=[0.5, 0.5])


# Each has a spec, its y, its other data, and a part of what it prints.
CASES = {
    "independent": (Line(1, prior_sd=[10, 2.5, 1]), Y, {"x": X}, "Normal([0, 0, 0], [10, 2.5, 1])"),
    "correlated": (Line(noise_df=4), Y, {"x": X}, "weights ~ MvNormal([2.66667, 0, 0], [["),
    "past a covariance's digits": (Line(1), Y, {"x": X + 1e6}, "MvNormal([2.66667, 0, 0], tau="),
    "partly flat": (Line(1, prior_sd=[np.inf, 1, 2]), Y, {"x": X}, "[0, 0, 0], [Inf, 1, 2])"),
    "hierarchical": (
        Line(1, prior_mean=pm.Normal.dist(), prior_sd=pm.Gamma.dist(2, 4)), Y, {"x": X},
        "prior_sd ~ Gamma(2, 4)\n   weights ~ Normal(prior_mean, prior_sd)",
    ),
    "horseshoe": (Line(1, horseshoe=1), Y, {"x": X}, "0, 0], f(local_scale, global_scale))"),
    "three classes": (bm.LogisticRegression(), CLASSES, {"x": X}, "colcov=[[1, 0.5], [0.5, 1]])"),
    "truncated": (
        bm.Coin(theta=pm.Truncated.dist(pm.Beta.dist(2, 3), 0.1, 0.9)), "HT", {},
        "theta ~ Truncated(Beta(2, 3), 0.1, 0.9)\n     y ~ Bernoulli(theta)",
    ),
    "ordered": (mixture(pm.Normal.dist(1, 5)), UNSEEN[:, 0], {}, "mu ~ OrderedNormal(1, 5)"),
    "ordered column": (
        mixture(pm.TruncatedNormal.dist(0, 3, upper=9)), UNSEEN, {}, "-Inf, 9, by_column=0)"
    ),
    "fixed entries": (
        bm.HMM(2, E.Poisson([1, 5]), [[FREE, FREE], [0, 1]], "uniform"), UNSEEN[:, 0], {},
        "fixed=[[NaN, NaN], [0, 1]])",
    ),
    "loadings": (
        bm.PPCA(1, pm.Normal.dist(0, 2), noise_sd=1), X, {}, "PrincipalAxes(Normal(0, [[2], [2]]))"
    ),
    "states": (
        entries()["drifting-counts"].spec(), Y, {},
        "state ~ StatePath(initial=Normal(2, 1), transition=f(state), state_noise=Normal(0, drift",
    ),
}  # fmt: skip


@pytest.fixture(autouse=True)
def without_a_compiler():
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        yield


def prior_density(model, values):
    """On the parameters' own scale."""
    terms = [pm.logp(rv, values[rv.name], warn_rvs=False).sum() for rv in model.free_RVs]
    swaps = {rv: rv.type.filter_variable(values[rv.name]) for rv in model.free_RVs}
    return numpy_function([], [graph_replace(sum(terms), swaps, strict=False)])()[0]


def values_at(model, point):
    function = numpy_function(model.value_vars, model.replace_rvs_by_values(model.free_RVs))
    values = function(*(point[x.name] for x in model.value_vars))
    return {rv.name: value for rv, value in zip(model.free_RVs, values, strict=True)}


@pytest.mark.parametrize("case", CASES)
def test_the_textbook_model_has_the_same_priors_and_prints_them(case):
    spec, y, data, printed = CASES[case]
    if case == "states":  # the default's trial fit compiles kernels, and the path's law is shared
        default = textbook = spec.model(y, reparameterize=False)
    else:
        default, textbook = spec.model(y, **data), spec.model(y, **data, reparameterize=False)
    assert printed in default.str_repr()
    assert textbook.str_repr() == default.str_repr()
    assert textbook.named_vars_to_dims == default.named_vars_to_dims
    rng = np.random.default_rng(0)
    point = {k: x + rng.normal(0, 0.3, x.shape) for k, x in textbook.initial_point().items()}
    values = values_at(textbook, point)
    density = prior_density(textbook, values)
    assert np.isfinite(density)
    assert density == pytest.approx(prior_density(default, values), rel=1e-10)


def test_a_textbook_regression_is_plain_pymc_and_starts_at_the_prior():
    model = Line(prior_sd=[10, 2.5, 1]).model(Y, x=X, reparameterize=False)
    assert isinstance(model["weights"].owner.op, pm.Normal)
    assert model.rvs_to_transforms[model["weights"]] is None
    assert isinstance(model.rvs_to_transforms[model["noise_sd"]], LogTransform)
    assert not model.initial_point()["weights"].any()
    weights = np.array([0.5, 0.4, -0.2])
    expected = stats.norm(weights[0] + X @ weights[1:], 1).logpdf(Y).sum()
    expected += stats.norm(0, [10, 2.5, 1]).logpdf(weights).sum()
    expected += stats.halfnorm(scale=Y.std()).logpdf(1)
    density = numpy_function(model.value_vars, [model.logp()])
    assert density(0.0, weights)[0] == pytest.approx(expected)


def test_textbook_states_are_untransformed_and_start_without_the_data():
    model = CASES["states"][0].model(Y, reparameterize=False)
    np.testing.assert_array_equal(model.initial_point()["state"], np.full((6, 1), 2))


def test_an_order_is_kept_by_pymcs_transform_with_a_density_that_integrates_to_1():
    model = mixture(pm.Normal.dist(0, 1)).model(UNSEEN[:, 0], reparameterize=False)
    assert isinstance(model.rvs_to_transforms[model["mu"]], Ordered)
    model = mixture(pm.Gamma.dist(9, 3)).model(UNSEEN[:, 0], reparameterize=False)
    density = numpy_function(model.value_vars, [model.logp(model["mu"])])
    first, gap = np.arange(-1.5, 2.5, 0.2), np.arange(-9, 1.5, 0.5)
    total = sum(np.exp(density(np.array([a, b]))[0]) for a in first for b in gap)
    assert total * 0.2 * 0.5 == pytest.approx(1, abs=1e-3)


def test_it_works_with_a_name_inside_a_model_whose_own_variables_print_as_before():
    with pm.Model() as model:
        noise_sd = pm.HalfNormal("noise_sd", 2)
        for name, reparameterize in (("a", False), ("b", True)):
            Line(noise_sd, prior_sd=3).model(Y, x=X, name=name, reparameterize=reparameterize)
    assert [x.name for x in model.value_vars[1:]] == ["a::weights", "b::weights_whitened__"]
    assert "noise_sd ~ HalfNormal(0, 2)" in model.str_repr()
    assert "b::y ~ Normal(f(b::weights, b::x), b::noise_sd)" in model.str_repr()


@pytest.mark.parametrize("wrong", ["no", 0, None])
def test_reparameterize_must_be_true_or_false(wrong):
    with pytest.raises(TypeError, match="reparameterize must be True or False"):
        bm.Coin().model("HT", reparameterize=wrong)


def test_the_printed_covariance_is_that_of_the_prior():
    text = Line(1).model(Y, x=X)["weights"].str_repr().removeprefix("weights ~ MvNormal")
    mean, cov = ast.literal_eval(text)
    weights = np.array([1.0, 0.3, -0.5])
    expected = prior_density(Line(1).model(Y, x=X), {"weights": weights})
    assert stats.multivariate_normal(mean, cov).logpdf(weights) == pytest.approx(expected, abs=1e-3)


def test_tables_graphs_and_latex_agree_and_a_name_stays_text():
    model = Line(1, prior_sd=[9, 1, 2]).model(Y, x=X, name=r"<b>5%}\sim")
    weights = model.free_RVs[0]
    assert model_graph.default_free_rv(weights)["label"].endswith("~\nNormal")
    with (console := Console(width=200)).capture() as captured:
        console.print(model.table())
    assert "Normal([0, 0, 0], [9, 1, 2])" in captured.get()
    name = r"{<}\text{b}{>}\text{5}\%\}\backslash\text{sim::"
    arguments = r"\text{[0, 0, 0]},~\text{[9, 1, 2]}"
    expected = rf"${name}weights}} \sim \operatorname{{Normal}}({arguments})$"
    assert weights._repr_latex_() == expected
    assert "<b>" not in model._repr_latex_()
    assert name + r"y\_data} &= &" in model._repr_latex_()
