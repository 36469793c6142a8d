"""How often `verify` fails right and wrong draws of several variables, for docs/methods/verify.md.

./run python -m benchmarks.verify_joint_rates [TRIALS]
"""

import sys

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt

import bayesmodels as bm
from tests.oracles import joint_draws as shapes

AUTOCORRELATIONS = (0.5, 0.9)


def models():
    """A PyMC model of each shape."""
    with pm.Model() as ridge:
        a = pm.Normal("a", 1, 1)
        pm.Normal("b", 0.2 * shapes.RIDGE * (a - 1), 0.2 * np.sqrt(1 - shapes.RIDGE**2))
    with pm.Model() as funnel:
        sd = pt.exp(pm.Normal("log_sd", 0, 0.75))
        for k in (1, 2, 3):
            pm.Deterministic(f"x{k}", sd * pm.Normal(f"z{k}"))
    with pm.Model() as two_modes:
        shift = 6 * pm.Bernoulli("small", shapes.SMALL_MODE)
        for k in range(4):
            pm.Deterministic(f"x{k}", pm.Normal(f"z{k}") + shift)
    with pm.Model() as ring:
        angle = pm.Uniform("angle", 0, 2 * np.pi)
        radius = 3 + pt.cos(3 * angle) + pm.Normal("offset", 0, 0.3)
        pm.Deterministic("a", radius * pt.cos(angle))
        pm.Deterministic("b", radius * pt.sin(angle))
    with pm.Model() as three_normals:
        for name in "abc":
            pm.Normal(name)
    return {
        shapes.three_normals: three_normals,
        shapes.ridge: ridge,
        shapes.funnel: funnel,
        shapes.two_modes: two_modes,
        shapes.ring: ring,
    }


def row(label, draw, answer, trials, rng):
    """`draw` maps scores to draws, and `answer` gives an answer for each run."""
    shares = []
    for rho in AUTOCORRELATIONS:
        runs = (tree(draw(shapes.scores(rng, rho), rng)) for _ in range(trials))
        shares.append(np.mean([not bm.verify(draws, answer(), names={}) for draws in runs]))
    print(f"| {label} | {trials} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)


def tree(draws):
    return az.from_dict({"posterior": draws})


def main(trials):
    rng = np.random.default_rng(0)
    answers = {shape: bm.reference(model, random_seed=rng) for shape, model in models().items()}
    print("| draws | runs | autocorrelation 0.5 | 0.9 |\n|---|--:|--:|--:|")
    for shape, answer in answers.items():
        label = f"right: {shape.__name__.replace('_', ' ')}, against {answer.method}"
        row(label, lambda z, _, f=shape: f(z), lambda x=answer: x, trials, rng)
    row(
        "right: funnel, against 4,000 trusted draws",
        lambda z, _: shapes.funnel(z),
        lambda: tree(shapes.funnel(shapes.scores(rng))),
        trials,
        rng,
    )
    for label, (shape, fault) in shapes.FAULTS.items():
        row(label, fault, lambda x=answers[shape]: x, trials // 10, rng)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500)
