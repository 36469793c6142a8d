"""Kernels for models with a discrete hidden state: hidden Markov models and mixtures.

With K states and T steps, they share one layout, in which time runs fastest so that loops over it
use vector instructions:

y           (series, T), each sequence's steps together; NaN is a gap
table       (K, T): log p(y[t] | state k), which is 0 where nothing is observed
transition  (1, K, K) or (T, K, K); or (0, K, K) for a mixture, whose states are independent
initial     (K,): the first state of each sequence, or a mixture's weights; or (sequences · K,)
bounds      sequence g is the steps bounds[g] to bounds[g + 1]

If an observation also depends on the p states before its own, the table has K^(p + 1) rows. Row m
is then the *history* whose digits in base K are those states, with the newest as the lowest digit.

`emissions` makes the tables of the built-in emissions.
docs/methods/hmm-gradient.md derives the recursions.
"""
