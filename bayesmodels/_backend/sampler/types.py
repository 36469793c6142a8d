"""The usual options of `sample`, for annotations. Importing them does not load PyMC."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

from bayesmodels._backend.types import Tensor
from bayesmodels._input.types import DataLike

type InitialValues = Mapping[str, DataLike | str] | Mapping[Tensor, DataLike | str]


class SampleOptions(TypedDict, total=False):
    """Each means what it does in `pm.sample`, whose other options are accepted too."""

    draws: int | None
    tune: int | None
    chains: int | None
    cores: int | None
    target_accept: float | None
    max_treedepth: int | None
    nuts: Mapping[str, object] | None
    nuts_sampler: str | None
    initvals: InitialValues | Sequence[InitialValues | None] | None
    var_names: str | Sequence[str] | None
    compute_convergence_checks: bool
    progressbar: bool | str
    quiet: bool
