"""StateSpace's default coordinates beside the two usual ones, on counts with a drifting rate."""

import warnings

import arviz as az
import numpy as np
import pymc as pm

import bayesmodels as bm
from benchmarks.timing import Row


def _spec(parameterization: str) -> bm.StateSpace:
    return bm.StateSpace(
        transition=lambda state, t: state,
        observation=lambda state, t: pm.Poisson.dist(pm.math.exp(state)),
        state_noise=lambda drift_sd: pm.Normal.dist(0, drift_sd),
        initial=pm.Normal.dist(3, 3),
        parameters={"drift_sd": pm.HalfNormal.dist(0.3)},
        parameterization=parameterization,
    )


def run(toy: bool) -> list[Row]:
    steps, draws = (20, 200) if toy else (100, 1000)
    peers = ["centered"] if toy else ["centered", "noncentered"]
    specs = {name: _spec(name) for name in ("auto", *peers)}
    rows = []
    for label, rate in [("weak", 1.0), ("sharp", 5000.0)]:
        rng = np.random.default_rng(0)
        y = rng.poisson(rate * np.exp(np.cumsum(rng.normal(0, 0.1, steps))))
        speeds = {}
        for name, spec in specs.items():
            with warnings.catch_warnings():
                if name != "auto":  # that a peer mixes badly is the thing measured
                    warnings.filterwarnings("ignore", "Sampling has not mixed")
                idata = spec.sample(y, draws=draws, random_seed=0, quiet=True)
            if name == "auto":
                assert (report := bm.verify(idata, spec.posterior(y))).passed, report
            effective = az.ess(idata, var_names=["drift_sd"])["drift_sd"].item()
            speeds[name] = effective / idata["posterior"].attrs["sampling_time"]
        what = f"StateSpace, {steps} {label} counts"
        rows += [
            Row(what, peer, speeds["auto"], speeds[peer], "ESS/s", more_is_better=True)
            for peer in peers
        ]
    return rows
