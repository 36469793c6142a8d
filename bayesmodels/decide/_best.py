"""Which of several options is the best, and what choosing each would cost."""

from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd

from bayesmodels._input.arrays import as_flag
from bayesmodels.decide._maximum import Law, chances, has_light_tails, shortfalls
from bayesmodels.decide._options import Options, read_options


def probability_best(
    options: Options, *, var_name: str | None = None, minimize: bool = False
) -> pd.Series:
    """The posterior probability that each option's parameter is the largest.

        P(i is best) = ∫ pdf[i](x) · Π_{j≠i} cdf[j](x) dx

    The options are taken to be independent, as they are if each has its own data and prior. A fit
    is represented by the empirical distribution of its draws, so their order does not matter. Ties
    are split evenly.

    Parameters
    ----------
    options : list or dict
        Exact posteriors, answers of `reference`, or fits, in any combination.
    var_name : str, optional
        The parameter, if there are several. An entry of an array is named as `summary` names it,
        such as `"weights[x]"`.
    minimize : bool
        Whether smaller is better.

    Returns
    -------
    Series
        A probability for each option. They sum to 1. The integral adds an error below 1e-8 to any
        that the posteriors or the draws have.

    See Also
    --------
    expected_loss : How much is at stake.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> coins = {"A": bm.Coin().posterior("HTT"), "B": bm.Coin().posterior("HHHT")}
    >>> bm.decide.probability_best(coins).round(3).to_dict()
    {'A': 0.167, 'B': 0.833}
    """
    least, laws = as_flag(minimize, "minimize"), read_options(options, var_name)
    return _by_option(chances(list(laws.values()), least), laws, "probability_best")


def expected_loss(
    options: Options, *, var_name: str | None = None, minimize: bool = False
) -> pd.Series:
    """How far each option's parameter is expected to fall short of the best: E[max − own].

    The option with the best posterior mean has the least loss. That least loss is what it would be
    worth to learn every option's parameter exactly before choosing.

    Parameters
    ----------
    options, var_name
        As for `probability_best`. The parameter must have a finite mean in each option.
    minimize : bool
        Whether smaller is better, which gives E[own − min].

    Returns
    -------
    Series
        A loss for each option, in the parameter's units.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> coins = {"A": bm.Coin().posterior("HTT"), "B": bm.Coin().posterior("HHHT")}
    >>> bm.decide.expected_loss(coins).round(3).to_dict()
    {'A': 0.292, 'B': 0.025}
    """
    least, laws = as_flag(minimize, "minimize"), read_options(options, var_name)
    for key, law in laws.items():
        if not has_light_tails(law):
            raise ValueError(
                f"expected_loss needs a finite mean in every option; the tails of options[{key!r}] "
                "are too heavy to give one. Use a prior with lighter tails, or probability_best"
            )
    return _by_option(shortfalls(list(laws.values()), least), laws, "expected_loss")


def _by_option(values: np.ndarray, laws: Mapping[Hashable, Law], name: str) -> pd.Series:
    return pd.Series(values, pd.Index(list(laws), name="option", tupleize_cols=False), name=name)
