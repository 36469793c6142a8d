"""`bm.reference` beside `pm.sample`: the CPU time to get every mean to the same accuracy."""

import time

import arviz as az
import numpy as np
import pymc as pm

import bayesmodels as bm
from benchmarks.timing import Row
from tests.oracles.case_models import eight_schools
from tests.oracles.known_posteriors import SCHOOLS

TUNE, CHAINS = 1000, 4


def regression(table, response, likelihood):
    x = table.drop(columns=response)
    x = ((x - x.mean()) / x.std()).assign(intercept=1.0).to_numpy()
    with pm.Model() as model:
        mean = x @ pm.Normal("weights", 0, 20, shape=x.shape[1])
        likelihood(
            "y", mu=mean, sigma=pm.HalfNormal("sd", 5), observed=table[response].to_numpy(float)
        )
    return model


def student(name, **arguments):
    return pm.StudentT(name, nu=4, **arguments)


def cpu_seconds(call):
    began = time.process_time()
    result = call()
    return time.process_time() - began, result


def ours(model, tolerance):
    """The mean of ten seeds, after a call that compiles."""
    runs = [
        cpu_seconds(lambda s=seed: bm.reference(model, tolerance=tolerance, random_seed=s))
        for seed in range(11)
    ]
    assert all(answer.error <= tolerance for _, answer in runs)
    return np.mean([seconds for seconds, _ in runs[1:]]), runs[0][1]


def theirs(model, tolerance, answer, draws):
    """The time of the draws alone, from a long run less a short one; and that of setting up."""

    def sample(count):
        return pm.sample(count, tune=TUNE, chains=CHAINS, model=model, random_seed=1, quiet=True,
                         compute_convergence_checks=False)  # fmt: skip

    sample(10)
    (short, _), (long, fit) = cpu_seconds(lambda: sample(10)), cpu_seconds(lambda: sample(draws))
    summary = az.summary(fit, round_to="none").loc[answer.summary().index]
    misses = (summary["mean"] - answer.summary()["mean"]) / summary["sd"]
    errors = summary["mcse_mean"] / summary["sd"]
    assert (np.abs(misses) < 5 * np.hypot(errors, answer.error)).all()
    each = (long - short) / (draws - 10)
    return each * (TUNE + draws * (errors.max() / tolerance) ** 2), short - each * TUNE


def run(toy):
    election, losses = bm.datasets.election(), bm.datasets.stack_loss()
    regimes = bm.HMM(2, bm.emissions.Poisson()).model(bm.datasets.earthquakes())
    cases = {
        "eight schools, 10 unknowns": (eight_schools(SCHOOLS), 0.01, 1),
        "regression of 944 rows, 10 unknowns": (
            regression(election, "own_position", pm.Normal),
            0.01,
            1,
        ),
        "Student-t regression of 21 rows, 5 unknowns": (
            regression(losses, "loss", student),
            0.001,
            20,
        ),
        "two-state HMM of 107 years, 5 unknowns": (regimes, 0.001, 20),
    }
    rows = []
    for label, (model, tolerance, target) in list(cases.items())[: 1 if toy else None]:
        seconds, answer = ours(model, tolerance)
        peer, setting_up = theirs(model, tolerance, answer, 1000 if toy else 25_000)
        rows.append(
            Row(
                f"{label}, to {tolerance} sd",
                "the draws of pm.sample",
                seconds,
                peer,
                target=target,
            )
        )
        if target == 1:
            rows.append(Row("the same", "the whole call of pm.sample", seconds, peer + setting_up))
    return rows
