import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import linalg
from statsmodels.tsa.statespace.sarimax import SARIMAX

import bayesmodels as bm
from bayesmodels._core.spec import bind
from tests.oracles import joint_gaussian

SSM = bm.LinearGaussianSSM
UNIT = pm.Uniform.dist(-1, 1)
RNG = np.random.default_rng(0)
NOISE, X = RNG.normal(size=60), RNG.normal(size=63)
NAMES = ["level", "slope"]


def ar1(**options):
    return SSM(
        lambda phi: [[phi]],
        [[1]],
        lambda q: [[q**2]],
        [[0.1]],
        parameters={"phi": UNIT, "q": pm.HalfNormal.dist(1)},
        **options,
    )


def test_constants_count_observed_entries():
    spec = SSM(np.eye(2), np.eye(2), 1, 1, initial_cov=1)
    assert spec.log_likelihood([[0, 0]]) == pytest.approx(-2.531, abs=5e-4)
    assert spec.log_likelihood([[0, np.nan]]) == pytest.approx(-1.266, abs=5e-4)
    assert spec.given(initial_mean=[3, 4]).log_likelihood([[3, 4]]) == spec.log_likelihood([[0, 0]])


@pytest.mark.parametrize("name", ["kfas_var1_missing", "kfas_dynamic_factor"])
def test_kfas_cases(case, name):
    found = case(name)
    spec, y = SSM(*(found.model["parameters"][key] for key in "TZQH")), found.data[["y1", "y2"]]
    assert spec.log_likelihood(y) == pytest.approx(
        found.reference["loglik_diffuse_statsmodels_convention"], rel=1e-10
    )
    smoothed = spec.smooth(y)
    ours = {
        "filtered_mean": spec.filter(y)["state_mean"].values,
        "smoothed_mean": smoothed["state_mean"].values,
        "smoothed_cov": smoothed["state_cov"].values[:, [0, 0, 1], [0, 1, 1]],
    }
    for key, values in ours.items():
        expected = found.expected.filter(like=key).values
        np.testing.assert_allclose(
            values[~np.isnan(expected)], expected[~np.isnan(expected)], rtol=1e-8, atol=1e-11
        )
    predicted = spec.forecast(y[:10], 1)["state_cov"].values[0, [0, 0, 1], [0, 1, 1]]
    np.testing.assert_allclose(
        predicted, found.expected.filter(like="predicted_cov").iloc[10], rtol=1e-8
    )


def test_arma_with_a_stationary_start_is_statsmodels():
    spec = SSM(
        lambda a, b: [[a, 1], [b, 0]],
        [1, 0],
        lambda m, s: s**2 * pt.outer(pt.stack([1, m]), pt.stack([1, m])),
        0,
        initial_cov="stationary",
        transition_offset=lambda c: [c, 0],
        parameters={
            "c": pm.Normal.dist(),
            "a": pm.Normal.dist(),
            "b": UNIT,
            "m": UNIT,
            "s": pm.HalfNormal.dist(),
        },
    )
    truth = spec.given(c=1, a=1.1, b=-0.5, m=0.4, s=2)
    y = truth.simulate(120, random_seed=1)["y"].values
    y[[0, 40]] = np.nan
    peer = SARIMAX(y, order=(2, 0, 1), trend="c", tolerance=0)
    assert truth.log_likelihood(y) == pytest.approx(peer.loglike([1, 1.1, -0.5, 0.4, 4]), rel=1e-10)
    best = spec.mle(y)
    at_best = peer.loglike([best.c, best.a, best.b, best.m, best.s**2])
    assert at_best >= peer.fit(disp=False).llf - 1e-8
    with pytest.raises(ValueError, match="EM cannot learn"):
        spec.mle(y, method="em")


def test_a_diffuse_trend_beside_a_stationary_cycle():
    A, Q, y = np.diag([1, 0.6]), np.diag([0.2, 1]), NOISE[:9, None]
    spec = SSM(A, [1, 1], Q, 0.5, initial_cov=["diffuse", "stationary"], transition_offset=[0.1, 2])
    P0 = np.diag([np.inf, linalg.solve_discrete_lyapunov(A[1:, 1:], Q[1:, 1:]).item()])
    truth = joint_gaussian.condition(
        y, [A], [[0.1, 2]], [Q], np.ones((1, 1, 2)), [[0]], [[[0.5]]], np.array([0, 5]), P0
    )
    assert spec.log_likelihood(y) == pytest.approx(truth.log_likelihood)
    np.testing.assert_allclose(spec.smooth(y)["state_mean"], truth.mean)


