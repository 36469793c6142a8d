"""The numbers that a saved object gives. The release that wrote it and this one both run this."""

import numpy as np
import pandas as pd

import bayesmodels as bm


def data():
    """`y` and the other data of each case, by the case's name."""
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(24, 2)).round(2), columns=["dose", "age"])
    y = (1 + 2 * x["dose"] + rng.normal(size=24)).round(2)
    days = pd.date_range("2021-03-15", periods=24, tz="Europe/Paris")
    walk = pd.Series(np.cumsum(y.to_numpy()), days).mask(days.day == 20)
    quarters = walk.set_axis(pd.period_range("2001Q1", periods=24, freq="Q"))
    counts = bm.datasets.earthquakes().head(7)
    table = x.assign(response=y)
    grades = pd.Categorical(
        np.array(["low", "mid", "high"])[np.arange(24) % 3], ["low", "mid", "high"]
    )
    two_groups = {"groups": np.repeat(["a", "b"], 12)}
    return {
        "coin": ("HHTHHHTH", {}),
        "coin_counts": (None, {"heads": 6, "tails": 2}),
        "line": (y, {"x": x}),
        "line_known_noise": (y, {"x": x}),
        "line_robust": (y, {"x": x["dose"]}),
        "line_sparse": (y, {"x": x}),
        "logistic": (y > 1 + x["age"], {"x": x["dose"]}),
        "logistic_three": (grades, {"x": x}),
        "temperature": ((y > 1 + x["age"]).astype(int), {"logits": 4 * x["dose"]}),
        "level": (walk, {}),
        "level_periods": (quarters, {}),
        "level_groups": (walk.to_numpy(), two_groups),
        "ar1": (y, {}),
        "tracking": (x.cumsum(), {"times": np.cumsum(1 + np.arange(24) % 3)}),
        "state_space": (counts, {}),
        "hmm_poisson": (counts, {}),
        "hmm_categorical": (list("aabbbacaabbcc"), {}),
        "hmm_mvnormal": (x, {}),
        "mixture_normal": (y + 8 * (y > 1), {}),
        "mixture_exponential": (y**2 + 0.1, {}),
        "ppca": (table[["dose", "response"]], {}),
    }  # fmt: skip


def of_spec(spec, y, rest):
    """Its priors, and its likelihood at one draw from them."""
    priors = spec.priors(y, **rest)
    like = {"n": 8} if y is None else {"like": y, **rest}
    drawn = spec.simulate(**like, random_seed=1)
    known = spec.given(**{name: drawn[name].values for name in priors})
    return {"priors": repr(priors), "log_likelihood": float(known.log_likelihood(y, **rest))}


def of_estimate(fit, y, rest):
    numbers = {name: np.asarray(value).tolist() for name, value in fit.parameters.items()}
    return numbers | {
        "log_likelihood": float(fit.log_likelihood(y, **rest)),
        "method": fit.convergence.method,
    }


def of_posterior(exact, y, rest):
    drawn = exact.sample(5, random_seed=1)["posterior"]
    numbers = {
        "summary": exact.summary().to_dict("index"),
        "method": exact.method,
        "draws": {name: drawn[name].values.tolist() for name in exact},
    }
    new = {"x": rest["x"].head(2)} if "x" in rest else {}
    if hasattr(exact, "predictive"):
        numbers["predictive"] = np.asarray(exact.predictive(**new).mean()).tolist()
    if hasattr(exact, "update"):
        numbers["updated"] = exact.update(y, **rest).summary()["mean"].to_dict()
    if callable(exact):
        numbers["called"] = exact(rest["logits"].head(3)).tolist()
    return numbers


def of_fit(spec, idata):
    """Every saved group, and what each verb draws from them."""
    numbers = {group: _contents(idata[group]) for group in idata.children}
    numbers["sample_predictive"] = _contents(
        spec.sample_predictive(idata, random_seed=1)["predictions"]
    )
    if hasattr(spec, "sample_forecast"):
        ahead = spec.sample_forecast(idata, 2, random_seed=1)["predictions"]
        numbers["sample_forecast"] = _contents(ahead)
        numbers["coming"] = [str(label) for label in ahead.indexes["time"]]
        numbers["sample_states"] = _contents(spec.sample_states(idata, random_seed=1)["posterior"])
    return numbers


def logits():
    """A classifier's output, and its labels."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(3 * rng.normal(size=(60, 3)), columns=["cat", "dog", "owl"])
    return table, (table + 4 * rng.gumbel(size=table.shape)).idxmax(axis=1)


def of_scaler(scaler):
    return {"probabilities": scaler(logits()[0].head(3)).tolist(), "classes": list(scaler.classes)}


def _contents(group):
    """A checksum of each variable, which depends on where each value stands."""
    sums = {}
    for name, variable in group.data_vars.items():
        values = variable.values.ravel()
        if values.dtype.kind in "OUT":
            sums[name] = "".join(values)
        else:
            sums[name] = float(np.nansum(values * np.linspace(1, 2, len(values))))
    return sums
