"""The verbs of models whose y is a sum of named parts."""

from typing import Any

import xarray as xr

from bayesmodels._core.description import require_known
from bayesmodels._core.series.likelihood import THIN_FIRST
from bayesmodels._core.series.spec import SequenceSpec
from bayesmodels._core.series.target import SeriesTarget
from bayesmodels._core.spec import bind
from bayesmodels._input.arrays import Seed, as_generator
from bayesmodels._input.room import require_room
from bayesmodels._input.types import DataLike


class Decomposable[T: SeriesTarget](SequenceSpec[T]):
    """Its likelihood has `part_names`, and `parts(values, count, rng)`.

    The second gives an array (count, time, part): draws or, with no `rng`, smoothed means.
    """

    def decompose(self, y: DataLike, **data: Any) -> xr.Dataset:
        """Each component's part of `y`, as its mean given all the data.

        All parameters must be known.

        Parameters
        ----------
        y : array-like
            The data, with the model's other data by keyword.

        Returns
        -------
        xr.Dataset
            A variable for each component, by name, and `noise` if the model has it. They add up to
            `y`, and at a gap to the value that is expected there.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> bm.LocalLevel(1, 1).decompose([0, 3]).to_dataframe().round(6).to_dict("list")
        {'level': [1.0, 2.0], 'noise': [-1.0, 1.0]}
        """
        target = bind(self, y, data)
        likelihood = target.likelihood
        parts = likelihood.parts(require_known(target.spec, "decompose"), 1, None)[0]
        pairs = zip(likelihood.part_names, parts.T, strict=True)
        return likelihood.labelled({name: (("time",), x) for name, x in pairs})

    def sample_components(
        self, idata: xr.DataTree, *, name: str | None = None, random_seed: Seed = None
    ) -> xr.DataTree:
        """Draw each component's part of `y`, once for each posterior draw.

        Parameters
        ----------
        idata, name, random_seed
            As for `sample_predictive`.

        Returns
        -------
        xr.DataTree
            A copy of `idata`, whose `posterior` has the variables of `decompose`.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> idata = bm.LocalLevel().sample(bm.datasets.nile(), random_seed=1, quiet=True)
        >>> bm.LocalLevel().sample_components(idata)["posterior"]["level"].dims
        ('chain', 'draw', 'time')
        """
        fit = self._read_fit(idata, name)
        likelihood = fit.target.likelihood
        size = fit.count * len(likelihood.data) * len(likelihood.part_names)
        require_room(size, "the draws of the components", THIN_FIRST)
        parts = likelihood.parts(fit.values, fit.count, as_generator(random_seed))
        names = enumerate(likelihood.part_names)
        variables = {key: (("sample", "time"), parts[..., j]) for j, key in names}
        drawn = likelihood.labelled(variables, portable=True)
        return fit.adding(drawn.map(lambda x: x.assign_attrs(part_of="y")), "posterior")