def test_em_and_gradient_find_the_same_maximum():
    truth = SSM(
        [[0.7, 0.1], [0, 0.5]], [[1, 0], [0, 1], [1, 1]], [[1, 0.5], [0.5, 2]], 0.4, initial_cov=1
    )
    groups = np.repeat([0, 1, 2], [80, 50, 30])
    y = truth.simulate(groups=groups, random_seed=0)["y"].values
    y[np.random.default_rng(1).random(y.shape) < 0.1] = np.nan
    unknown = {
        "transition": None,
        "transition_cov": None,
        "observation_offset": None,
        "initial_mean": None,
    }
    spec = truth.given(**unknown, observation_cov=pm.HalfNormal.dist(1))
    em, gradient = (spec.mle(y, groups=groups, method=method) for method in ("em", "gradient"))
    assert (np.diff(em.convergence.trace) > 0).all()
    for name in (*unknown, "observation_cov"):
        np.testing.assert_allclose(em.parameters[name], gradient.parameters[name], atol=2e-3)
    assert gradient.log_likelihood(y, groups=groups) > truth.log_likelihood(y, groups=groups)


def test_forecasts_ask_for_the_future_of_time_varying_pieces():
    def regression(x):
        return SSM(
            1 + 0.1 * x[:, None, None],
            x[:, None, None],
            0.3,
            0.2,
            observation_offset=lambda b: b * x[:, None],
            parameters={"b": 0.5},
        )

    spec = regression(X[:60])
    with pytest.raises(ValueError, match=r"future=\{'transition': \.\.\., 'observation': "):
        spec.forecast(NOISE, 3)
    later = X[60:]
    future = {
        "transition": 1 + 0.1 * later[:2],
        "observation": later,
        "observation_offset": lambda b: b * later,
    }
    ahead, whole = (
        spec.forecast(NOISE, 3, future=future),
        regression(X).filter(np.r_[NOISE, [np.nan] * 3]),
    )
    np.testing.assert_allclose(ahead["state_cov"], whole["state_cov"][60:])
    np.testing.assert_allclose(ahead["y_mean"], later * (whole["state_mean"][60:, 0] + 0.5))

    spec = spec.given(b=pm.Normal.dist())
    idata = spec.sample(NOISE, random_seed=1, quiet=True)
    assert bm.verify(idata, spec.posterior(NOISE)).passed
    drawn = spec.sample_forecast(idata, 3, future=future, random_seed=1)["predictions"]
    noise = drawn["y"] - later * (drawn["state"][..., 0] + idata["posterior"]["b"])
    assert noise.std() == pytest.approx(np.sqrt(0.2), rel=4 / np.sqrt(2 * noise.size))
    assert spec.mle(NOISE, method="em").b == pytest.approx(spec.mle(NOISE).b, abs=1e-4)


@pytest.mark.parametrize(
    ("spec", "y", "where"),
    [
        (ar1(), np.r_[np.nan, NOISE], "phi = 0"),
        (SSM(1, pm.Normal.dist(1, 1), 1, 1), NOISE, "observation = "),
        (SSM(1, pm.HalfNormal.dist(1), 1, 1), NOISE, "observation = "),
        (
            SSM(lambda phi: [[1, 0], [0, phi]], [1, 1], 1, 1, parameters={"phi": UNIT}),
            NOISE,
            "phi = 0.99",
        ),
        (
            SSM(
                lambda a, b: [[a, b], [1, 0]], [1, 0], [1, 0], 1, parameters={"a": UNIT, "b": UNIT}
            ),
            NOISE,
            "b = 0",
        ),
    ],
)
def test_unknowns_that_hide_a_diffuse_state_are_refused(spec, y, where):
    with pytest.raises(ValueError, match=f'improper: near .*{where}.*"stationary"'):
        spec.model(y)


