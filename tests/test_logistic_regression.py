import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.api as sm
import xarray as xr
from scipy import optimize, special, stats
from sklearn import linear_model

import bayesmodels as bm
from bayesmodels._backend.graphs import numpy_function
from bayesmodels.exact.regression.logistic import Table
from tests.oracles.calibration import classifier_objective


def rows(n=80, k=2, width=2, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, width))
    return (x @ rng.normal(size=(width, k)) + rng.gumbel(size=(n, k))).argmax(axis=1), x


@pytest.mark.parametrize("k", [2, 4])
def test_mle_agrees_with_statsmodels_at_any_scale(k):
    y, x = rows(k=k)
    theirs = sm.MNLogit(y, sm.add_constant(x)).fit(disp=0, tol=1e-12)
    fit = bm.LogisticRegression().mle(y, x=x)
    np.testing.assert_allclose(fit.weights, np.squeeze(theirs.params), atol=1e-8)
    assert fit.log_likelihood(y, x=x) == pytest.approx(theirs.llf)
    awkward = x * [1e-8, 1e6] + [0, 1e11]
    for verb in (bm.LogisticRegression().mle, bm.LogisticRegression().map):
        p = verb(y, x=awkward).probabilities(awkward)
        np.testing.assert_allclose(p, verb(y, x=x).probabilities(x), atol=1e-8)


@pytest.mark.parametrize(("k", "alpha"), [(2, 4), (3, 8)])
def test_map_is_scikit_learns_ridge(k, alpha):
    y, x = rows(k=k)
    theirs = linear_model.LogisticRegression(alpha=alpha, tol=1e-12).fit(x, y).predict_proba(x)
    ours = bm.LogisticRegression(prior_sd=[np.inf, 0.5, 0.5]).map(y, x=x)
    np.testing.assert_allclose(ours.probabilities(x), theirs[:, 1] if k == 2 else theirs, atol=1e-6)


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize(("smoothing", "entropy"), [(0.2, 0), (0, 0.5), (0.1, 2)])
def test_remedies_maximise_their_objectives(k, smoothing, entropy):
    y, x = rows(25, k, 1)
    design = sm.add_constant(x)
    spec = bm.LogisticRegression(prior_sd=2, label_smoothing=smoothing, entropy_weight=entropy)
    prior = stats.multivariate_normal(cov=np.kron(np.eye(2), 2 * (np.eye(k - 1) + 1)))
    for verb, log_prior in ((spec.mle, lambda w: 0), (spec.map, prior.logpdf)):
        best = optimize.minimize(
            lambda w, extra=log_prior: (
                -classifier_objective(w.reshape(2, -1), design, y, smoothing, entropy) - extra(w)
            ),
            np.zeros(2 * k - 2),
        )
        fit = verb(y, x=x)
        np.testing.assert_allclose(fit.weights.ravel(), best.x, atol=1e-4)
        assert fit.convergence.trace[-1] == pytest.approx(-best.fun)
    for verb in (spec.sample, spec.posterior, spec.model):
        with pytest.raises(ValueError, match="only in mle and map"):
            verb(y, x=x)


def test_derivatives_match_finite_differences():
    y, x = rows(30, 3)
    table, w = Table.of(x, y, 3).penalised(0.1, 0.7), np.array([0.3, -1, 2, 0.5])
    gradient, curvature = table.derivatives(w.reshape(2, 2))
    for function, derivative in (
        (lambda v: table.values(v.reshape(1, 2, 2))[0], gradient),
        (lambda v: table.derivatives(v.reshape(2, 2))[0], -curvature),
    ):
        numeric = optimize.approx_fprime(w, function)
        np.testing.assert_allclose(derivative, numeric, atol=1e-4)


