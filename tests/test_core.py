"""The hooks, parts and targets that the models are built from."""

import functools
import graphlib
import inspect
import pickle
import re
from pathlib import Path

import grimp
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import special, stats

import bayesmodels as bm
from bayesmodels import _stored
from bayesmodels._core import provenance
from bayesmodels._core.description import Description, declare, parameter, setting
from bayesmodels._core.quadrature import conjugate
from bayesmodels._core.rows import Table, TableLikelihood
from bayesmodels._core.spec import Spec, bind
from bayesmodels.exact.domains import POSITIVE
from bayesmodels.exact.observations import Bernoulli

ROOT = Path(__file__).parents[1]
(EXAMPLE,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/layers.md").read_text("utf-8"), re.S)
COUNTS = pd.Series([3, 0, np.nan, 5], list("abcd"))
EXPOSURE = [1, 0.5, 9, 2]
SPECS = [getattr(bm, name) for name in bm.__all__ if name[0].isupper()]
SPECS.append(bm.calibration.BayesianTemperature)


@pytest.fixture(scope="module")
def counts():
    names = {"__name__": "example"}
    exec(EXAMPLE, names)
    return names["GammaPoisson"](2, 1)


def test_the_example_is_short():
    assert len(EXAMPLE.splitlines()) < 60


def test_the_examples_closed_form_agrees_with_quadrature(counts):
    exact = counts.posterior(COUNTS, exposure=EXPOSURE)
    grid = counts.given(rate=pm.Gamma.dist(2, 1)).posterior(COUNTS, exposure=EXPOSURE)
    assert (exact.method, grid.method) == ("closed form", "quadrature")
    pd.testing.assert_frame_equal(exact.summary(), grid.summary(), rtol=1e-6)
    evidence = special.gammaln(10) - 10 * np.log(4.5) + 5 * np.log(2) - np.log(6 * 120)
    assert [exact.log_evidence, grid.log_evidence] == pytest.approx([evidence] * 2, rel=1e-8)
    sparse = type(counts)(1e-4, 1).posterior([0, 0])  # whose median underflows
    assert sparse.log_evidence == pytest.approx(-1e-4 * np.log(3))
    assert pickle.loads(pickle.dumps(exact)).summary().equals(exact.summary())


def test_the_example_has_every_verb(counts):
    assert counts.mle(COUNTS, exposure=EXPOSURE).rate == pytest.approx(8 / 3.5)
    assert counts.map(COUNTS, exposure=EXPOSURE).rate == pytest.approx(9 / 4.5)
    assert counts.given(rate=2).log_likelihood(COUNTS, exposure=EXPOSURE) == pytest.approx(
        stats.poisson.logpmf([3, 0, 5], [2, 1, 4]).sum()
    )
    idata = counts.sample(COUNTS, exposure=EXPOSURE, random_seed=1, quiet=True)
    assert bm.verify(idata, counts.posterior(COUNTS, exposure=EXPOSURE)).passed
    assert not bm.verify(idata, counts.posterior(COUNTS)).passed
    drawn = counts.sample_predictive(idata, random_seed=1)["predictions"]["y"]
    assert drawn["obs"].values.tolist() == list("abcd")
    np.testing.assert_allclose(drawn.mean(("chain", "draw")), np.multiply(EXPOSURE, 10 / 4.5), 0.1)
    with pytest.raises(ValueError, match="exposure"):
        counts.posterior(COUNTS, exposure=[1, 2])


def test_the_example_refuses_what_is_not_a_count(counts):
    for y in ([1, 1.9], [1, -2]):
        with pytest.raises(ValueError, match=r"values that a Poisson can take; got .* position 1"):
            counts.mle(y)


def test_a_table_refuses_what_does_not_fit_it(counts):
    with pytest.raises(ValueError, match="exposure must be one column"):
        counts.posterior([1, 2], exposure=[[1, 2], [3, 4]])
    with pytest.raises(TypeError, match="simulate needs n"):
        counts.simulate(exposure=2)
    with pytest.raises(ValueError, match="values that a Bernoulli can take; got 2"):
        TableLikelihood(Table.read([1, 2]), Bernoulli, lambda p: [p])


def test_a_table_is_restored_without_the_data_of_an_enclosing_model(counts):
    stored = Table.read([3, 0], exposure=[1, 2]).store().assign(theirs=("other", [1, 2, 3]))
    assert list(Table.restore(stored, counts).columns) == ["exposure"]


def test_a_wrong_closed_form_is_refused(counts):
    target = bind(counts, [3, 0, 5])
    assert conjugate(target, stats.gamma(10, scale=1 / 4))["rate"].mean() == pytest.approx(2.5)
    with pytest.raises(ValueError, match="not proportional"):
        conjugate(target, stats.gamma(10, 1 / 4))


def test_the_example_serves_sbc_and_the_bootstrap(counts):
    def check(**known):
        def fit(y, exposure, random_seed):
            return counts.posterior(y, **{"exposure": exposure, **known})

        return bm.sbc(counts, exposure=EXPOSURE, fit=fit, simulations=100, random_seed=1).passed

    assert check()
    assert not check(exposure=1)
    result = bm.bootstrap.parametric(counts, [30, 50], exposure=[2, 2], draws=40, random_seed=1)
    assert result["rate"].standard_error == pytest.approx(80**0.5 / 4, rel=0.35)


@pytest.mark.parametrize("model", SPECS)
def test_a_model_replaces_no_private_method_but_its_hooks(model):
    hooks = {"_read", "_slots", "_likelihood", "_posterior", "_maximize", "_check_together"}
    shared = {name for name, _ in inspect.getmembers(Spec, inspect.isfunction) if name[1] != "_"}
    replaced = {k for k in shared if k[0] == "_" and getattr(model, k) is not getattr(Spec, k)}
    assert {"_read", "_slots", "_likelihood"} <= replaced <= hooks


@pytest.mark.parametrize("model", SPECS)
def test_help_shows_a_models_own_data(model):
    own = list(inspect.signature(model._read).parameters)[2:]
    for verb in (model.sample, model.posterior, model.mle, model.log_likelihood):
        shown = set(inspect.signature(verb).parameters)
        names = "x times groups heads tails logits classes counts exposure trials sd"
        assert shown & set(names.split()) == set(own)
    assert all(re.search(rf"^(\w+, )?{name}\b.* : ", model.sample.__doc__, re.M) for name in own)


class Level(Description):
    _ARGUMENTS = declare(sd=parameter(within=POSITIVE))

    def __init__(self, sd=None):
        super().__init__(sd=sd)


class Cycle(Description):
    _ARGUMENTS = declare(period=parameter(within=POSITIVE))

    def __init__(self, period=None):
        super().__init__(period=period)


class Yearly(Cycle):
    _prefix = "yearly_"


class Whole(Description):
    _ARGUMENTS = declare(parts=setting(lambda parts, _: parts, recorded=True), mean=parameter())

    def __init__(self, parts, mean=None):
        super().__init__(parts=parts, mean=mean)


@pytest.mark.parametrize(
    ("parts", "names"),
    [
        (Level(), ["sd"]),
        ((Cycle(), Level()), ["period", "sd"]),
        ((Cycle(), 12, Yearly()), ["period", "yearly_period"]),
        ({"fast": Level(), "size": 3, "slow": Level()}, ["fast_sd", "slow_sd"]),
        ({"inner": Whole({"slow": Level()}, 0)}, ["inner_slow_sd", "inner_mean"]),
    ],
)
def test_a_parts_parameters_are_its_owners(parts, names):
    whole = Whole(parts)
    before = dict(whole.parameters)
    assert list(before) == [*names, "mean"]
    changed = whole.given(**{names[0]: 2}, mean=3)
    assert dict(changed.parameters) == before | {names[0]: 2, "mean": 3}
    assert getattr(pickle.loads(pickle.dumps(changed)), names[0]) == 2
    assert dict(whole.parameters) == before
    with pytest.raises(ValueError, match="must be zero or positive"):
        whole.given(**{names[0]: -1})


def test_parts_keep_their_neighbours_and_are_recorded():
    whole = Whole((Cycle(), 12)).given(period=3)
    assert repr(whole) == "Whole(parts=(Cycle(period=3), 12))"
    idata = xr.DataTree()
    idata.attrs = provenance.attributes(Whole({"a": Level()}), {})
    with pytest.raises(ValueError, match="parts was a_Level, and is a_Cycle"):
        provenance.require_maker(idata, Whole({"a": Cycle()}))


def test_a_subclass_keeps_its_own_methods():
    def halved(verb):
        return functools.wraps(verb)(lambda *args, **data: verb(*args, **data) / 2)

    class Mine(bm.LinearRegression):
        log_likelihood = halved(bm.LinearRegression.log_likelihood)

        def _read(self, y, x=None):
            return super()._read(y, x)

        def fit(self, y, x, **options):
            return self.mle(y, x=x, **options)

    ours, theirs = (
        kind(1, weights=[0]).log_likelihood([1]) for kind in (Mine, bm.LinearRegression)
    )
    assert ours == theirs / 2
    assert Mine(1).fit([1, 3], [0, 1]).weights == pytest.approx([1, 2])
    assert pickle.loads(pickle.dumps(bm.Coin.mle)) is bm.Coin.mle


def test_a_function_of_no_module_pickles():
    spec = bm.LinearRegression(basis=eval("lambda x: x**2", {}))
    assert pickle.loads(pickle.dumps(spec)).basis(3) == 9


def test_two_parameters_of_one_name_are_refused():
    with pytest.raises(ValueError, match="'sd', but the model already has a parameter"):
        Whole((Level(), Level()))


def test_every_stored_name_is_found():
    for name in _stored._HOME_OF:
        assert _stored.name_of(_stored.find(name)) == name
    assert {model.__name__ for model in SPECS} | set(bm.emissions.__all__) <= set(_stored._HOME_OF)
    with pytest.raises(pickle.UnpicklingError, match="Upgrade"):
        _stored.find("ModelOfALaterRelease")


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph("bayesmodels", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(graphlib.TopologicalSorter(imports).static_order())  # which raises on a circle
    assert order.index("bayesmodels._core.target") < order.index("bayesmodels._core.spec")


def test_no_folder_is_a_heap():
    folders = {file.parent for file in (ROOT / "bayesmodels").rglob("*.py")}
    assert max(len(list(folder.glob("*.py"))) for folder in folders) <= 20