@pytest.mark.parametrize(
    ("spec", "y"),
    [
        (ar1(), NOISE),
        (SSM(1, pm.LogNormal.dist(0, 1), 1, 1), NOISE),
        (SSM(1, lambda b: [[b], [1]], 1, 1, parameters={"b": UNIT}), NOISE.reshape(-1, 2)),
        (SSM(lambda phi: [[1, 1], [0, phi]], [1, 0], 1, 1, parameters={"phi": UNIT}), NOISE),
    ],
)
def test_unknowns_that_cannot_hide_one_are_accepted(spec, y):
    assert spec.model(y).free_RVs


def test_leading_gaps_may_not_inform_a_diffuse_transition():
    spec = SSM(pm.Uniform.dist(0.5, 1), 1, 1, 1)
    assert spec.model(NOISE).free_RVs
    with pytest.raises(ValueError, match="y begins with rows that are entirely missing"):
        spec.model(np.r_[np.nan, NOISE])


def test_a_maximum_far_from_the_prior_is_found():
    spec = SSM(0, 1, 1, 1, initial_cov=1, observation_offset=pm.Flat.dist())
    assert spec.mle(NOISE + 900).observation_offset == pytest.approx(900 + NOISE.mean())


def test_a_forecast_is_finite_where_diffuse_states_cancel():
    twice = SSM(np.eye(2), [1, 1], 0.5, 1).forecast(NOISE, 2)
    np.testing.assert_allclose(twice["y_sd"], bm.LocalLevel(1, 1).forecast(NOISE, 2)["y_sd"])
    assert np.isinf(bm.LocalLevel(1, 1).forecast([np.nan], 1)["y_sd"]).all()


def test_a_maximum_at_a_singular_covariance_is_returned():
    y = np.random.default_rng(0).normal(size=(30, 2)).cumsum(axis=0).cumsum(axis=0)
    fit = SSM(1, [[1], [1]], None, None).mle(y)
    small, large = np.linalg.eigvalsh(fit.observation_cov)
    assert small < 1e-9 * large


def trend(transition=((1, 1), (0, 1)), states=NAMES):
    return SSM(transition, [1, 0], None, 1, states=states)


def test_names_label_the_states_everywhere(fit_at):
    known = trend().given(transition_cov=[0.3, 0.1])
    numbered = trend(states=None).given(transition_cov=[0.3, 0.1])
    smoothed = pickle.loads(pickle.dumps(known)).smooth(NOISE)
    np.testing.assert_array_equal(
        smoothed["state_mean"].sel(component="slope"),
        numbered.smooth(NOISE)["state_mean"].sel(component=1),
    )
    fit = fit_at(trend(), NOISE, {}, transition_cov=np.tile(np.eye(2), (3, 1, 1)))
    for result in (
        smoothed,
        known.filter(NOISE),
        known.forecast(NOISE, 2),
        known.simulate(like=NOISE, random_seed=1),
        trend().sample_states(fit)["posterior"],
        trend().sample_forecast(fit, 2)["predictions"],
    ):
        assert result["component"].values.tolist() == NAMES
    model = trend().model(NOISE)
    assert [list(model.coords[dim]) for dim in model.named_vars_to_dims["transition_cov"]] == [
        NAMES,
        NAMES,
    ]
    assert bm.plots.states(smoothed, component="slope").get_ylabel().startswith("slope,")
    with pytest.raises(ValueError, match=r"states was \['level', 'slope'\], and is \['slope', "):
        trend(states=NAMES[::-1]).sample_states(fit)


def test_labelled_matrices_are_held_to_the_names():
    table = pd.DataFrame([[1, 1], [0, 1]], NAMES, NAMES)
    spec = trend(table, table.columns).given(transition_cov=1)
    assert spec.log_likelihood(NOISE) == trend().given(transition_cov=1).log_likelihood(NOISE)
    with pytest.raises(ValueError, match="transition is paired with the states by position"):
        spec.given(transition=table.iloc[::-1, ::-1]).smooth(NOISE)
    with pytest.warns(UserWarning, match="has 'drift' in place of 'slope'"):
        spec.given(transition_cov=pd.Series(1.0, ["level", "drift"])).smooth(NOISE)


def test_pieces_that_vary_in_time_cannot_take_more_rows(fit_at):
    def update(observation):
        spec = SSM(1, observation, 1, None)
        fit = fit_at(spec, NOISE, {}, observation_cov=np.linspace(1, 1.1, 20)[:, None, None])
        return spec.sample_update(fit, [0.0], random_seed=1)

    assert update(1)["constant_data"].sizes["time"] == 61
    with pytest.raises(ValueError, match=r"sample_update needs .* observation for each of 60 rows"):
        update(X[:60])


