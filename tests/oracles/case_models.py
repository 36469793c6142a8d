"""The reference cases as plain PyMC models, as a user would write them."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

ordered = pm.distributions.transforms.ordered


def eight_schools(data, centred=False):
    with pm.Model(coords={"school": list("ABCDEFGH")}) as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        if centred:
            theta = pm.Normal("theta", mu, tau, dims="school")
        else:
            theta = pm.Deterministic(
                "theta", mu + tau * pm.Normal("z", dims="school"), dims="school"
            )
        pm.Normal("y", theta, np.asarray(data["sigma"]), observed=np.asarray(data["y"], float))
    return model


def bioassay(data):
    with pm.Model() as model:
        alpha, beta = pm.Flat("alpha"), pm.Flat("beta")
        pm.Deterministic("ld50", -alpha / beta)
        logits = alpha + beta * data["log_dose"].values
        pm.Binomial(
            "deaths", data["animals"].values, logit_p=logits, observed=data["deaths"].values
        )
    return model


def rat_tumours(data):
    with pm.Model() as model:
        alpha, beta = pm.HalfFlat("alpha"), pm.HalfFlat("beta")
        pm.Potential("hyperprior", -2.5 * pt.log(alpha + beta))
        pm.Deterministic("log_alpha_over_beta", pt.log(alpha / beta))
        pm.Deterministic("log_alpha_plus_beta", pt.log(alpha + beta))
        pm.Deterministic("alpha_over_alpha_plus_beta", alpha / (alpha + beta))
        rats, tumours = data["rats"].values, data["tumours"].values
        pm.BetaBinomial("tumours", n=rats, alpha=alpha, beta=beta, observed=tumours)
    return model


def arma11(data):
    y = data["y"].values
    with pm.Model() as model:
        mu, phi, theta = pm.Normal("mu", 0, 10), pm.Normal("phi", 0, 2), pm.Normal("theta", 0, 2)
        sigma = pm.HalfCauchy("sigma", 2.5)
        errors = pytensor.scan(
            lambda surprise, error, theta: surprise - theta * error,
            sequences=y - mu - phi * pt.concatenate([mu[None], y[:-1]]),
            outputs_info=pt.zeros(()),
            non_sequences=theta,
            return_updates=False,
        )
        pm.Potential("y", pm.logp(pm.Normal.dist(0, sigma), errors))
    return model


def garch11(data):
    """The Potential makes the prior flat on the triangle."""
    y = data["y"].values
    with pm.Model() as model:
        mu, alpha0, alpha1 = pm.Flat("mu"), pm.HalfFlat("alpha0"), pm.Uniform("alpha1", 0, 1)
        beta1 = pm.Uniform("beta1", 0, 1 - alpha1)
        pm.Potential("flat", pt.log(1 - alpha1))
        later = pytensor.scan(
            lambda shock, variance, beta1: shock + beta1 * variance,
            sequences=alpha0 + alpha1 * (y[:-1] - mu) ** 2,
            outputs_info=pt.constant(0.25, dtype="float64"),
            non_sequences=beta1,
            return_updates=False,
        )
        pm.Normal("y", mu, pt.sqrt(pt.concatenate([[0.25], later])), observed=y)
    return model


def nes2000(data):
    ages = [data["age_discrete"] == band for band in (2, 3, 4)]
    first, last = data[["real_ideo", "race_adj"]], data[["educ1", "gender", "income"]]
    x = np.column_stack([np.ones(len(data)), first, *ages, last])
    with pm.Model() as model:
        beta, sigma = pm.Flat("beta", shape=9), pm.HalfFlat("sigma")
        pm.Normal("y", x @ beta, sigma, observed=data["partyid7"].values.astype(float))
    return model


def hmm_example(data):
    y = data["y"].values
    with pm.Model() as model:
        rows = pt.stack([pm.Dirichlet("theta1", np.ones(2)), pm.Dirichlet("theta2", np.ones(2))])
        mu = pm.TruncatedNormal("mu", [3, 10], 1, lower=0, transform=ordered)
        emitted = pm.logp(pm.Normal.dist(mu, 1), y[:, None])
        forward = pytensor.scan(
            lambda now, before, logs: now + pt.logsumexp(before[:, None] + logs, axis=0),
            sequences=emitted[1:],
            outputs_info=emitted[0] + np.log(0.5),
            non_sequences=pt.log(rows),
            return_updates=False,
        )
        pm.Potential("y", pt.logsumexp(forward[-1]))
    return model


def low_dim_gauss_mix(data):
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 2, shape=2, transform=ordered, initval=[-1, 1])
        sigma, theta = pm.HalfNormal("sigma", 2, shape=2), pm.Beta("theta", 5, 5)
        pm.NormalMixture("y", [theta, 1 - theta], mu, sigma, observed=data["y"].values)
    return model


def lotka_volterra(data, steps_a_year=8):
    """By the fourth-order Runge-Kutta method, on the log scale."""
    with pm.Model() as model:
        means, sds = [1, 0.05, 1, 0.05], [0.5, 0.05, 0.5, 0.05]
        theta = pm.TruncatedNormal("theta", means, sds, lower=0)
        start = pm.LogNormal("z_init", np.log(10), 1, shape=2)
        sigma = pm.LogNormal("sigma", -1, 1, shape=2)

        def step(u, v, a, b, c, d, h=1 / steps_a_year):
            slopes = [(a - b * pt.exp(v), d * pt.exp(u) - c)]
            for share in (0.5, 0.5, 1):
                du, dv = slopes[-1]
                slopes.append(
                    (a - b * pt.exp(v + share * h * dv), d * pt.exp(u + share * h * du) - c)
                )
            du, dv = (k1 + 2 * k2 + 2 * k3 + k4 for k1, k2, k3, k4 in zip(*slopes, strict=True))
            return u + h / 6 * du, v + h / 6 * dv

        paths = pytensor.scan(
            step,
            outputs_info=[pt.log(start[0]), pt.log(start[1])],
            non_sequences=[theta[i] for i in range(4)],
            n_steps=(len(data) - 1) * steps_a_year,
            return_updates=False,
        )
        yearly = pt.stack(paths, axis=1)[steps_a_year - 1 :: steps_a_year]
        logs = pt.concatenate([pt.log(start)[None], yearly])
        pm.LogNormal("pelts", logs, sigma, observed=data[["hare", "lynx"]].values)
    return model
