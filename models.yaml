# The catalogue. It drives `bayesmodels list`, `bayesmodels verify` and tests/test_contract.py.
#
# arguments: for the model. {call: pm.HalfNormal.dist, sigma: 1} calls a name from pm, bm or
#   examples (bayesmodels/_examples.py), and {use: examples.f} passes one as it is.
# data: one of
#   {dataset: NAME, y: COLUMN, x: [COLUMNS], rows: N}  from bm.datasets; y defaults to all of it
#   {simulate: {n: N, random_seed: S, given: {...}}}   from the entry's own spec
#   {y: ...}                                           written out
# exact: starts with the method that spec.posterior reports.

- name: coin
  model: Coin
  arguments: {alpha: 2, beta: 2}
  data: {y: HHTHHHTHTHHHHTTHHHTH}
  teaches: A prior is a count of imagined flips, and the posterior adds the real ones to it.
  exact: closed form, since a Beta prior is conjugate to flips.
  notebook: notebooks/01-coin.ipynb

- name: longley
  model: LinearRegression
  arguments: {}
  data:
    dataset: longley
    y: employed
    x: [deflator, gnp, unemployed, armed_forces, population, year]
  teaches: Nearly collinear predictors leave single weights uncertain, and need not trouble NUTS.
  exact: quadrature over the noise, with the weights integrated out by QR.
  notebook: notebooks/02-regression.ipynb

- name: nile
  model: LocalLevel
  arguments: {}
  data: {dataset: nile}
  teaches: A series splits into a drifting level and noise, and the data say only roughly how.
  exact: quadrature over both scales, with the levels integrated out by the Kalman filter.
  notebook: notebooks/05-nile-and-tracking.ipynb