@pytest.mark.parametrize(
    ("y", "x"),
    [
        ([0, 0, 1, 1], [1, 2, 3, 4]),
        ([0, 0, 1, 1], [1, 2, 2, 4]),
        ([0, 0, 1, 1], [0, 1, 1 + 1e-5, 2]),
        ([0, 0, 0], [1, 2, 3]),
        ([0, 1, 0, 1, 2, 2], [1, 2, 3, 4, 5, 6]),
    ],
)
def test_separable_data_are_explained_and_the_prior_handles_them(y, x):
    for call in (bm.LogisticRegression().mle, bm.LogisticRegression(prior_sd=np.inf).sample):
        with pytest.raises(ValueError, match=r"separable.*prior"):
            call(y, x=x)
    for call in (bm.LogisticRegression().map, bm.LogisticRegression(label_smoothing=0.1).mle):
        assert np.abs(call(y, x=x).weights).max() < 15


def test_a_narrow_overlap_is_not_separation():
    y, x = [0, 0, 1, 0, 1, 1], np.array([-900, -1, -1e-3, 1e-3, 1, 900])
    fit = bm.LogisticRegression().mle(y, x=x)
    np.testing.assert_allclose((y - fit.probabilities(x)) @ sm.add_constant(x), 0, atol=1e-9)


def test_exact_posterior_matches_a_plain_grid():
    y, x = np.array([0, 0, 1, 1]), np.array([-2.0, -1, 1, 3])
    spec = bm.LogisticRegression(prior_sd=2)
    exact = pickle.loads(pickle.dumps(spec.posterior(y[:1], x=x[:1]).update(y[1:], x=x[1:])))
    a, b = np.meshgrid(*[np.linspace(-16, 16, 321)] * 2)
    mass = stats.bernoulli.pmf(y, special.expit(a[..., None] + b[..., None] * x)).prod(axis=-1)
    mass *= stats.norm.pdf(a, 0, 2) * stats.norm.pdf(b, 0, 2) * 0.01
    assert exact.log_evidence == pytest.approx(np.log(mass.sum()), abs=1e-6)
    means = [np.average(v, weights=mass) for v in (a, b, special.expit(a + b / 2))]
    assert [*exact["weights"].mean(), *exact.predictive([0.5]).mean()] == pytest.approx(means, 1e-5)
    with pytest.raises(ValueError, match="up to 3"):
        spec.posterior(rows(width=3)[0], x=rows(width=3)[1])


def test_priors_that_are_unknown_or_not_gaussian():
    y, x = rows(40, width=1)
    learned = bm.LogisticRegression(prior_sd=pm.LogNormal.dist(0, 0.01)).posterior(y, x=x)
    fixed = bm.LogisticRegression(prior_sd=1).posterior(y, x=x)
    np.testing.assert_allclose(learned.probabilities(x), fixed.probabilities(x), atol=1e-4)
    fit = bm.LogisticRegression(weights=pm.StudentT.dist(3), label_smoothing=0.1).map(y, x=x)
    best = optimize.minimize(
        lambda w: (
            -classifier_objective(w[:, None], sm.add_constant(x), y, 0.1)
            - stats.t.logpdf(w, 3).sum()
        ),
        np.zeros(2),
    )
    np.testing.assert_allclose(fit.weights, best.x, atol=1e-4)


def test_the_order_of_classes_changes_no_prediction():
    y, x = rows(k=3)
    names = np.array(["b", "c", "a"])
    plain, named = (bm.LogisticRegression().map(labels, x=x) for labels in (y, names[y]))
    assert named.classes == ("a", "b", "c")
    np.testing.assert_allclose(named.probabilities(x)[:, [1, 2, 0]], plain.probabilities(x))
    np.testing.assert_allclose(special.softmax(plain.logits(x), axis=1), plain.probabilities(x))
    assert bm.LogisticRegression().map(pd.Categorical(names[y], names), x=x).classes == tuple(names)


