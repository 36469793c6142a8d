"""The public names of the package, each with its arguments."""

import inspect
import types

import bayesmodels as bm

# What public functions return. Users call their methods, though no module exports them.
RESULTS = {
    "CoinPosterior": lambda: bm.Coin().posterior("HT"),
    "Marginal": lambda: bm.Coin().posterior("HT")["theta"],
    "RegressionPosterior": lambda: bm.LinearRegression(1, 0, 1).posterior([1.0]),
    "LogisticPosterior": lambda: bm.LogisticRegression().posterior([0, 1]),
    "VerifyReport": lambda: bm.verify(
        bm.Coin().posterior("HT").sample(400, random_seed=1), bm.Coin().posterior("HT")
    ),
    "SbcReport": lambda: bm.sbc(
        bm.Coin(), n=2, fit=lambda y, random_seed: bm.Coin().posterior(y), random_seed=1
    ),
    "CalibrationReport": lambda: bm.calibration.report([0.2, 0.7] * 9, [0, 1, 1] * 6),
    "TemperatureScaler": lambda: bm.calibration.fit_temperature([4.0] * 4, [1, 1, 1, 0]),
}


def surface():
    """Each dotted name, with its arguments as [name, kind, default]; None if it is no callable."""
    found = {}
    for name, value in _walk("bm", bm):
        found[name] = _arguments(value)
    for name, make in RESULTS.items():
        result = make()
        for key in dir(result):
            if not key.startswith("_"):
                found[f"{name}.{key}"] = _arguments(getattr(type(result), key, None))
    return found


def _walk(prefix, module):
    for name in module.__all__:
        value, dotted = getattr(module, name), f"{prefix}.{name}"
        yield dotted, value
        if isinstance(value, types.ModuleType):
            yield from _walk(dotted, value)
        elif isinstance(value, type):
            ours = [base for base in value.__mro__ if base.__module__.startswith("bayesmodels")]
            for key in sorted({key for base in ours for key in vars(base) if key[0] != "_"}):
                yield f"{dotted}.{key}", getattr(value, key)


def _arguments(value):
    if not (inspect.isroutine(value) or isinstance(value, type)):
        return None
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(value).parameters.values()
    ]
