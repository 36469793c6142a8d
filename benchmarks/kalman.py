"""Linear Gaussian models: the gradient beside dynamax, smoothing and fitting beside statsmodels."""

import numpy as np
import pymc as pm
from scipy import linalg

import bayesmodels as bm
from benchmarks.timing import Row, seconds


def gradient_row(what, spec, y, pieces, target, toy, **data):
    """Time the whole model's value and gradient beside dynamax's likelihood of the same system.

    `pieces(exp, **parameters)` gives A, Q, B, R, a0 and P0 in terms of any library's arrays.
    """
    import jax
    import jax.numpy as jnp
    from dynamax.linear_gaussian_ssm import inference

    jax.config.update("jax_enable_x64", True)
    model = spec.model(y, **data)
    function = model.logp_dlogp_function(ravel_inputs=True)
    function.set_extra_values({})
    values = {
        name: value for name, value in spec.mle(y, **data).parameters.items() if name in model
    }

    @jax.jit
    @jax.value_and_grad
    def peer(parameters):
        A, Q, B, R, a0, P0 = map(jnp.asarray, pieces(jnp, **parameters))
        system = inference.make_lgssm_params(a0, P0, A, Q, B, R)
        return inference.lgssm_filter(system, jnp.asarray(y.reshape(len(y), -1))).marginal_loglik

    # dynamax adds 1e-9 to a diagonal before it solves.
    np.testing.assert_allclose(
        peer(values)[0], spec.given(**values).log_likelihood(y, **data), rtol=1e-6
    )
    values = jax.device_put({name: float(value) for name, value in values.items()})
    point = located(model, values)
    ours, theirs = seconds(
        lambda: function(point),
        lambda: jax.block_until_ready(peer(values)),
        budget=0.05 if toy else 2,
    )
    return Row(
        f"value and gradient, T = {len(y):,}: {what}", "dynamax", ours, theirs, target=target
    )


def located(model, values):
    """The unconstrained point at which the model's variables have these values."""
    start = pm.initial_point.make_initial_point_fn(
        model=model, overrides={name: float(value) for name, value in values.items()}
    )(0)
    return np.array([start[v.name] for v in model.continuous_value_vars])


def tracking_pieces(h):
    def pieces(xp, alpha, accel_sd, noise_sd):
        A = xp.array([[1, h, h**2 / 2], [0, 1, h], [0, 0, xp.exp(-alpha * h)]])
        Q = np.array(
            [
                [h**5 / 20, h**4 / 8, h**3 / 6],
                [h**4 / 8, h**3 / 3, h**2 / 2],
                [h**3 / 6, h**2 / 2, h],
            ]
        )
        both = np.eye(2)
        return (
            xp.kron(both, A),
            accel_sd**2 * np.kron(both, Q),
            np.eye(6)[::3],
            noise_sd**2 * both,
            np.zeros(6),
            np.eye(6),
        )

    return pieces


def seasonal():
    """A, Q and B of a level, a slope and a monthly season."""
    season = np.vstack([-np.ones(11), np.eye(10, 11)])
    A, Q = linalg.block_diag([[1, 1], [0, 1]], season), np.diag([1, 0.01, 0.1, *[0] * 10])
    return A, Q, np.array([[1.0, 0, 1, *[0] * 10]])


def dense():
    """A, Q and B of 40 states and 4 series, with no zeros."""
    rng = np.random.default_rng(0)
    A = 0.95 * np.linalg.qr(rng.normal(size=(40, 40)))[0]
    root = rng.normal(size=(40, 40)) / np.sqrt(40)
    return A, root @ root.T, rng.normal(size=(4, 40)) / 6


def scaled_noise(A, Q, B, steps):
    """A model with unknown scales on its two noises, its pieces for the peer, and data."""
    m, p = len(A), len(B)
    spec = bm.LinearGaussianSSM(
        A, B, lambda q: q**2 * Q, lambda r: r**2 * np.eye(p), initial_cov=np.eye(m),
        parameters={"q": pm.HalfNormal.dist(1), "r": pm.HalfNormal.dist(1)},
    )  # fmt: skip
    y = spec.given(q=0.5, r=1).simulate(steps, random_seed=0)["y"].values
    return spec, y, lambda xp, q, r: (A, q**2 * Q, B, r**2 * np.eye(p), np.zeros(m), np.eye(m))


