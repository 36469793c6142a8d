"""Hidden Markov models, beside dynamax, hmmlearn and statsmodels."""

import numpy as np
from hmmlearn.hmm import GaussianHMM
from statsmodels.tsa.regime_switching.markov_autoregression import MarkovAutoregression

import bayesmodels as bm
from bayesmodels._core.spec import bind
from bayesmodels.models.hmm.estimation import em
from benchmarks.timing import Row, seconds


def truth(states: int) -> bm.HMM:
    """Gaussian states three sds apart, which stay nine times in ten."""
    transition = np.where(np.eye(states), 0.9, 0.1 / (states - 1))
    emission = bm.emissions.Normal(3.0 * np.arange(states), np.ones(states))
    return bm.HMM(states, emission, transition, np.full(states, 1 / states))


def gradient(states: int, steps: int, target: float) -> Row:
    """Ours is the whole PyMC model, priors and transforms included; dynamax's is the likelihood."""
    import jax
    import jax.numpy as jnp
    from dynamax.hidden_markov_model import hmm_filter

    jax.config.update("jax_enable_x64", True)
    known = truth(states)
    y = known.simulate(steps, random_seed=0)["y"].values
    model = bm.HMM(states).model(y)
    ours = model.logp_dlogp_function(ravel_inputs=True)
    ours.set_extra_values({})
    point = np.concatenate([x.ravel() for x in model.initial_point().values()])

    @jax.jit
    @jax.value_and_grad
    def theirs(parameters):
        initial, transition, mu, log_sd = parameters
        table = jax.scipy.stats.norm.logpdf(y[:, None], mu, jnp.exp(log_sd))
        chain = jax.nn.softmax(initial), jax.nn.softmax(transition)
        return hmm_filter(*chain, table).marginal_loglik

    values = np.log(known.initial), np.log(known.transition), known.mu, np.log(known.sd)
    parameters = tuple(map(jnp.asarray, values))
    np.testing.assert_allclose(theirs(parameters)[0], known.log_likelihood(y), rtol=1e-9)
    start = model.compile_fn(model.replace_rvs_by_values(model.free_RVs), mode="FAST_COMPILE")
    there = dict(zip([x.name for x in model.free_RVs], start(model.initial_point()), strict=True))
    prior = model.compile_fn(model.varlogp, mode="FAST_COMPILE")(model.initial_point())
    np.testing.assert_allclose(ours(point)[0] - prior, known.given(**there).log_likelihood(y))

    times = seconds(lambda: ours(point), lambda: jax.block_until_ready(theirs(parameters)))
    what = f"HMM, value and gradient, {states} states, T = {steps:,}"
    return Row(what, "dynamax", *times, target=target)


def peer(known: bm.HMM, implementation: str, iterations: int) -> GaussianHMM:
    theirs = GaussianHMM(
        known.n_states, n_iter=iterations, tol=-np.inf, init_params="", covars_prior=0,
        implementation=implementation,
    )  # fmt: skip
    theirs.n_features = 1
    theirs.startprob_, theirs.transmat_ = np.array(known.initial), np.array(known.transition)
    theirs.means_, theirs.covars_ = np.array(known.mu)[:, None], known.sd[:, None] ** 2
    return theirs


def baum_welch(steps: int, iterations: int = 10) -> Row:
    """As many iterations from the same start, beside hmmlearn's faster implementation."""
    y = truth(3).simulate(steps, random_seed=0)["y"].values
    start, spec = truth(3).given(mu=[2, 3, 4], sd=[3, 3, 3]), bm.HMM(3)

    def ours():
        target = bind(spec, y)
        problem = target.problem
        return em.iterate(problem, target.patterns, problem.point(start.parameters), iterations)

    def theirs():
        return peer(start, "scaling", iterations).fit(y[:, None])

    np.testing.assert_allclose(ours().trace[:-1], theirs().monitor_.history, rtol=1e-9)
    what = f"HMM, {iterations} iterations of Baum-Welch, 3 states, T = {steps:,}"
    return Row(what, "hmmlearn", *seconds(ours, theirs), target=2)


def viterbi(steps: int) -> Row:
    known = truth(3)
    y, theirs = known.simulate(steps, random_seed=0)["y"].values, peer(known, "log", 1)
    np.testing.assert_array_equal(known.decode(y), theirs.predict(y[:, None]))
    times = seconds(lambda: known.decode(y), lambda: theirs.predict(y[:, None]))
    return Row(f"HMM, Viterbi, 3 states, T = {steps:,}", "hmmlearn", *times, target=2)


def hamilton(starts: int) -> Row:
    """statsmodels has its usual start, and then others scattered as its own search does."""
    y = bm.datasets.gnp()["growth"].values
    emission = bm.emissions.Autoregressive(4, "mean", shared=("ar", "sd"))
    spec = bm.HMM(2, emission, initial="stationary")

    def ours():
        return spec.mle(y, starts=starts)

    def theirs():
        model = MarkovAutoregression(y, k_regimes=2, order=4, switching_ar=False)
        shifts = np.random.default_rng(0).uniform(-0.5, 0.5, (starts, model.k_params))
        shifts[0] = 0
        points = model.untransform_params(model.start_params) + shifts
        return max(model.fit(x, transformed=False, cov_type="none").llf for x in points)

    np.testing.assert_allclose(ours().log_likelihood(y), theirs(), atol=1e-4)
    what = f"Hamilton's switching AR(4), maximum likelihood, starts = {starts}"
    return Row(what, "statsmodels", *seconds(ours, theirs), target=10)


def run(toy: bool) -> list[Row]:
    if toy:
        return [gradient(3, 50, 12), baum_welch(500), viterbi(500), hamilton(1)]
    rows = [gradient(3, 1000, 12), gradient(10, 1000, 8), baum_welch(100_000), viterbi(100_000)]
    return [*rows, hamilton(1), hamilton(10)]
