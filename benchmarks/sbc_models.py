"""SBC of every model: the catalogue's entries, and larger specs that have no exact posterior.

./run python -m benchmarks.sbc_models [--simulations N] [NAME ...]
"""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

import bayesmodels as bm
from bayesmodels._cli import catalogue


def cases() -> Iterator[tuple[str, Any, Any, dict[str, Any]]]:
    """A name, a spec, example data for `like=`, and the other data."""
    for entry in catalogue.entries().values():
        yield entry.name, entry.spec(), *entry.load()
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 3))
    regimes = np.repeat([0, 1, 0, 1], 15)
    yield "two_regimes", bm.HMM(2), 3 * regimes + x[:, 0], {}
    counts = bm.HMM(2, bm.emissions.Poisson(), initial="stationary")
    yield "two_rates", counts, rng.poisson(2 + 6 * regimes), {}
    yield "two_clusters", bm.Mixture(2), 3 * regimes + x[:, 0], {}
    e, level = bm.emissions, 3 * regimes + x[:, 0]
    track = pd.DataFrame({"step": np.exp(level / 2), "angle": x[:, 1]})
    moving = {"step": e.Gamma(zero_probability=None), "angle": e.VonMises()}
    yield "tracks", bm.HMM(2, moving, bm.transitions.Logistic()), track, {"x": x[:, 2]}
    table = pd.DataFrame(
        {"t": level, "amount": np.exp(level), "count": rng.poisson(2 + 6 * regimes)}
    )
    kinds = {"t": e.StudentT(), "amount": e.LogNormal(), "count": e.NegativeBinomial()}
    yield "four_kinds", bm.HMM(2, kinds | {"won": e.Binomial(5)}), table.assign(won=3 * regimes), {}
    yield "two_lines", bm.HMM(2, e.Regression()), level, {"x": x[:, 1]}
    yield "switching_mean", bm.HMM(2, e.Autoregressive(2, "mean", shared=("ar", "sd"))), level, {}
    yield "switching_intercept", bm.HMM(2, e.Autoregressive(1)), level, {}
    priors = {"mu": pm.Normal.dist(0, 3), "s": pm.LogNormal.dist(0, 0.5)}
    yield "custom", bm.HMM(2, e.Custom(lambda mu, s: pm.Logistic.dist(mu, s), priors)), level, {}
    learned = bm.LinearRegression(prior_sd=pm.LogNormal.dist(0, 0.5))
    yield "learned_prior_sd", learned, rng.normal(size=60), {"x": x}
    yield "student_noise", bm.LinearRegression(noise_df=4), x[:, 0], {"x": x[:, 1:]}
    unknown_df = bm.LinearRegression(noise_df=pm.Gamma.dist(4, 0.5))
    yield "learned_df", unknown_df, x[:, 0], {"x": x[:, 1:]}
    wide = np.random.default_rng(1).normal(size=(60, 6))
    yield "horseshoe", bm.LinearRegression(horseshoe=2), x[:, 0], {"x": wide}
    rows = pd.DataFrame(
        {"y": x[:, 0], "x": x[:, 1], "g": np.arange(60) % 6, "h": np.arange(60) // 12}
    )
    rows = rows.assign(flip=rows["y"] > 0, count=np.ceil(np.exp(rows["y"])))
    yield "varying_slopes", bm.Regression("y ~ x + (x | g) + (1 | h)"), rows, {}
    yield "grouped_flips", bm.Regression("flip ~ x + (1 | g)", "bernoulli"), rows, {}
    modest = {"prior_sd": 1, "g_sd": pm.HalfNormal.dist(1)}
    yield "grouped_counts", bm.Regression("count ~ x + (1 | g)", "poisson", **modest), rows, {}
    yield "spread_counts", bm.Regression("count ~ x", "negative_binomial", prior_sd=1), rows, {}
    yield "shares", bm.HierarchicalBinomial(), np.arange(8.0), {"trials": 10 + 5 * np.arange(8)}
    yield "three_classes", bm.LogisticRegression(), rng.integers(3, size=60), {"x": x[:, :2]}
    c, walk = bm.components, np.cumsum(x[:, 0])
    damped = bm.Structural(c.Trend(damping=None), c.Season(4), c.Regression(None))
    yield "damped_trend", damped, walk + x[:, 1], {"x": x[:, 2]}
    yield "arma_with_x", bm.ARIMA((3, 0, 2)), x[:, 0], {"x": x[:, 1]}
    yield "two_axes", bm.PPCA(2), x[:, :2] @ rng.normal(size=(2, 4)) + rng.normal(size=(60, 4)), {}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sbc_models")
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--simulations", type=int, default=200)
    options = parser.parse_args()
    print(
        "| case | model | simulations | quantities | least p | fails at | few effective draws "
        "| diverged | verdict |\n|---|---|--:|--:|--:|--:|--:|--:|---|"
    )
    for name, spec, y, data in cases():
        if options.names and name not in options.names:
            continue
        report = bm.sbc(spec, like=y, **data, simulations=options.simulations, random_seed=0)
        cells = [
            name,
            f"`{type(spec).__name__}`",
            len(report.ranks),
            len(report.table),
            f"{report.table['p_value'].min():.2g}",
            f"{report.threshold:.1g}",
            (report.diagnostics["ess"] < 99).sum(),
            (report.diagnostics["divergences"] > 0).sum(),
            "passed" if report.passed else report.verdict,
        ]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
