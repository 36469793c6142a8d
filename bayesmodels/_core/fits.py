"""Making a fit by NUTS, and reading one back after checking that this spec could have made it."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from bayesmodels import _progress
from bayesmodels._backend.sampler.types import Groups, Options
from bayesmodels._backend.types import Values
from bayesmodels._core import provenance, results
from bayesmodels._core.contract import Model, data_keywords
from bayesmodels._core.description import unknown_names
from bayesmodels._core.target import SpecTarget
from bayesmodels._input.labels import encode
from bayesmodels._input.trees import read_group
from bayesmodels._warnings import warn


def sample(target: SpecTarget, rng: np.random.Generator, options: Options) -> xr.DataTree:
    """NUTS draws under the user's `options`, with all the groups that go with them."""
    from bayesmodels._backend.sampler import diagnostics, sampler_options

    spec, likelihood, sizes = target.spec, target.likelihood, target.sampled_sizes()
    options = {"draws": likelihood.sampler.draws, **options}
    kept = sampler_options.check_var_names(options.pop("var_names", None), list(sizes))
    options = sampler_options.check_options(options, data_keywords(spec))
    sampler_options.require_room_for_draws(options, sum(sizes.values()))

    with _progress.hidden(bool(options.get("quiet"))):
        groups = target.sample(rng, options)
    used = {dim: x for dim, x in target.coords.items() if dim in groups["posterior"].dims}
    posterior = groups["posterior"].assign_coords({dim: encode(x, dim) for dim, x in used.items()})
    groups["posterior"] = posterior if kept is None else posterior[kept]
    if options.get("compute_convergence_checks", True):
        advice, quiet = likelihood.sampler.advice, bool(options.get("quiet"))
        diagnostics.report_trouble(posterior, groups["sample_stats"], advice, quiet)

    return completed(target, groups, target.values_in(posterior, spec), rng, options)


def completed(
    target: SpecTarget, groups: Groups, values: Values, rng: np.random.Generator, options: Options
) -> xr.DataTree:
    """A fit, from the sampler's groups and the parameters' `values` in them."""
    from bayesmodels._backend.sampler import sampler_options

    spec, likelihood, posterior = target.spec, target.likelihood, groups["posterior"]
    groups["constant_data"] = target.data.store()
    groups["observed_data"] = likelihood.observed(values).to_dataset(name="y")
    with _progress.hidden(not sampler_options.shows_progress(options)):
        drawn = likelihood.pointwise_groups(values, results.count_draws(posterior), rng)
    if priors := target.priors:
        densities = {
            k: np.array(prior.log_density(values[k], values)) for k, prior in priors.items()
        }
        drawn["log_prior"] = xr.Dataset({name: ("sample", x) for name, x in densities.items()})
    groups |= {name: results.by_chain(group, posterior) for name, group in drawn.items()}
    return results.stamped(groups, provenance.attributes(spec, likelihood.record()))


@dataclass(frozen=True)
class Fit[T: SpecTarget]:
    """A fit as the verbs that take `idata` need it."""

    target: T  # the spec with the fit's own data
    values: dict[str, np.ndarray]
    count: int
    idata: xr.DataTree
    name: str | None

    def adding(self, drawn: xr.Dataset, group: str = "predictions") -> xr.DataTree:
        """A copy of the tree with `drawn`, whose first dimension is `sample`, in one group."""
        unfolded = results.by_chain(drawn, self.idata["posterior"].to_dataset())
        replace = group == "predictions"
        return results.with_draws(self.idata, group, unfolded, self.name, replace=replace)


def read_fit[T: SpecTarget](
    kind: type[T], spec: Model, idata: xr.DataTree, name: str | None
) -> Fit[T]:
    """The data and the parameters' values of a fit. `kind` is the spec's class of target."""
    draws = read_group(idata, "posterior", name)
    provenance.require_model(idata, spec)
    # Settings that could have been learned count too, unless a record can say more about them.
    given = set(spec.parameters if provenance.has_record(idata) else provenance.record_of(spec))
    given -= set(unknown_names(spec))
    if "bayesmodels_format" in idata.attrs and (fixed := given & set(draws)):
        raise ValueError(
            f"idata has draws of {min(fixed)}, which this spec takes as known; use the spec "
            "that made idata"
        )
    values = kind.values_in(draws, spec)
    target = kind(spec, spec._DATA.restore(results.stored_data(idata, name), spec))
    if provenance.has_record(idata):
        provenance.require_maker(idata, spec, target.likelihood.record())
    for key in target.unknown:
        shape = target.slots[key].shape
        pairs = zip(values[key].shape[:0:-1], shape[::-1], strict=False)
        if any(n not in (1, wanted) for n, wanted in pairs):
            raise ValueError(
                f"idata's draws of {key} must have shape {shape}; got "
                f"{values[key].shape[1:]}. Use the spec that made idata"
            )
    if "bayesmodels_format" in idata.attrs and not provenance.has_record(idata):
        _compare_likelihoods(target, idata, draws)
    return Fit(target, values, results.count_draws(idata["posterior"].to_dataset()), idata, name)


def _compare_likelihoods(target: SpecTarget, idata: xr.DataTree, draws: xr.Dataset) -> None:
    """A fit with no record still shows its model, in the likelihood that it has of a draw."""
    if "log_likelihood" not in idata.children:
        return
    saved = idata["log_likelihood"].to_dataset()
    first = {dim: draws[dim].values[:1] for dim in ("chain", "draw")}
    if saved.attrs.get("method") == "particle" or "y" not in saved:
        return
    if not all(label in saved.indexes.get(dim, ()) for dim, (label,) in first.items()):
        return
    theirs = saved["y"].sel(first).values.ravel()
    values = target.values_in(draws.sel(first), target.spec)
    ours = target.likelihood.pointwise(values, 1, np.random.default_rng(0))[0].ravel()
    if ours.shape != theirs.shape or not np.allclose(ours, theirs, rtol=1e-4, atol=1e-4):
        warn(
            f"idata's log_likelihood is not that of {target.spec!r} at idata's draws, so another "
            "model made it, and these results are wrong. Use the spec that made idata. If you "
            'changed its draws or data on purpose, pass idata.drop_nodes("log_likelihood")'
        )