@pytest.mark.parametrize(
    ("spec", "columns", "correlated", "warns_of_edge"),
    [
        (SSM(None, np.eye(2), None, 0, transition_offset=None), 2, True, False),
        (SSM(None, np.eye(2), None, 0, initial_cov="stationary"), 2, True, True),
        (SSM(np.eye(2), np.eye(2), None, None), 2, False, False),
        (SSM(UNIT, 1, None, None, initial_cov="stationary"), 1, False, True),
    ],
)
def test_warm_up_learns_correlations_among_many_coefficients(
    spec, columns, correlated, warns_of_edge
):
    sampler = bind(spec, NOISE.reshape(-1, columns), {}).likelihood.sampler
    assert sampler.correlated == correlated
    assert ("explosive" in sampler.advice) == warns_of_edge


def test_lambdas_pickle():
    spec = pickle.loads(pickle.dumps(ar1(initial_cov="stationary")))
    assert spec.mle(NOISE).parameters["phi"] == ar1(initial_cov="stationary").mle(NOISE).phi


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (
            lambda: SSM(np.eye(2), [1, 0, 0], 1, 1),
            ValueError,
            r"observation must have shape \(1, 2\)",
        ),
        (lambda: SSM(0.5, [[1, 0]], 1, 1), ValueError, r"transition must have shape \(2, 2\)"),
        (
            lambda: SSM(np.eye(2), [1, 0], [[1, 2], [2, 1]], 1),
            ValueError,
            "transition_cov must be positive",
        ),
        (lambda: SSM(np.eye(2), [1, 0], [[1, 0.5], [0, 1]], 1), ValueError, "must be symmetric"),
        (lambda: SSM(1, 1, 1, -1), ValueError, "observation_cov must have no negative variance"),
        (
            lambda: SSM(1, 1, 1, pm.Normal.dist()),
            ValueError,
            "observation_cov needs a prior that keeps",
        ),
        (lambda: SSM(np.nan, 1, 1, 1), ValueError, "transition must have no missing"),
        (
            lambda: SSM(1, 1, 1, 1, initial_cov="flat"),
            ValueError,
            "initial_cov must be a covariance",
        ),
        (lambda: SSM(1, 1, 1, 1, initial_cov="stationary"), ValueError, "inside the unit circle"),
        (lambda: SSM(0.5, 1, 1, 1, 3, "stationary"), ValueError, "initial_mean must be left at 0"),
        (lambda: ar1(initial_cov="stationary").given(phi=1.2), ValueError, "phi=1.2"),
        (lambda: SSM(1, 1, lambda v: v, 1, parameters={"v": -2}), ValueError, "at v=-2"),
        (lambda: SSM(lambda a: a, 1, 1, 1), ValueError, "transition takes 'a'"),
        (lambda: SSM(1, 1, 1, 1, parameters={"a": 1}), ValueError, "which no function takes"),
        (
            lambda: SSM(lambda a: float(a), 1, 1, 1, parameters={"a": UNIT}),
            TypeError,
            "must work on PyTensor",
        ),
        (
            lambda: SSM(np.ones((5, 1, 1)), 1, 1, 1).smooth(NOISE),
            ValueError,
            "each of y's 60 rows; got 5",
        ),
        (lambda: SSM(1, [[1], [1]], 1, 1).smooth(NOISE), ValueError, r"y must have 2 column\(s\)"),
        (
            lambda: SSM([[[0.1]], [[0.9]]], 1, 1, 1, 0, "stationary").smooth([1, 2], groups=[0, 1]),
            ValueError,
            "for groups to share",
        ),
        (lambda: ar1().mle(NOISE, method="newton"), ValueError, "method must be"),
        (lambda: trend(states=["level"]), ValueError, r"each of the 2 state\(s\) .* got 1"),
        (lambda: trend(states=["a", "a"]), ValueError, "states must all differ; got 'a'"),
        (lambda: trend(states=["a", 0]), TypeError, "states must hold only text; got 0"),
        (lambda: trend(states="ab"), TypeError, "states must be a list"),
        (lambda: trend(states={"a", "b"}), TypeError, "states must be a list"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call()
