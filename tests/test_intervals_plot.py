import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure

import bayesmodels as bm

STEPS = np.arange(101.0)
TABLE = pd.DataFrame({"a": STEPS, "b": -2 * STEPS})
WEIGHTS = xr.DataArray(
    TABLE.to_numpy()[None], {"term": ["a", "b"]}, ("chain", "draw", "term"), name="weights"
)


def ends(lines):
    return np.array(lines.get_segments())[..., 0]


@pytest.mark.parametrize(
    "draws", [TABLE, WEIGHTS, WEIGHTS.T, WEIGHTS.stack(sample=["chain", "draw"])]
)
def test_intervals_hold_the_given_probability(draws):
    given = Figure().subplots()
    assert bm.plots.intervals(draws, prob=0.8, ax=given) is given
    np.testing.assert_allclose(ends(given.collections[0]), [[10, 90], [-180, -20]])
    np.testing.assert_allclose(given.lines[0].get_xdata(), [50, -100])
    assert [label.get_text() for label in given.get_yticklabels()] == ["a", "b"]


def test_fits_are_matched_by_label():
    other = pd.DataFrame({"c": STEPS, "a": STEPS})
    ax = bm.plots.intervals({"one": WEIGHTS, "other": other}, ax=Figure().subplots())
    assert [line.get_ydata().round().tolist() for line in ax.lines] == [[0, 1], [2, 0]]
    assert ax.get_legend_handles_labels()[1] == ["one", "other"]
    assert ax.get_xlabel() == "weights: median and 90% interval"


@pytest.mark.parametrize(
    ("draws", "error", "message"),
    [
        (WEIGHTS.to_dataset(), TypeError, "must be one variable"),
        (WEIGHTS.sel(term="a"), ValueError, "one dimension besides"),
        (TABLE[:0], ValueError, "at least one draw"),
        ({}, ValueError, "at least one quantity"),
        (TABLE.mask(TABLE == 3), ValueError, "draws"),
    ],
)
def test_bad_draws_are_named(draws, error, message):
    with pytest.raises(error, match=message):
        bm.plots.intervals(draws)
