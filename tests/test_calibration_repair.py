"""Temperature and vector scaling, the Bayesian temperature, and smoothed labels."""

import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, special, stats
from sklearn.linear_model import LogisticRegression

import bayesmodels as bm
from bayesmodels import calibration as cal


def overconfident(n=300, k=4, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.normal(0, 1.5, (n, k))
    return 2 * truth, (truth + rng.gumbel(size=(n, k))).argmax(axis=1)


def loss(logits, labels):
    return -special.log_softmax(logits, axis=1)[np.arange(len(labels)), labels].mean()


def test_cifar_temperature(case):
    cifar = case("calibration_cifar10")
    scaler = cal.fit_temperature(cifar.validation.iloc[:, 1:], cifar.validation["label"])
    assert scaler.temperature == pytest.approx(cifar.reference["temperature"], rel=1e-8)
    p, y = scaler(cifar.test.iloc[:, 1:]), cifar.test["label"]
    assert cal.ece(p, y) == pytest.approx(cifar.reference["test"]["after"]["ece_15"], abs=1e-7)


@given(st.integers(0, 1000), st.integers(2, 6), st.sampled_from([1e-6, 1, 1000, 1e9]))
def test_temperature_minimises_the_loss_at_any_scale(seed, k, scale):
    z, y = overconfident(100, k, seed)
    best = optimize.minimize_scalar(
        lambda t: loss(z / t, y), bounds=(0.1, 50), options={"xatol": 1e-9}
    )
    scaler = cal.fit_temperature(scale * z, y, probabilities=False)
    assert scaler.temperature == pytest.approx(scale * best.x, rel=1e-6)
    assert np.array_equal(scaler(scale * z).argmax(axis=1), z.argmax(axis=1))


@pytest.mark.parametrize("fit", [cal.fit_temperature, cal.fit_vector])
def test_one_column_probabilities_and_pickling(fit):
    z, y = overconfident(k=2)
    odds = z[:, 1] - z[:, 0]
    scaler = pickle.loads(pickle.dumps(fit(odds, y)))
    two = np.column_stack([-odds, odds]) / 2
    np.testing.assert_allclose(fit(two, y)(two)[:, 1], scaler(odds), atol=1e-8)
    told = fit(special.expit(odds), y, probabilities=True)
    np.testing.assert_allclose(told(special.expit(odds)), scaler(odds), atol=1e-8)
    assert told([0.0, 1.0]).tolist() == [0, 1]
    assert [ax.get_title()[:5] for ax in scaler.plot(odds, y)] == ["Befor", "After"]
    with pytest.raises(ValueError, match="probabilities=True"):
        fit(special.softmax(z, axis=1), y)
    with pytest.raises(ValueError, match="2 classes"):
        scaler(np.ones((2, 3)))


def test_vector_scaling_is_platt_scaling_for_two_classes():
    z, y = overconfident(k=2)
    odds = z[:, 1] - z[:, 0] + 3
    platt = LogisticRegression(alpha=0, tol=1e-12).fit(odds[:, None], y)
    scaler = cal.fit_vector(odds, y)
    assert (scaler.weights, scaler.biases) == pytest.approx(
        (platt.coef_.item(), platt.intercept_.item()), rel=1e-6
    )


def test_vector_scaling_minimises_the_loss():
    z, y = overconfident()
    z = z * [1, 3, 0.5, 1] + [0, 2, -1, 0]
    best = optimize.minimize(lambda v: loss(v[:4] * z + v[4:], y), np.zeros(8), tol=1e-9)
    scaler = cal.fit_vector(z, y)
    np.testing.assert_allclose(scaler.weights, best.x[:4], atol=1e-5)
    assert cal.nll(scaler(z), y) == pytest.approx(best.fun, abs=1e-10)
    assert best.fun < cal.nll(cal.fit_temperature(z, y)(z), y) - 0.01


@pytest.mark.parametrize("fit", [cal.fit_temperature, cal.fit_vector])
@pytest.mark.parametrize("far", [-np.inf, -1e9, -1000])
def test_logits_that_rule_a_class_out(fit, far):
    z, y = overconfident()
    out = (np.arange(300) % 3 == 0) & (y != 0)
    z[out, 0] = -200
    expected = fit(z, y)(z)
    z[out, 0] = far
    np.testing.assert_allclose(fit(z, y)(z), expected, atol=1e-6)


@pytest.mark.parametrize("fit", [cal.fit_temperature, cal.fit_vector])
def test_a_label_with_no_chance_is_refused(fit):
    with pytest.raises(ValueError, match="probability 0 in row 1"):
        fit([[0.5, 0.5], [1, 0]], [0, 1], probabilities=True)
    for bad in (np.nan, np.inf):
        with pytest.raises(ValueError, match="logits"):
            fit([[0.0, bad]], [0])


@pytest.mark.parametrize("scale", [0.01, 1, 1000])
def test_a_loss_without_a_minimum_is_announced(scale):
    z, _ = overconfident(50)
    z = scale * z
    for y, why in [(z.argmax(axis=1), "correctly"), (z.argmin(axis=1), "chance")]:
        with pytest.warns(RuntimeWarning, match=why):
            scaler = cal.fit_temperature(z, y)
        u = np.log(scaler.temperature) + np.array([0, -1e-3, 1e-3])
        assert np.argmin([50 * loss(z / np.exp(v), y) + v**2 / 2 for v in u]) == 0
    with pytest.warns(RuntimeWarning, match="separate"):
        assert np.isfinite(cal.fit_vector(z, z.argmax(axis=1))(z)).all()
    with pytest.warns(RuntimeWarning, match="equal"):
        assert cal.fit_temperature(np.zeros((3, 3)), [0, 1, 1]).temperature == 1


def test_an_absent_class_keeps_some_probability():
    z, y = overconfident()
    with pytest.warns(RuntimeWarning, match="absent"):
        p = cal.fit_vector(z[y != 2], y[y != 2])(z)
    assert 1e-4 < p[:, 2].mean() < 0.1


def test_temperature_copies_no_logits():
    z, y = overconfident(10_000, 200)
    z = z.astype(np.float32)
    before = z.copy()
    tracemalloc.start()
    temperature = cal.fit_temperature(z, y).temperature
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < z.nbytes / 3
    assert np.array_equal(z, before)
    assert np.argmin([loss(z / np.float64(temperature * s), y) for s in (1, 0.9999, 1.0001)]) == 0


def test_bayesian_temperature_matches_direct_integration():
    z, y = overconfident(25)
    exact = pickle.loads(pickle.dumps(cal.BayesianTemperature().posterior(y, logits=z)))

    def mean_of(f):
        def height(t):
            return f(t) * np.exp(25 * (1 - loss(z / t, y))) * stats.lognorm.pdf(t, 1)

        return integrate.quad(height, 0.05, 300, points=[1, 3, 10])[0] * np.exp(-25)

    evidence = mean_of(lambda t: 1)
    assert exact.log_evidence == pytest.approx(np.log(evidence), abs=1e-6)
    assert exact["temperature"].mean() == pytest.approx(mean_of(lambda t: t) / evidence, rel=1e-5)
    first = mean_of(lambda t: special.softmax(z[0] / t)[0]) / evidence
    assert exact(z)[0, 0] == pytest.approx(first, rel=1e-5)

    more = cal.BayesianTemperature().posterior(
        overconfident(2500)[1], logits=overconfident(2500)[0]
    )
    assert more["temperature"].std() < exact["temperature"].std() / 5
    best = cal.BayesianTemperature().mle(y, logits=z)
    assert best.temperature == cal.fit_temperature(z, y).temperature
    assert best.log_likelihood(y, logits=z) == pytest.approx(-25 * loss(z / best.temperature, y))


def test_bayesian_temperature_samples_with_extreme_logits():
    z, y = overconfident(40)
    z[y != 0, 0] = -np.inf
    z[0, (y[0] + 1) % 4] = -1000
    spec, names = cal.BayesianTemperature(), np.array(list("dcba"))
    for logits in (z, 1000 * z):
        idata = spec.sample(names[y], logits=logits, classes=names, random_seed=0, quiet=True)
        assert bm.verify(idata, spec.posterior(y, logits=logits)).passed
    assert not bm.verify(idata, spec.posterior(y, logits=1500 * z)).passed
    ahead = spec.sample_predictive(idata, logits=logits[:9], random_seed=0)
    expected = cal.nll(spec.posterior(y, logits=logits)(logits[:9]), y[:9])
    assert cal.nll(ahead, names[y[:9]]) == pytest.approx(expected, abs=0.01)
    assert len(spec.simulate(logits=z, random_seed=0)["y"]) == 40


def test_smoothed_labels():
    smooth = cal.smooth_labels([2, None], n_classes=4, epsilon=0.2)
    np.testing.assert_allclose(smooth, [[0.05, 0.05, 0.85, 0.05], [np.nan] * 4])
    assert cal.smooth_labels(["b"], epsilon=0, classes=["b", "a"]).tolist() == [[1, 0]]
    with pytest.raises(ValueError, match="epsilon"):
        cal.smooth_labels([0], 2, 1.5)
    with pytest.raises(ValueError, match="from 0 to 3"):
        cal.smooth_labels([4], 4)
