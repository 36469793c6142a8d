import numpy as np
import pytest
from matplotlib.figure import Figure

import bayesmodels as bm

X = np.array([0.0, 1, 2, 4, 5, 7])
Y = np.array([1.2, 1.9, 3.4, 4.6, 6.5, 7.7])
DRAWS = 10_000


def shares_inside(exact, drawn_from):
    """The share of independent draws in the plot's 50%, 90% and 99% regions."""
    ax = bm.plots.joint(exact, ax=Figure().subplots())
    draws = drawn_from.sample(DRAWS, random_seed=0)["posterior"]["weights"].values[0]
    # Each band is a ring, whose longest outline is its outer one.
    bands = ax.collections[0].get_paths()[::-1]
    outlines = [type(band)(max(band.to_polygons(), key=len)) for band in bands]
    return np.array([outline.contains_points(draws).mean() for outline in outlines])


@pytest.mark.parametrize(("noise_sd", "offset"), [(0.4, 0), (None, 0), (0.4, 2000)])
def test_regions_hold_their_mass(noise_sd, offset):
    spec = bm.LinearRegression(noise_sd=noise_sd)
    exact = spec.posterior(Y, x=X + offset)
    masses = np.array([0.5, 0.9, 0.99])
    margin = 4 * np.sqrt(masses * (1 - masses) / DRAWS)
    assert np.all(np.abs(shares_inside(exact, exact) - masses) < margin)
    wider = spec.given(noise_sd=2).posterior(Y, x=X + offset)
    assert np.all(masses - shares_inside(exact, wider) > margin)


def test_axes_are_labelled_and_reach_the_mark():
    ax = bm.plots.joint(
        bm.LinearRegression(noise_sd=1).posterior(Y, x=X), mark=(30, -5), ax=Figure().subplots()
    )
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("weights[intercept]", "weights[x]")
    assert ax.get_xlim()[1] > 30
    assert ax.get_ylim()[0] < -5


def test_what_cannot_be_drawn_is_refused():
    spec = bm.LinearRegression(noise_sd=1)
    with pytest.raises(TypeError, match="LinearRegression's posterior"):
        bm.plots.joint(bm.Coin().posterior("HT"))
    with pytest.raises(ValueError, match="two weights"):
        bm.plots.joint(spec.posterior(Y, x=np.c_[X, X**2]))
    with pytest.raises(ValueError, match="unknown weights"):
        bm.plots.joint(bm.LinearRegression(weights=[1, 1]).posterior(Y, x=X))
    with pytest.raises(ValueError, match="mark must"):
        bm.plots.joint(spec.posterior(Y, x=X), mark=[1, 2, 3])
