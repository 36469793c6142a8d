"""Save one of everything, with the numbers that it gives, as a user of this version would.

Run it once for each release that changes a format, and never again for that folder:

    export PYTENSOR_FLAGS=traceback__limit=0
    ./run python - tests/released/format_2 <tests/released/write.py

The flag and the standard input keep this machine's paths out of pickled priors and lambdas.
"""

import json
import pickle
import sys
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import arviz as az
import pymc as pm

import bayesmodels as bm
from tests.released import numbers
from tests.released.surface import surface

e = bm.emissions
SPECS = {
    "coin": bm.Coin(2, 3),
    "coin_counts": bm.Coin(theta=pm.Kumaraswamy.dist(2, 3)),
    "line": bm.LinearRegression(basis=bm.basis.Polynomial(2)),
    "line_known_noise": bm.LinearRegression(1, 0, 5, basis=bm.basis.Gaussian([[0, 0], [1, 1]], 2)),
    "line_robust": bm.LinearRegression(1, noise_df=4, intercept=False),
    "line_sparse": bm.LinearRegression(horseshoe=1),
    "logistic": bm.LogisticRegression(intercept=False, basis=bm.basis.Sigmoid([0], 1)),
    "logistic_three": bm.LogisticRegression(),
    "temperature": bm.calibration.BayesianTemperature(),
    "level": bm.LocalLevel(noise_sd=pm.HalfNormal.dist(2)),
    "level_periods": bm.LocalLevel(noise_sd=1, initial_mean=0, initial_sd=10),
    "level_groups": bm.LocalLevel(noise_sd=1),
    "ar1": bm.LinearGaussianSSM(
        lambda phi: [[phi]], [[1]], [[3]], [[0.5]], initial_cov="stationary",
        parameters={"phi": pm.Uniform.dist(-1, 1)},
    ),
    "tracking": bm.Tracking(alpha=0.2, noise_sd=0.5, initial_cov=[100, 1, 0.01]),
    "state_space": bm.StateSpace(
        lambda state, t: state, lambda state, t: pm.Poisson.dist(pm.math.exp(state)),
        lambda drift_sd: pm.Normal.dist(0, drift_sd), pm.Normal.dist(2, 1),
        {"drift_sd": pm.Gamma.dist(4, 16)},
    ),
    "hmm_poisson": bm.HMM(2, e.Poisson()),
    "hmm_categorical": bm.HMM(
        2, e.Categorical([[0.7, 0.2, 0.1], [0.1, 0.6, 0.3]], "abc"),
        [[0.8, 0.2], [float("nan")] * 2], "uniform",
    ),
    "hmm_mvnormal": bm.HMM(2, e.MvNormal(cov=[[1, 0], [0, 1]]), initial="stationary"),
    "mixture_normal": bm.Mixture(2, e.Normal([0, 10], 1.5)),
    "mixture_exponential": bm.Mixture(2, e.Exponential(), [0.5, 0.5]),
    "ppca": bm.PPCA(1, mu=0, noise_sd=1),
}  # fmt: skip
NO_POSTERIOR = {"line_sparse", "logistic_three", "hmm_mvnormal", "mixture_exponential"}
NO_POSTERIOR |= {"level", "level_periods", "ar1", "tracking", "ppca"}  # of level_groups' kind
NO_MODE = {"line_sparse"}

folder, files, given = Path(sys.argv[1]), {}, {}
for name, (y, rest) in numbers.data().items():
    print(name, flush=True)
    spec = SPECS[name]
    objects = {"spec": (spec, numbers.of_spec)}
    if name not in NO_MODE:
        objects["estimate"] = spec.map(y, **rest), numbers.of_estimate
    if name not in NO_POSTERIOR:
        objects["posterior"] = spec.posterior(y, **rest), numbers.of_posterior
    for kind, (value, measure) in objects.items():
        files[f"{name}.{kind}.pickle"] = pickle.dumps(value)
        given[f"{name}.{kind}.pickle"] = measure(value, y, rest)
    quick = {"draws": 3, "tune": 50, "chains": 2, "compute_convergence_checks": False}
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "fit.nc")
        spec.sample(y, **rest, **quick, random_seed=1, quiet=True).to_netcdf(path)
        with az.from_netcdf(path) as saved:
            given[f"{name}.nc"] = numbers.of_fit(spec, saved)
        files[f"{name}.nc"] = path.read_bytes()
for fit in (bm.calibration.fit_temperature, bm.calibration.fit_vector):
    scaler = fit(*numbers.logits())
    files[f"{fit.__name__}.scaler.pickle"] = pickle.dumps(scaler)
    given[f"{fit.__name__}.scaler.pickle"] = numbers.of_scaler(scaler)

folder.mkdir(parents=True)
with zipfile.ZipFile(folder / "saved.zip", "w", zipfile.ZIP_LZMA) as archive:
    for name, content in files.items():
        archive.writestr(name, content)
for name, content in (("numbers", given), ("surface", surface())):
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
    (folder / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
