"""What each remedy for overconfidence does to held-out NLL and ECE.

    ./run python -m benchmarks._remedies [SPLITS]

Each split has 80 rows to fit, 200 to validate on, and the rest to test on. Splits whose training
rows are separable have no plain fit, and are counted and left out.
"""

import sys
from collections.abc import Callable

import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import softmax

import bayesmodels as bm

_TRAIN, _VALIDATION, _TEST = slice(80), slice(80, 280), slice(280, None)
_SMOOTHINGS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)
_ENTROPY_WEIGHTS = (0.05, 0.1, 0.2, 0.5, 1, 2)
_HIERARCHICAL = bm.LogisticRegression(prior_sd=pm.HalfNormal.dist(1))

type Source = Callable[[np.random.Generator], tuple[np.ndarray, np.ndarray]]


def voters(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Democrat, independent or Republican, from seven answers of the 1996 survey."""
    table = bm.datasets.election().sample(frac=1, random_state=rng)
    x = table.drop(columns=["dole", "party"]).to_numpy(float)
    return np.digitize(table["party"], [2, 5]), (x - x.mean(axis=0)) / x.std(axis=0)


def simulated(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Two classes and 15 standard normal predictors, whose weights are Normal(0, 0.5²)."""
    x = rng.normal(size=(1280, 15))
    return (x @ rng.normal(0, 0.5, 15) + rng.logistic(size=len(x)) > 0).astype(int), x


def remedies(y: np.ndarray, x: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """The probability that each method gives each class in the test rows."""
    cal, spec, train = bm.calibration, bm.LogisticRegression(), {"y": y[_TRAIN], "x": x[_TRAIN]}
    plain = spec.mle(**train)

    def logits(fit: bm.LogisticRegression, rows: slice) -> np.ndarray:
        z = fit.logits(x[rows])  # a column for each class, since 1 − p can round to 0
        return np.column_stack([0 * z, z]) if z.ndim == 1 else z

    def at(fit: bm.LogisticRegression, rows: slice = _TEST) -> np.ndarray:
        return softmax(logits(fit, rows), axis=1)

    def scaled(fit: Callable[..., Callable[[np.ndarray], np.ndarray]]) -> np.ndarray:
        return fit(logits(plain, _VALIDATION), y[_VALIDATION])(logits(plain, _TEST))

    def tuned(name: str, values: tuple[float, ...]) -> np.ndarray:
        fits = [bm.LogisticRegression(**{name: value}).mle(**train) for value in values]
        best = min(fits, key=lambda fit: cal.nll(at(fit, _VALIDATION), y[_VALIDATION]))
        return at(best)

    def averaged(spec: bm.LogisticRegression) -> np.ndarray:
        idata = spec.sample(**train, draws=250, random_seed=rng, quiet=True)
        ahead = spec.sample_predictive(idata, x=x[_TEST], random_seed=rng)
        return ahead["predictions"]["p"].mean(("chain", "draw")).values

    return {
        "plain `mle`": at(plain),
        "temperature scaling": scaled(cal.fit_temperature),
        "vector scaling": scaled(cal.fit_vector),
        "label smoothing": tuned("label_smoothing", _SMOOTHINGS),
        "entropy weight": tuned("entropy_weight", _ENTROPY_WEIGHTS),
        "`map`, default prior": at(spec.map(**train)),
        "Bayesian average, default prior": averaged(spec),
        "Bayesian average, `prior_sd` learned": averaged(_HIERARCHICAL),
    }


def study(source: Source, splits: int) -> pd.DataFrame:
    """Mean ± standard error over the splits."""
    rows, separable = [], 0
    for rng in np.random.default_rng(0).spawn(splits):
        y, x = source(rng)
        try:
            predictions = remedies(y, x, rng)
        except ValueError as error:
            if "separable" not in str(error):
                raise
            separable += 1
            continue
        for method, p in predictions.items():
            scores = {"NLL": bm.calibration.nll(p, y[_TEST])}
            test = bm.calibration.ece_test(p, y[_TEST], draws=199, random_seed=0)
            rows.append(
                {"method": method, **scores, "ECE": test.ece, "ECE if calibrated": test.expected}
            )
    groups = pd.DataFrame(rows).groupby("method", sort=False)
    table = groups.mean().map("{:.3f}".format) + groups.sem().map(" ± {:.3f}".format)
    table.attrs["separable"] = separable
    return table


if __name__ == "__main__":
    for source in (voters, simulated):
        table = study(source, int(sys.argv[1]) if len(sys.argv) > 1 else 25)
        print(f"{source.__doc__} Separable splits: {table.attrs['separable']}")
        print(table.to_string(), end="\n\n", flush=True)
