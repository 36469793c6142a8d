"""Hidden regimes with any emission, covariates and memory, by listing every path of states."""

from itertools import product
from types import SimpleNamespace

import numpy as np
from scipy import special, stats


def law(family, p, y, x, t, path):
    """The SciPy distribution of y[t] on one path; None where the likelihood takes it as given."""
    k = path[t]
    own = {name: value[k] for name, value in p.items() if np.ndim(value)}
    if family == "Gamma":
        return Hurdle(own)
    if family in ("intercept", "mean"):
        order = len(own["ar"])
        if t < order:
            return None
        means = [p["mu"][path[t - lag]] * (family == "mean") for lag in range(1, order + 1)]
        return stats.norm(own["mu"] + own["ar"] @ (y[t - order : t][::-1] - means), own["sd"])
    return {
        "Normal": lambda mu, sd: stats.norm(mu, sd),
        "Poisson": lambda rate: stats.poisson(rate),
        "Categorical": lambda probs: stats.rv_discrete(values=(range(len(probs)), probs))(),
        "VonMises": lambda mu, kappa: stats.vonmises(kappa, mu),
        "StudentT": lambda mu, sd, df: stats.t(df, mu, sd),
        "LogNormal": lambda mu, sd: stats.lognorm(sd, scale=np.exp(mu)),
        "NegativeBinomial": lambda mean, dispersion: stats.nbinom(
            dispersion, dispersion / (dispersion + mean)
        ),
        "Binomial": lambda **own: stats.binom(p.get("trials") or x["trials"][t], own["p"]),
        "Weibull": lambda shape, scale: stats.weibull_min(shape, scale=scale),
        "Regression": lambda weights, sd: stats.norm(weights[0] + weights[1] * x["a"][t], sd),
    }[family](**own)


class Hurdle:
    """Zero, or else gamma."""

    def __init__(self, own):
        self.zero = own["zero_probability"]
        self.gamma = stats.gamma((own["mean"] / own["sd"]) ** 2, scale=own["sd"] ** 2 / own["mean"])

    def logpdf(self, y):
        return np.log(self.zero) if y == 0 else np.log1p(-self.zero) + self.gamma.logpdf(y)

    def cdf(self, y):
        return self.zero + (1 - self.zero) * self.gamma.cdf(y)

    def moment(self, order):
        return (1 - self.zero) * self.gamma.moment(order)


def by_history(function, paths, t, memory):
    """function(path) for each path, called once for each history of states that ends at t."""
    _, first, kinds = np.unique(
        paths[:, max(t - memory, 0) : t + 1], axis=0, return_index=True, return_inverse=True
    )
    return np.array([function(paths[i]) for i in first])[kinds]


def log_terms(family, p, y, x, paths):
    """(path, time), with 0 at gaps."""

    def term(t, path):
        one = None if np.isnan(y[t]) else law(family, p, y, x, t, path)
        return 0.0 if one is None else (one.logpmf if _is_discrete(one) else one.logpdf)(y[t])

    memory = len(p["ar"][0]) if family == "mean" else 0
    columns = [by_history(lambda path, t=t: term(t, path), paths, t, memory) for t in range(len(y))]
    return np.transpose(columns)


def _is_discrete(one):
    return isinstance(getattr(one, "dist", None), stats.rv_discrete)


def logistic(weights, x):
    """The matrix that leads into each row of `x`, (row, column)."""
    K = int(np.sqrt(len(weights))) + 1
    logits, rows = np.zeros((len(x), K, K)), iter(weights)
    for i, j in product(range(K), repeat=2):
        if i != j:
            row = next(rows)
            logits[:, i, j] = row[0] + x @ row[1:]
    return special.softmax(logits, axis=2)


def every_path(columns, x, into, initial):
    """One sequence. `columns` holds (family, parameters, y), and `into[t]` leads into row t."""
    T, K = len(columns[0][2]), np.shape(into)[-1]
    into, paths = np.broadcast_to(into, (T, K, K)), np.array(list(product(range(K), repeat=T)))
    if isinstance(initial, str):
        initial = np.linalg.matrix_power(into[0], 2**14)[0]
    prior = np.log(np.asarray(initial)[paths[:, 0]])
    prior += np.log(into[np.arange(1, T), paths[:, :-1], paths[:, 1:]]).sum(axis=1)
    terms = np.stack([log_terms(*column, x, paths) for column in columns], axis=2)
    so_far = prior[:, None] + np.cumsum(terms.reshape(len(paths), -1), axis=1)
    chances = special.softmax(np.c_[prior, so_far], axis=0)  # given no entry, one entry, and so on
    in_state, P = np.eye(K)[paths], len(columns)
    return SimpleNamespace(
        paths=paths,
        chances=chances,
        log_likelihood=special.logsumexp(so_far[:, -1]),
        pointwise=np.diff(special.logsumexp(so_far, axis=0), prepend=0).reshape(T, P),
        filtered=np.einsum("nt,ntk->tk", chances[:, P::P], in_state),
        smoothed=np.einsum("n,ntk->tk", chances[:, -1], in_state),
        best=paths[np.argmax(so_far[:, -1])],
    )


def autoregression_ahead(form, p, y, paths):
    """Given each path, which runs past y, the mean and the variance of y at its last step."""
    order, T, out = len(p["ar"][0]), paths.shape[1], []
    for path in paths:
        level = np.asarray(p["mu"])[path] * (form == "mean")
        u = np.zeros((T, 1 + T))  # a constant, and the weight of each step's noise
        u[: len(y), 0] = y - level[: len(y)]
        for t in range(len(y), T):
            u[t] = p["ar"][path[t]] @ u[t - order : t][::-1]
            u[t, [0, 1 + t]] += p["mu"][path[t]] * (form != "mean"), p["sd"][path[t]]
        out.append((u[-1, 0] + level[-1], u[-1, 1:] @ u[-1, 1:]))
    return np.transpose(out)
