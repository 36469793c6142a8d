"""What the release offered still works, and what it saved opens and gives the same numbers."""

import json
import pickle
import zipfile
from pathlib import Path

import arviz as az
import pytest

import bayesmodels as bm
from tests.released import numbers
from tests.released.surface import surface

FOLDER = Path(__file__).parent / "released" / "format_1"
GIVEN = json.loads((FOLDER / "numbers.json").read_text())
DATA = numbers.data()


def saved(name, file="saved.zip"):
    with zipfile.ZipFile(FOLDER / file) as archive:
        return archive.read(name)


def assert_same(got, want):
    if isinstance(want, dict):
        assert set(got) == set(want)
        got, want = [got[key] for key in want], list(want.values())
    if isinstance(want, list):
        for ours, theirs in zip(got, want, strict=True):
            assert_same(ours, theirs)
    else:
        assert got == (want if isinstance(want, str) else pytest.approx(want, 1e-7, nan_ok=True))


@pytest.mark.parametrize("file", [name for name in GIVEN if name.endswith(".pickle")])
def test_a_released_pickle_gives_its_numbers(file):
    case, kind, _ = file.split(".")
    measure = getattr(numbers, f"of_{kind}")
    assert_same(measure(pickle.loads(saved(file)), *DATA.get(case, ())), GIVEN[file])


@pytest.mark.parametrize("file", [name for name in GIVEN if name.endswith(".nc")])
def test_a_released_fit_gives_its_numbers(file, tmp_path):
    spec = pickle.loads(saved(file.replace(".nc", ".spec.pickle")))
    (tmp_path / file).write_bytes(saved(file))
    with az.from_netcdf(tmp_path / file) as idata:
        found = numbers.of_fit(spec, idata)
    if "sample_forecast" in found:  # which has the law of y too
        found["sample_forecast"] = {name: found["sample_forecast"][name] for name in ("y", "state")}
    assert_same(found, GIVEN[file])


@pytest.mark.parametrize("case", ["line", "logistic_three", "ppca", "ar1"])
def test_a_released_spec_may_have_one_of_our_distributions_as_its_prior(case):
    spec, given = (saved(f"{case}.{kind}", "priors.zip") for kind in ("pickle", "json"))
    assert_same(numbers.of_spec(pickle.loads(spec), *DATA[case]), json.loads(given))


def test_other_numbers_would_be_noticed():
    with pytest.raises(AssertionError):
        assert_same(GIVEN["level_groups.nc"]["posterior"], GIVEN["level_periods.nc"]["posterior"])


def breaks(old, new):
    """Why a call that suits the `old` arguments may not suit the `new` ones, or None."""
    by_position = [[a[0] for a in args if a[1].startswith("POSITIONAL")] for args in (old, new)]
    if by_position[1][: len(by_position[0])] != by_position[0]:
        return "the positions differ"
    was, now = ({name: rest for name, *rest in arguments} for arguments in (old, new))
    for name, (kind, default) in was.items():
        if name not in now or (default is not None and now[name][1] != default):
            return f"{name} is gone, or has another default"
        if kind.startswith("VAR") != now[name][0].startswith("VAR"):
            return f"{name} is of another kind"
    needed = [k for k, (kind, default) in now.items() if default is None and "VAR" not in kind]
    return next((f"{name} is newly needed" for name in needed if name not in was), None)


def test_every_released_name_takes_its_released_arguments():
    released, now = json.loads((FOLDER / "surface.json").read_text()), surface()
    assert not set(released) - set(now)
    broken = {name: breaks(old, now[name]) for name, old in released.items() if old is not None}
    assert not {name: why for name, why in broken.items() if why}


@pytest.mark.parametrize(
    "new",
    [
        [["steps", "POSITIONAL_OR_KEYWORD", "1"], ["y", "POSITIONAL_OR_KEYWORD", None]],
        [["y", "POSITIONAL_OR_KEYWORD", None], ["steps", "KEYWORD_ONLY", "1"]],
        [["y", "POSITIONAL_OR_KEYWORD", None], ["steps", "POSITIONAL_OR_KEYWORD", "2"]],
    ],
)
def test_a_changed_signature_would_be_noticed(new):
    old = [["y", "POSITIONAL_OR_KEYWORD", None], ["steps", "POSITIONAL_OR_KEYWORD", "1"]]
    assert breaks(old, new)
    assert breaks(old, [*old, ["x", "KEYWORD_ONLY", None]])
    assert not breaks(old, [*old, ["x", "KEYWORD_ONLY", "None"]])


@pytest.mark.parametrize("name", ["states", "residuals", "aic", "reference"])
def test_an_unknown_may_keep_a_name_that_specs_took_later(name):
    spec = bm.LinearGaussianSSM(lambda **own: [[own[name]]], 1, 1, 1, parameters={name: 0.5})
    changed, plain = spec.given(**{name: 0.25}), bm.LinearGaussianSSM(0.25, 1, 1, 1)
    assert getattr(changed, name) == 0.25
    assert changed.log_likelihood([1, 2, 0]) == plain.log_likelihood([1, 2, 0])
