"""The Kalman kernels against one dense Gaussian, finite differences and statsmodels."""

import numba
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother

from bayesmodels.exact.kalman import likelihood, simulation, small, square_root, stacks
from bayesmodels.exact.kalman.system import Sequences, System
from tests.oracles import joint_gaussian


def make(seed, m, p, steps, vary=False, diffuse=0.0, gaps=0.0, singular=False):
    rng = np.random.default_rng(seed)

    def length():
        return steps if vary and rng.random() < 0.5 else 1

    def cov(n, size, rank):
        root = rng.normal(size=(n, size, rank))
        return root @ root.mT / size

    flat = rng.random(m) < diffuse
    P0 = np.where(flat[:, None] | flat, 0, cov(1, m, m + 1)) + np.diag(np.where(flat, np.inf, 0))
    turns = np.linalg.qr(rng.normal(size=(length(), m, m)))[0]
    system = System(
        turns * rng.uniform(0.6, 1, m),
        rng.normal(size=(length(), m)),
        cov(length(), m, m - 1 if singular else m + 1),
        rng.normal(size=(length(), p, m)),
        rng.normal(size=(length(), p)),
        cov(length(), p, p + 1),
        rng.normal(size=(1, m)),
        P0,
    )
    y = np.where(rng.random((steps, p)) < gaps, np.nan, rng.normal(size=(steps, p)))
    return system.packed(), Sequences.single(y)


def oracle(system, y):
    return joint_gaussian.condition(y, *system[:6], system[6][0], system[7][0])


def pinned(system, data):
    step = likelihood.one_step(system, data)
    return np.isinf(step.variance).sum() == np.isinf(system.initial_cov).sum()


def models(singular):
    return st.builds(
        make, st.integers(0, 9999), st.integers(1, 5), st.integers(1, 4), st.integers(1, 12),
        st.booleans(), st.sampled_from([0, 0.5, 1]), st.sampled_from([0, 0.3]), singular,
    )  # fmt: skip


@given(models(st.booleans()))
def test_likelihood_and_states_match_the_dense_gaussian(model):
    system, data = model
    assume(pinned(system, data))
    truth = oracle(system, data.y)
    assume(truth.condition_number < 1e6)
    smoothed, filtered = square_root.smooth_states(*model), square_root.filter_states(*model)
    for value in (likelihood.log_likelihood(*model), smoothed.log_likelihood):
        assert value == pytest.approx(truth.log_likelihood, rel=1e-9, abs=1e-9)
    np.testing.assert_allclose(smoothed.mean[:, 0], truth.mean, rtol=1e-8, atol=1e-8)
    np.testing.assert_allclose(smoothed.cov[:, 0], truth.cov, rtol=1e-8, atol=1e-8)
    t = len(data.y) * 2 // 3
    early = np.where(np.arange(len(data.y))[:, None] <= t, data.y, np.nan)
    if (
        np.isfinite(filtered.cov[t]).all()
        and (truth := oracle(system, early)).condition_number < 1e6
    ):
        np.testing.assert_allclose(filtered.mean[t, 0], truth.mean[t], rtol=1e-8, atol=1e-8)
        np.testing.assert_allclose(filtered.cov[t, 0], truth.cov[t], rtol=1e-8, atol=1e-8)


def check_gradient(system, data):
    gradient = likelihood.gradient(system, data)[1]
    rng = np.random.default_rng(0)
    for name, piece in system._asdict().items():
        move = rng.normal(size=piece.shape)
        move = move + move.mT if name.endswith("_cov") else move
        up, down = (
            oracle(system._replace(**{name: piece + step * move}), data.y).log_likelihood
            for step in (1e-6, -1e-6)
        )
        slope = np.sum(getattr(gradient, name) * move)
        assert slope == pytest.approx((up - down) / 2e-6, rel=1e-5, abs=1e-5), name


