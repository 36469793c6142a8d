"""The shapes and default priors of the pieces of a linear Gaussian model that are unknown."""

from collections.abc import Callable, Mapping

import numpy as np

from bayesmodels._backend.priors import Prior, Standard, Wishart
from bayesmodels._backend.types import Tensor
from bayesmodels._core.parameters import Kind, Slot, data_scale, kind_of, shape_of
from bayesmodels._input.series import Series
from bayesmodels.exact.domains import POSITIVE, Domain
from bayesmodels.models.kalman import system_matrices as layout


def unknown_shape(name: str, value: Tensor | Prior | None, m: int, p: int) -> tuple[int, ...]:
    """The shape of a piece given as None, a prior or a variable."""
    full = layout.full_shape(name, m, p)
    if value is None:
        return full
    own = shape_of(value)
    if kind_of(value) is Kind.BORROWED or isinstance(value, Prior) or len(own) > len(full):
        return own
    if len(own) == 1 and np.prod(full) == 1 and own[0] > 1:
        return own  # one for each time step
    if not name.endswith("_cov") or full == (1, 1) or value.owner.op.ndim_supp == 2:
        return full
    if len(own) == 2:
        raise ValueError(
            f"{name} needs a prior over covariance matrices, such as pm.Wishart.dist, or over the "
            f"variances on its diagonal; got one for {own} independent entries"
        )
    return full[:1]


def piece_slot(
    name: str, shape: tuple[int, ...], m: int, p: int, scales: Callable[[str], "Scales"]
) -> Slot:
    """How the model sees an unknown piece of this shape."""
    dims = layout.piece_dims(name, shape, m, p)
    core = shape[1:] if dims[:1] in (("time",), ("constant",)) else shape
    domain: Domain | None = None
    if name.endswith("_cov") and (len(core) < 2 or core == (1, 1)):
        domain = POSITIVE
    return Slot(shape, dims, lambda: scales(name).prior(name), domain)


class Scales:
    """Sizes of the series and of the states, which are inferred from the known loadings."""

    def __init__(self, data: Series, name: str, known: Mapping[str, np.ndarray], m: int) -> None:
        """`known` holds those pieces that are known, in the kernels' layout."""
        self.change = np.array([data_scale(x, name) for x in data.typical_changes()])
        self.mean = np.nanmean(data.values, axis=0)
        self.spread = np.nanstd(data.values, axis=0)
        if "observation" in known:
            loadings = np.sqrt(np.mean(known["observation"] ** 2, axis=0))
            self.state_change = _state_sizes(loadings, self.change)
            self.state_level = _state_sizes(loadings, np.hypot(self.mean, self.spread))
        else:
            variances = np.diag(known.get("transition_cov", np.eye(m)[None]).mean(axis=0))
            sizes = np.sqrt(np.where(variances > 0, variances, variances.max() or 1))
            self.state_change = self.state_level = sizes

    def prior(self, name: str) -> Prior:
        if name.endswith("_cov"):
            sizes = {"transition_cov": self.state_change, "observation_cov": self.change}
            variances = sizes.get(name, self.state_level) ** 2
            if len(variances) == 1:
                return Standard("Gamma", (1, 1), alpha=1, beta=1 / variances[0])
            return Wishart(len(variances) + 1, np.diag(variances) / (len(variances) + 1))
        sd = {
            "transition": self.state_change[:, None] / self.state_change,
            "observation": self.spread[:, None] / self.state_change,
            "observation_offset": 2.5 * self.spread,
        }.get(name, 2.5 * self.state_level)
        mean = self.mean if name == "observation_offset" else 0
        return Standard("Normal", sd.shape, mu=mean, sigma=sd)


def _state_sizes(loadings: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The size at which each state alone would explain a series; if unobserved, the largest."""
    with np.errstate(divide="ignore"):
        states = np.min(sizes[:, None] / loadings, axis=0)
    seen = np.isfinite(states)
    return np.where(seen, states, states[seen].max() if seen.any() else sizes.max())
