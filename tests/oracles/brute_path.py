"""A scalar state-space model of a few steps, integrated over the whole path at once.

There is no recursion: the joint density is tabulated on a product grid, and summed.
"""

from types import SimpleNamespace

import numpy as np


def integrate(y, transition, observation, noise, initial, nodes):
    """`observation(state, t)`, `noise` and `initial` are SciPy's; `nodes` are evenly spaced."""
    states = np.meshgrid(*[nodes] * len(y), indexing="ij", sparse=True)
    density = initial.pdf(states[0])
    for t, state in enumerate(states):
        if t:
            density = density * noise.pdf(state - transition(states[t - 1], t - 1))
        if not np.isnan(y[t]):
            law = observation(state, t)
            density = density * (law.pmf(y[t]) if hasattr(law, "pmf") else law.pdf(y[t]))
    total = density.sum()
    mean = np.array([(density * state).sum() / total for state in states])
    square = np.array([(density * state**2).sum() / total for state in states])
    return SimpleNamespace(
        log_likelihood=np.log(total) + len(y) * np.log(nodes[1] - nodes[0]),
        mean=mean,
        variance=square - mean**2,
    )