@given(models(st.booleans()))
def test_gradients_match_differences_of_the_dense_gaussian(model):
    assume(pinned(*model))
    assume(oracle(model[0], model[1].y).condition_number < 1e4)
    check_gradient(*model)


@pytest.mark.parametrize(("m", "p"), [(1, 1), (3, 1), (3, 2)])
def test_a_settled_filter_changes_nothing(m, p):
    system, data = make(5, m, p, 130, diffuse=1)
    data.y[60, 0] = np.nan
    variance = likelihood.one_step(system, data).variance
    assert (variance[-3] == variance[-2]).all()  # the shortcut was taken
    assert likelihood.log_likelihood(system, data) == pytest.approx(
        oracle(system, data.y).log_likelihood, rel=1e-10
    )
    check_gradient(system, data)


@given(
    st.integers(0, 9999), st.integers(1, 3), st.sampled_from([1, 2, 9, 150]), st.booleans(),
    st.sampled_from([0, 0.5, 1]), st.sampled_from([0, 0.02, 0.3]), st.booleans(), st.booleans(),
)  # fmt: skip
def test_the_kernel_of_one_series_gives_what_the_general_one_does(
    seed, m, steps, vary, diffuse, gaps, noisy, alike
):
    """Three copies, which share their covariances unless a start or a gap sets one apart."""
    system, data = make(seed, m, 1, steps, vary, diffuse, gaps)
    rng = np.random.default_rng(seed)
    y, P0 = data.y + rng.normal(size=(steps, 3)), system.initial_cov.repeat(3, axis=0)
    if not alike:
        P0[0], y[steps // 2, 2] = 2 * P0[0], np.nan
    system = system._replace(
        observation_cov=noisy * system[5], initial_mean=rng.normal(size=(3, m)), initial_cov=P0
    )
    arguments = y, *system, np.arange(steps), np.unique([0, steps // 3, steps]), 2**10 - 1
    ours, general = (likelihood.kernel_for(m, p)(*arguments) for p in (1, None))
    variances = general[10][1:][(general[10][1:] > 0) & (general[10][1:] < np.inf)]
    assume(variances.min(initial=1) > 1e-4)  # or else both lose digits
    for found, expected in zip(ours, general, strict=True):
        size = np.abs(expected).max(where=np.isfinite(expected), initial=1)
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-8 * size)


@pytest.mark.parametrize("m", [4, 7, 8, 9, 13, 16, 17, 19, 20, 33])
def test_every_way_that_vector_lanes_overlap(m):
    system, data = make(m, m, 2, 5, vary=True, gaps=0.2)
    keep = np.random.default_rng(m).random((m, m)) < 0.4
    system = system._replace(transition=system.transition * keep)
    truth = oracle(system, data.y).log_likelihood
    assert likelihood.log_likelihood(system, data) == pytest.approx(truth, rel=1e-11)
    check_gradient(system, data)


def test_a_stack_of_systems_gives_what_each_does_alone():
    system, data = make(4, 3, 2, 9, vary=True, diffuse=0.5, gaps=0.2)
    scales = np.array([0.5, -1, 2])[:, None, None, None]  # the second is impossible
    stack, places = system._replace(observation_cov=scales * system[5]), np.arange(7, 18, 2)
    alone = list(stack.unstacked(3))
    values = stacks.log_likelihoods(stack, 3, data)
    assert list(values) == [likelihood.log_likelihood(one, data) for one in alone]
    assert np.isfinite(values).tolist() == [True, False, True]
    steps = np.array([likelihood.one_step(one, data)[:2] for one in alone]).reshape(3, 2, -1)
    found = np.stack(stacks.one_steps(stack, 3, data, places), axis=1)
    np.testing.assert_array_equal(found, steps[..., places])
    with pytest.raises(ValueError, match="a stack of 2 systems"):
        stacks.log_likelihoods(stack, 2, data)


def test_gradient_where_a_diffuse_state_is_seen_twice_before_another():
    system, data = make(1, 2, 2, 6, diffuse=1)
    trend = system._replace(
        transition=np.array([[[1.0, 1], [0, 1]]]), observation=np.array([[[1.0, 0], [1, 0]]])
    )
    check_gradient(trend, data)


@pytest.mark.parametrize("diffuse", [0, 1])
def test_statsmodels_agrees_on_time_varying_pieces(diffuse):
    system, data = make(3, 3, 2, 40, vary=True, diffuse=diffuse, gaps=0.2)
    assert len(system.transition) == 40 or len(system.transition_cov) == 40
    peer = KalmanSmoother(k_endog=2, k_states=3, tolerance=0)
    peer.set_smoother_output(0, smoother_state=True, smoother_state_cov=True)
    peer.bind(data.y.copy())
    names = ["transition", "state_intercept", "state_cov", "design", "obs_intercept", "obs_cov"]
    for name, piece in zip(names, system, strict=False):
        # In full: its diffuse filter goes wrong with a constant design beside a varying noise.
        peer[name] = np.moveaxis(np.repeat(piece, 40 // len(piece), axis=0), 0, -1)
    peer["selection"] = np.eye(3)
    if diffuse:
        peer.initialize_diffuse()
    else:
        peer.initialize_known(system.initial_mean[0], system.initial_cov[0])
    theirs, ours = peer.smooth(), square_root.smooth_states(system, data)
    assert likelihood.log_likelihood(system, data) == pytest.approx(theirs.llf_obs.sum(), rel=1e-9)
    np.testing.assert_allclose(ours.mean[5:, 0], theirs.smoothed_state.T[5:], rtol=1e-8)
    np.testing.assert_allclose(ours.cov[5:, 0], theirs.smoothed_state_cov.T[5:], rtol=1e-8)
    shifted = System(*(np.roll(piece, 1, axis=0) for piece in system))
    assert likelihood.log_likelihood(shifted, data) != pytest.approx(theirs.llf_obs.sum(), rel=1e-4)


def test_path_draws_have_the_joint_posterior():
    system, data = make(2, 2, 2, 5, vary=True, diffuse=0.5, gaps=0.3, singular=True)
    truth, rng = oracle(system, data.y), np.random.default_rng(0)
    draws = np.array([square_root.draw_states(system, data, rng).ravel() for _ in range(8000)])
    sd = np.sqrt(np.diag(truth.path_cov))
    assert np.abs((draws.mean(axis=0) - truth.mean.ravel()) / sd).max() < 4 / np.sqrt(8000)
    assert np.abs((np.cov(draws.T) - truth.path_cov) / np.outer(sd, sd)).max() < 4 * np.sqrt(
        2 / 8000
    )


def test_forward_draws_have_the_joint_prior():
    system, data = make(4, 2, 2, 4, vary=True)
    mean, cov, _ = joint_gaussian.joint(*system[:6], system[6][0], system[7][0], 4)
    rng = np.random.default_rng(0)
    draws = np.array([np.append(*simulation.simulate(system, data, rng)) for _ in range(8000)])
    sd = np.sqrt(np.diag(cov))
    assert np.abs((draws.mean(axis=0) - mean) / sd).max() < 4 / np.sqrt(8000)
    assert np.abs((np.cov(draws.T) - cov) / np.outer(sd, sd)).max() < 4 * np.sqrt(2 / 8000)


@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_units_do_not_matter(scale):
    system, data = make(6, 3, 2, 30, diffuse=0.5, gaps=0.2, singular=True)
    scaled = System(
        *(piece * scale**k for piece, k in zip(system, (0, 1, 2, 0, 1, 2, 1, 2), strict=True))
    )
    moved = data._replace(y=data.y * scale)
    count = np.isfinite(data.y).sum() - np.isinf(system.initial_cov).sum()
    expected = likelihood.log_likelihood(system, data) - count * np.log(scale)
    assert likelihood.log_likelihood(scaled, moved) == pytest.approx(expected, rel=1e-11)
    ours, plain = square_root.smooth_states(scaled, moved), square_root.smooth_states(system, data)
    np.testing.assert_allclose(ours.mean / scale, plain.mean, rtol=1e-9)
    np.testing.assert_allclose(ours.cov / scale**2, plain.cov, rtol=1e-8)


def test_tiny_noise_under_a_huge_start():
    """With a constant level, the answer is the mean of the data and its textbook variance."""
    one = np.ones((1, 1, 1))
    system = System(one, one[0] * 0, one * 0, one, one[0] * 0, one * 1e-20, one[0] * 0, one * 1e10)
    data = Sequences.single(1e-10 * np.array([[1.0], [-2], [4], [1]]))
    smoothed = square_root.smooth_states(system, data)
    np.testing.assert_allclose(smoothed.mean, 1e-10, rtol=1e-12)
    np.testing.assert_allclose(smoothed.cov, 1e-20 / 4, rtol=1e-12)
    expected = -0.5 * (4 * np.log(2 * np.pi) + np.log(4e10) + 3 * np.log(1e-20) + 18)
    assert likelihood.log_likelihood(system, data) == pytest.approx(expected, rel=1e-12)


def test_a_noiseless_moving_average_smooths_stably():
    """Here the classic backward recursion doubles its rounding error at every step."""
    A, shock = np.array([[[0.0, 1], [0, 0]]]), np.array([1, 0.5])
    Q = np.outer(shock, shock)[None]
    system = System(
        A,
        np.zeros((1, 2)),
        Q,
        np.eye(1, 2)[None],
        np.zeros((1, 1)),
        np.zeros((1, 1, 1)),
        np.zeros((1, 2)),
        Q + A @ Q @ A.mT,
    )
    data = Sequences.single(np.random.default_rng(0).normal(size=(150, 1)))
    truth, ours = oracle(system, data.y), square_root.smooth_states(system, data)
    np.testing.assert_allclose(ours.mean[:, 0], truth.mean, atol=1e-10)
    assert likelihood.log_likelihood(system, data) == pytest.approx(truth.log_likelihood, rel=1e-11)


def test_covariances_stay_covariances_for_a_million_steps():
    system, data = make(7, 2, 1, 1_000_000, gaps=0.3, singular=True)
    system = system._replace(
        transition=np.array([[[1.0, 1], [0, 1]]]), observation_cov=np.zeros((1, 1, 1))
    )
    states = square_root.smooth_states(system, data)
    cov = states.cov[:, 0]
    assert (cov == cov.mT).all()
    assert (np.einsum("tii->ti", cov) >= 0).all()
    assert (cov[:, 0, 1] ** 2 <= cov[:, 0, 0] * cov[:, 1, 1] * (1 + 1e-14)).all()
    assert likelihood.log_likelihood(system, data) == pytest.approx(states.log_likelihood, rel=1e-9)


@pytest.mark.parametrize("bad", [-1.0, np.nan, np.inf])
@pytest.mark.parametrize("name", ["transition_cov", "observation_cov"])
def test_an_impossible_value_scores_minus_infinity(name, bad):
    system, data = make(8, 2, 2, 5)
    getattr(system, name)[0, 0, 0] = bad
    value, gradient = likelihood.gradient(system, data)
    assert value == -np.inf
    assert all(np.isfinite(piece).all() for piece in gradient)


def test_shapes_that_do_not_fit_raise_rather_than_read_out_of_bounds():
    system, data = make(8, 2, 2, 5)
    with pytest.raises(ValueError, match="do not agree"):
        likelihood.log_likelihood(system._replace(transition_offset=np.zeros((3, 2))), data)


def test_a_small_matrix_is_not_read_from_an_array_with_strides():
    read = small.reader(small.Small(2, 1))
    length = numba.njit(lambda rows: small.dot(read(rows, 1), read(rows, 1)))
    rows = np.arange(8.0).reshape(2, 4)[:, ::2]
    assert length(rows.copy()) == 52
    with pytest.raises(TypeError, match="C-ordered"):
        length(rows)
