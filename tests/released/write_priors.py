"""Save specs whose priors are this package's own distributions. Run it as `write.py` is run."""

import json
import pickle
import sys
import zipfile
from pathlib import Path

import bayesmodels as bm
from tests.released import numbers

DATA = numbers.data()


def prior(spec, case, name):
    y, rest = DATA[case]
    return spec.priors(y, **rest)[name]


sparse = bm.LinearRegression(1, horseshoe=1).given(global_scale=0.5, local_scale=1)
walk = bm.distributions.LinearGaussian.dist(1, 1, 1, 1, initial_cov=1, steps=24)
SPECS = {
    "line": bm.LinearRegression(1, weights=prior(sparse, "line", "weights")),
    "logistic_three": bm.LogisticRegression(
        weights=prior(bm.LogisticRegression(), "logistic_three", "weights")
    ),
    "ppca": bm.PPCA(1, prior(bm.PPCA(1), "ppca", "loadings"), mu=0, noise_sd=1),
    "ar1": bm.LinearGaussianSSM(1, 1, 1, 1, initial_cov=1, observation_offset=walk),
}

with zipfile.ZipFile(Path(sys.argv[1], "priors.zip"), "x", zipfile.ZIP_LZMA) as archive:
    for case, spec in SPECS.items():
        archive.writestr(f"{case}.pickle", pickle.dumps(spec))
        archive.writestr(f"{case}.json", json.dumps(numbers.of_spec(spec, *DATA[case])))