def gradients(toy):
    steps = 50 if toy else 1000
    level = bm.LocalLevel(initial_sd=10)
    y = level.given(level_sd=0.3, noise_sd=1).simulate(steps, random_seed=0)["y"].values
    one = np.eye(1)

    def level_pieces(xp, level_sd, noise_sd):
        return one, level_sd**2 * one, one, noise_sd**2 * one, np.zeros(1), 100 * one

    yield gradient_row("local level", level, y, level_pieces, 80, toy)
    tracking = bm.Tracking(initial_cov=1)
    y = (
        tracking.given(accel_sd=0.3, noise_sd=1, alpha=0.2)
        .simulate(steps, random_seed=0)["y"]
        .values
    )
    yield gradient_row("tracking, 6 states", tracking, y, tracking_pieces(1.0), 40, toy)

    season = "level, slope and monthly season, 13 states"
    yield gradient_row(season, *scaled_noise(*seasonal(), steps), 40, toy)
    yield gradient_row("40 dense states, 4 series", *scaled_noise(*dense(), steps), 2, toy)


def beside_statsmodels(toy):
    from statsmodels.tsa.statespace.structural import UnobservedComponents

    steps = 200 if toy else 10_000
    known = bm.LocalLevel(0.3, 1)
    y = known.given(initial_sd=1).simulate(steps, random_seed=0)["y"].values

    def peer():
        return UnobservedComponents(y, "llevel", use_exact_diffuse=True)

    def peer_smooth():  # the states alone, without the disturbances or a results object
        model = peer()
        model.ssm.set_smoother_output(0, smoother_state=True, smoother_state_cov=True)
        return model.smooth([1, 0.09], return_ssm=True).smoothed_state

    def peer_fit():
        return peer().fit(disp=False, return_params=True)

    np.testing.assert_allclose(known.smooth(y)["state_mean"].T, peer_smooth(), atol=1e-6)
    best = bm.LocalLevel().mle(y)
    np.testing.assert_allclose([best.noise_sd**2, best.level_sd**2], peer_fit(), rtol=1e-2)
    for what, ours, theirs in (
        ("smoothing", lambda: known.smooth(y), peer_smooth),
        ("maximum likelihood", lambda: bm.LocalLevel().mle(y), peer_fit),
    ):
        times = seconds(ours, theirs, budget=0.05 if toy else 2, rounds=1 if toy else 5)
        yield Row(f"local level, T = {steps:,}: {what}", "statsmodels", *times, target=3)


def seasonal_fit(what, y, period, rounds):
    """Ours searches from five starts, and statsmodels from one."""
    from statsmodels.tsa.statespace.structural import UnobservedComponents

    spec = bm.Structural(bm.components.Trend(), bm.components.Season(period))
    found = {}

    def ours():
        found["ours"] = spec.mle(y)

    def theirs():
        found["model"] = UnobservedComponents(y, "lltrend", seasonal=period, use_exact_diffuse=True)
        found["theirs"] = found["model"].fit(disp=False, return_params=True)

    times = seconds(ours, theirs, rounds=rounds)
    best, height = found["ours"], found["model"].loglike
    variances = np.square([best.noise_sd, best.level_sd, best.slope_sd, best.season_sd])
    assert -1e-6 < height(variances) - height(found["theirs"]) < 1e-2
    return Row(f"maximum likelihood: {what}", "statsmodels", *times, target=5)


def seasonal_fits(toy):
    from statsmodels.datasets import co2

    passengers = np.log(bm.datasets.air_passengers().values)
    yield seasonal_fit("trend and monthly season, T = 144", passengers, 12, 1 if toy else 7)
    if not toy:
        weekly = co2.load_pandas().data["co2"].values
        yield seasonal_fit("weekly CO₂, 53 states, T = 2,284", weekly, 52, 1)


def run(toy: bool) -> list[Row]:
    return [*gradients(toy), *beside_statsmodels(toy), *seasonal_fits(toy)]
