"""Whatever prints or draws an interval says how much probability it holds."""

import numpy as np
import pytest
from matplotlib.text import Text

import bayesmodels as bm

NILE = bm.datasets.nile()
PLANE = bm.PPCA(2, loadings=[[2, 0], [1, 1], [0, 1]], mu=0, noise_sd=0.5)
CLUSTERS = bm.Mixture(2, bm.emissions.Normal(mu=[[0, 0], [4, 4]], sd=1), weights=[0.5, 0.5])


def words_in(axes):
    return " ".join(x.get_text() for x in np.ravel(axes)[0].figure.findobj(Text))


def line():
    return bm.LinearRegression(1, prior_sd=10).posterior([1, 3, 5], x=[0, 1, 2])


@pytest.mark.parametrize(
    "make", [line, lambda: bm.bootstrap.nonparametric(np.mean, NILE, draws=99, random_seed=0)]
)
def test_a_printed_summary_states_the_probability_of_its_columns(make):
    result = make()
    assert result.summary().columns[-1].endswith("89_ub")
    assert "central 89% interval" in repr(result)
    assert "central 89% interval" in result._repr_html_()


def scores():
    return bm.plots.scores(PLANE.smooth(PLANE.simulate(9, random_seed=0)["y"]), prob=0.7)


def clusters():
    return bm.plots.mixture(CLUSTERS, np.random.default_rng(0).normal(2, 2, (20, 2)))


def pairs():
    return bm.verify(line().sample(500, random_seed=0), line()).plot(pairs=1)


def ranks():
    def solve(y, random_seed):
        return bm.Coin().posterior(y)

    return bm.sbc(bm.Coin(), n=5, fit=solve, simulations=20, random_seed=0).plot()


@pytest.mark.parametrize(
    ("draw", "words"),
    [(scores, "70% ellipses"), (clusters, "90% of its"), (pairs, "50% and 90%"), (ranks, "99.75%")],
)
def test_a_region_in_a_plot_states_its_probability(draw, words):
    assert words in words_in(draw())
