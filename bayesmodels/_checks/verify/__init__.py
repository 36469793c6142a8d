"""Judging draws against an answer. docs/methods/verify.md has the method and its error rates."""

from collections.abc import Iterable, Mapping
from typing import cast

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from bayesmodels._backend.types import PyMCModel, Stacks
from bayesmodels._checks.verdict import failure_reasons
from bayesmodels._checks.verify import joint, marginals
from bayesmodels._checks.verify.answers import AnswerKey, answer_key
from bayesmodels._checks.verify.report import Comparison, Verification
from bayesmodels._core.posterior import Posterior, scalar_names
from bayesmodels._input.trees import read_draws, read_group
from bayesmodels._runs import reading

_FALSE_ALARMS = 0.002  # below the promised 1 in 100, since the errors are themselves estimates


def verify(
    idata: xr.DataTree | Mapping[str, xr.DataTree],
    exact: "Posterior | PyMCModel | xr.DataTree | Mapping[str, object]",
    *,
    name: str | None = None,
    names: Mapping[str, str] | None = None,
) -> Verification:
    """Compare draws from any sampler with an answer key: each marginal, and their dependence.

    A correct sampler fails at most 1 time in 100. A fit with fewer than about 100 effective draws
    never passes.

    Parameters
    ----------
    idata : DataTree, or dict of them
        A fit with a `posterior` group. A dict holds several samplers' fits, by name.
    exact : posterior, pm.Model, DataTree or dict
        The answer: what `spec.posterior`, `spec.reference` or `bm.reference` returns; a model to
        work that out for; trusted draws; or a frozen SciPy distribution for each variable. Its
        own error is allowed for.
    name : str, optional
        The prefix that the model had, if any.
    names : dict, optional
        From a variable's name in the draws to its name in the answer, where those differ. If it is
        given, even as `{}`, the draws may lack some of the answer's unknowns.

    Returns
    -------
    Verification
        With `passed`, `verdict`, `table`, `joint` and `plot()`. The table has, for each scalar's
        mean, sd and five quantiles, z = (sampled − exact) / Monte Carlo standard error. With
        several samplers, `report["NUTS"]` is the report of one.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> exact = bm.Coin().posterior("HHTH")
    >>> bm.verify(exact.sample(4000, random_seed=1), exact).passed
    True
    >>> bm.verify(bm.Coin(5, 5).posterior("HHTH").sample(4000, random_seed=1), exact).passed
    False
    """
    several = _holds_trees(idata)
    trees = cast(dict[str, xr.DataTree], dict(idata) if several else {"": idata})
    groups = {label: read_group(tree, "posterior", name) for label, tree in trees.items()}
    groups = _renamed(groups, names)
    first = next(iter(groups.values()))
    key = answer_key(exact, lambda variable: read_draws(first, variable).shape[2:])
    if strangers := [x for x in (names or {}).values() if x not in key.posterior]:
        raise ValueError(
            f"names must map the draws' variables to the answer's, {list(key.posterior)}; "
            f"got {strangers[0]!r}"
        )
    shared = {label: _shared(group, key, names) for label, group in groups.items()}
    truth = key.joint_draws() if key.blocks and len(key.posterior._scalar_names()) > 1 else None
    reports = {label: _report(trees[label], draws, key, truth) for label, draws in shared.items()}
    return Comparison.of(reports) if several else reports[""]


def _holds_trees(idata: object) -> bool:
    plain = isinstance(idata, Mapping) and not isinstance(idata, xr.DataTree)
    return plain and any(isinstance(x, xr.DataTree) for x in cast(Mapping, idata).values())


def _renamed(
    groups: dict[str, xr.Dataset], names: Mapping[str, str] | None
) -> dict[str, xr.Dataset]:
    """A variable that already has one of the new names gives way."""
    if names is None:
        return groups
    if not isinstance(names, Mapping) or len(set(names.values())) < len(names):
        raise TypeError(
            f'names must be a dict that pairs variables, {{"mine": "theirs"}}; got {names!r}'
        )
    known = list(dict.fromkeys(str(x) for group in groups.values() for x in group.data_vars))
    if strangers := [mine for mine in names if mine not in known]:
        raise ValueError(
            f"names must map the draws' variables, {known}, to the answer's; got {strangers[0]!r}"
        )
    renamed = {}
    for label, group in groups.items():
        own = {mine: theirs for mine, theirs in names.items() if mine in group.data_vars}
        taken = [x for x in own.values() if x in group.data_vars and x not in own]
        renamed[label] = group.drop_vars(taken).rename_vars(own)
    return renamed