def test_simulation_keeps_labels_gaps_and_classes():
    y, x = rows(4000)
    labels = pd.Series(np.array(["no", "yes"])[y]).mask(np.arange(4000) < 5)
    fit = bm.LogisticRegression().mle(labels, x=x)
    assert np.array_equal(fit.weights, bm.LogisticRegression().mle(y[5:], x=x[5:]).weights)
    made = fit.simulate(like=labels, x=x, random_seed=0)["y"]
    assert made.isnull().sum() == 5
    np.testing.assert_allclose(
        bm.LogisticRegression().mle(made, x=x).weights, fit.weights, atol=0.2
    )
    assert fit.log_likelihood(["yes"], x=x[:1]) == pytest.approx(np.log(fit.probabilities(x)[0]))


def test_bad_input_is_named():
    y, x = rows()
    calls = {
        "class labels": lambda: bm.LogisticRegression().mle(x[:, 0], x=x),
        "collinear": lambda: bm.LogisticRegression().mle(y, x=x[:, [0, 0]]),
        "classes=": lambda: bm.LogisticRegression().map(["a", "a"]),
        "only the classes": lambda: bm.LogisticRegression(classes=[1, 2]).map(y),
        r"shape \(3,\)": lambda: bm.LogisticRegression(weights=[1, 2]).log_likelihood(y, x=x),
        "label_smoothing": lambda: bm.LogisticRegression(label_smoothing=1),
        "entropy_weight": lambda: bm.LogisticRegression(entropy_weight=-1),
        "known": lambda: bm.LogisticRegression().probabilities(x),
    }
    for message, call in calls.items():
        with pytest.raises(ValueError, match=message):
            call()


def test_the_matrix_prior_and_its_transform_are_one_density():
    y, x = rows(k=3, width=1)
    u = np.random.default_rng(0).normal(size=(2, 2))
    priors = {
        "prior_sd": (
            2,
            stats.multivariate_normal(cov=np.kron(np.eye(2), 2 * (np.eye(2) + 1))).logpdf,
        ),
        "weights": (pm.StudentT.dist(3), lambda w: stats.t.logpdf(w, 3).sum()),
    }
    for name, (given, log_prior) in priors.items():
        model = bm.LogisticRegression(**{name: given}).model(y, x=x)
        (weights,) = model.replace_rvs_by_values([model["weights"]])
        at = numpy_function(model.value_vars, [weights, model.logp()])
        w, density = at(u)
        jacobian = [(at(u + step.reshape(2, 2))[0] - w).ravel() for step in np.eye(4)]
        expected = classifier_objective(w, sm.add_constant(x), y) + log_prior(w.ravel())
        assert density == pytest.approx(expected + np.linalg.slogdet(jacobian)[1])


@pytest.mark.long
def test_many_classes_sample_cleanly_on_awkward_predictors(tmp_path):
    y, x = rows(60, 3, 1)
    labels, x = np.array(["b", "c", "a"])[y], 1e7 * x
    spec = bm.LogisticRegression(intercept=False)
    idata = spec.sample([*labels, None], x=[*x, x[0]], random_seed=0, quiet=True)
    assert bm.calibration.report(idata).gaps == 1
    exact = spec.posterior(labels, x=x)
    assert bm.verify(idata, exact).passed
    assert not bm.verify(idata, spec.posterior(labels, x=1.3 * x)).passed
    assert idata["sample_stats"]["n_steps"].mean() < 8

    expected = bm.calibration.nll(exact.probabilities(x), labels, classes=["a", "b", "c"])
    assert bm.calibration.nll(idata) == pytest.approx(expected, abs=0.005)
    assert bm.calibration.nll(idata, loo=True) > expected + 0.01
    idata.to_netcdf(tmp_path / "fit.nc")
    with xr.open_datatree(tmp_path / "fit.nc") as saved:
        ahead = spec.sample_predictive(saved, x=x, random_seed=0)
        assert bm.calibration.nll(ahead, labels) == pytest.approx(bm.calibration.nll(idata))


def test_a_search_cut_short_warns_at_the_callers_line():
    voters = bm.datasets.election()
    with pytest.warns(RuntimeWarning, match="not converged after 1 iterations of Newton") as caught:
        fit = bm.LogisticRegression().mle(voters["dole"], x=voters["party"], max_iterations=1)
    assert not fit.convergence.converged
    assert caught[0].filename == __file__
