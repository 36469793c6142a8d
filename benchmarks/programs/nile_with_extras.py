"""The Nile's posterior, states and forecast by pymc-extras. Runs in that package's environment."""

import json
import sys

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc_extras.statespace import structural

flow = np.array(json.loads(sys.argv[1]))
level = structural.LevelTrend(order=1, innovations_order=1, name="level")
system = (level + structural.MeasurementError(name="noise")).build(verbose=False)
with pm.Model(coords=system.coords):
    pm.Deterministic("P0", pt.as_tensor(np.array([[1e6]])), dims=system.param_dims["P0"])
    pm.Deterministic(
        "initial_level", pt.as_tensor(np.array([1000.0])), dims=system.param_dims["initial_level"]
    )
    pm.HalfNormal("sigma_level", 170, dims=system.param_dims["sigma_level"])
    pm.HalfNormal("sigma_noise", 170)
    years = pd.date_range("1871", periods=len(flow), freq="YS")
    system.build_statespace_graph(pd.DataFrame({"data": flow}, years))
    idata = pm.sample(chains=4, random_seed=1, quiet=True)
quick = {"random_seed": 1, "progressbar": False, "mvn_method": "cholesky"}
states = system.sample_conditional_posterior(idata, **quick)
ahead = system.forecast(idata, start=years[-1], periods=10, verbose=False, **quick)
results = [
    idata["posterior"]["sigma_level"].mean(),
    states["smoothed_posterior"].mean(),
    ahead["forecast_observed"].mean(),
]
print(json.dumps([float(result) for result in results]))