def _shared(posterior: xr.Dataset, key: AnswerKey, names: Mapping[str, str] | None) -> Stacks:
    """The draws of the answer's variables.

    Unknowns may be missing only if `names` is given, or the two are plainly forms of one model:
    enough of the answer's Deterministics are there, as when theta stands for mu + tau * z.
    """
    found = [x for x in key.posterior if x in posterior.data_vars]

    def count(variables: Iterable[str]) -> int:
        return sum(np.size(key.posterior[x].mean()) for x in variables)

    standing_in = [x for x in found if x not in key.required and posterior[x].dtype.kind == "f"]
    missing = [x for x in key.required if x not in found]
    if found and names is None and count(standing_in) < count(missing):
        raise ValueError(
            f"idata must hold draws of {missing[0]!r}; it has {list(posterior.data_vars)}. Pair "
            'variables with names={"mine": "theirs"}, or pass names={} to compare only those that '
            "both have"
        )
    wanted = found or key.required or key.posterior
    return {x: _aligned(read_draws(posterior, x), x, key.posterior) for x in wanted}


def _report(
    idata: xr.DataTree, draws: Stacks, key: AnswerKey, truth: tuple[Stacks, float | None] | None
) -> Verification:
    labels = {x: scalar_names(x, list(key.posterior.coords(x).values())) for x in draws}
    scalars = sum(map(len, labels.values()))
    threshold = float(stats.norm.isf(_FALSE_ALARMS / (2 * len(marginals.MEASURES) * scalars)))
    table = pd.concat(
        marginals.compare(draws[x], key, x, scalars, threshold).set_axis(labels[x])
        for x in draws
        if labels[x]
    )
    parts = []
    for block in ([x for x in block if x in draws] for block in key.blocks if truth):
        assert truth is not None
        ours, theirs = (_side_by_side(stacks, block) for stacks in (draws, truth[0]))
        names = [label for x in block for label in labels[x]]
        is_off = table["verdict"][names].str.endswith(" off")
        parts.append(joint.compare(ours, theirs, truth[1], is_off, len(key.blocks)))
    parts = [part for part in parts if len(part)]
    together = pd.concat(parts) if parts else pd.DataFrame(columns=joint.COLUMNS)

    worst_first = together.iloc[np.argsort(-together["z"].abs().to_numpy(float))]
    if reasons := "; ".join(
        filter(None, [failure_reasons(table), failure_reasons(worst_first, 3)])
    ):
        verdict = f"FAILED against {key.title}; {reasons}."
    else:
        also = ", and so does their dependence" if parts else ""
        verdict = (
            f"PASSED: the draws agree with {key.title}, "
            f"all within {threshold:.1f} Monte Carlo errors{also}."
        )
    if missing := [x for x in key.posterior if x not in draws]:
        verdict += f" Not compared, since the draws lack them: {', '.join(missing)}."
    if parts and scalars > joint.MOST_SCALARS:
        verdict += f" Dependence was compared among the first {joint.MOST_SCALARS} scalars."
    if _may_be_centred(idata, table):
        verdict += (
            " bambi samples the intercept of centred predictors, and then converts it: make the "
            "model with center_predictors=False, so that both mean the same by it."
        )
    if divergences := reading.divergences(idata):
        verdict += f" The sampler reported {divergences} divergence(s)."
    return Verification(not reasons, verdict, table, threshold, together, key.posterior, draws)


def _may_be_centred(idata: xr.DataTree, table: pd.DataFrame) -> bool:
    """Whether an intercept from bambi is off."""
    off = table.index[table["verdict"].str.startswith("mean")]
    from_bambi = any(x.attrs.get("modeling_interface") == "bambi" for x in idata.subtree)
    return from_bambi and any("Intercept" in label for label in off)


def _side_by_side(stacks: Stacks, names: list[str]) -> np.ndarray:
    """As (chain, draw, scalar)."""
    return np.concatenate([stacks[x].reshape(*stacks[x].shape[:2], -1) for x in names], axis=2)


def _aligned(draws: xr.DataArray, key: str, exact: Posterior) -> np.ndarray:
    """(chain, draw, ...) in the exact posterior's order: by label where both have the same ones."""
    axes = exact.coords(key)
    if set(axes) == set(draws.dims[2:]):
        draws = draws.transpose("chain", "draw", *axes)
    if draws.shape[2:] != (shape := tuple(map(len, axes.values()))):
        raise ValueError(
            f"idata's {key} must have shape {shape}, as the answer's has; got {draws.shape[2:]}"
        )
    for dim, labels in zip(draws.dims[2:], axes.values(), strict=True):
        if dim in draws.coords and set(draws[dim].values) == set(labels):
            draws = draws.sel({dim: list(labels)})
    return np.asarray(draws.values, dtype=float)
