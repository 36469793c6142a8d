# The catalogue. It drives `bayesmodels list`, `bayesmodels verify` and tests/test_contract.py.
#
# arguments: for the model. {call: pm.HalfNormal.dist, sigma: 1} calls a name from pm, bm or
#   examples (bayesmodels/_cli/examples.py), and {use: examples.f} passes one as it is.
#   The list `parts` is passed by position.
# data: one of
#   {dataset: NAME, y: COLUMN, x: [COLUMNS], rows: N}  from bm.datasets; y defaults to all of it,
#                                                      and log: true takes logarithms
#   {simulate: {n: N, random_seed: S, given: {...}}}   from the entry's own spec, beside any other data
#   {y: ...}                                           written out
# exact: how the answer key is reached. It starts with the method that spec.reference reports.

- name: coin
  model: Coin
  arguments: {alpha: 2, beta: 2}
  data: {y: HHTHHHTHTHHHHTTHHHTH}
  teaches: A prior is a count of imagined flips, and the posterior adds the real ones to it.
  exact: closed form, since a Beta prior is conjugate to flips.
  notebook: notebooks/01-coin.ipynb

- name: earthquake-rate
  model: GammaPoisson
  arguments: {alpha: 20, beta: 1}
  data: {dataset: earthquakes, rows: 10}
  teaches: A prior on a rate is some imagined events in some imagined time, and the data add to both.
  exact: closed form, since a Gamma prior is conjugate to counts.
  notebook: notebooks/14-partial-pooling.ipynb

- name: parties
  model: DirichletCategorical
  arguments: {alpha: 2}
  data: {dataset: election, y: party, rows: 60}
  teaches: A die is a coin with more sides, and each side has its own imagined count.
  exact: closed form, since a Dirichlet prior is conjugate to labels.
  notebook: notebooks/14-partial-pooling.ipynb

- name: early-nile
  model: NormalInverseGamma
  arguments: {mean: 1000, count: 1, alpha: 2, beta: 50000}
  data: {dataset: nile, rows: 12}
  teaches: Not knowing the spread turns a normal posterior of the mean into a Student-t.
  exact: closed form, since the normal-inverse-gamma prior is conjugate to a normal sample.
  notebook: notebooks/14-partial-pooling.ipynb

- name: studies
  model: HierarchicalNormal
  arguments: {}
  data:
    simulate: {random_seed: 1, given: {mu: 5, tau: 4}}
    sd: [1, 2, 2, 3, 4, 4, 6, 9]
  teaches: The less sure a study is, the further its estimate is drawn towards the others.
  exact: quadrature over the population's mean and sd, with each study's own mean integrated out.
  notebook: notebooks/14-partial-pooling.ipynb

- name: wards
  model: HierarchicalBinomial
  arguments: {concentration: {call: pm.LogNormal.dist, mu: 2, sigma: 1}}
  data:
    simulate: {random_seed: 1, given: {mean: 0.3, concentration: 8}}
    trials: [3, 5, 10, 20, 20, 40, 80, 160]
  teaches: The other groups supply the prior of each, and say how many trials it is worth.
  exact: quadrature over the population's mean and concentration, with each chance integrated out.
  notebook: notebooks/14-partial-pooling.ipynb

- name: positions
  model: Regression
  arguments: {formula: own_position ~ age + (1 | party)}
  data: {dataset: election, rows: 120}
  teaches: Each party gets an intercept of its own, and the sampler still sees only two scales.
  exact: quadrature over both scales, with the weights and the parties' effects integrated out.
  notebook: notebooks/14-partial-pooling.ipynb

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

- name: passengers
  model: Structural
  arguments:
    parts:
      - {call: bm.components.Trend, slope_sd: 0}
      - {call: bm.components.Season, period: 12}
  data: {dataset: air_passengers, rows: 60, log: true}
  teaches: A series is a sum of named parts, and the data say how fast each one changes.
  exact: quadrature over three scales, with the states integrated out by the Kalman filter.
  notebook: notebooks/12-forecasting.ipynb

- name: airline
  model: ARIMA
  arguments: {order: [0, 1, 1], seasonal: [0, 1, 1, 12]}
  data: {dataset: air_passengers, rows: 60, log: true}
  teaches: Differencing removes a trend and a season, and two coefficients describe what is left.
  exact: quadrature over both coefficients and the noise.
  notebook: notebooks/12-forecasting.ipynb

- name: ar1
  model: LinearGaussianSSM
  arguments:
    transition: {use: examples.ar1_transition}
    observation: [[1]]
    transition_cov: {use: examples.ar1_variance}
    observation_cov: [[0.1]]
    initial_cov: stationary
    parameters:
      phi: {call: pm.Uniform.dist, lower: -1, upper: 1}
      shock_sd: {call: pm.HalfNormal.dist, sigma: 1}
  data:
    simulate: {n: 120, random_seed: 1, given: {phi: 0.8, shock_sd: 0.5}}
  teaches: Any piece of a state-space model can be a function of your own unknowns.
  exact: quadrature over both unknowns, with the states integrated out by the Kalman filter.
  notebook: notebooks/11-your-own-model.ipynb

- name: tracking
  model: Tracking
  arguments: {initial_cov: [100, 1, 0.01]}
  data:
    simulate: {n: 80, random_seed: 1, given: {accel_sd: 0.3, noise_sd: 1, alpha: 0.2}}
  teaches: Noisy positions reveal velocity and acceleration, and how hard the target manoeuvres.
  exact: quadrature over three unknowns, with six states integrated out by the Kalman filter.
  notebook: notebooks/05-nile-and-tracking.ipynb

- name: tracking-by-axis
  model: LinearGaussianSSM
  arguments:
    transition: [[1, 1, 0, 0], [0, 1, 0, 0], [0, 0, 1, 1], [0, 0, 0, 1]]
    observation: [[1, 0, 0, 0], [0, 0, 1, 0]]
    transition_cov: {use: examples.velocity_drift}
    observation_cov: {use: examples.position_noise}
    initial_cov: [100, 1, 100, 1]
    parameters:
      east_drift_sd: {call: pm.HalfNormal.dist, sigma: 1}
      north_drift_sd: {call: pm.HalfNormal.dist, sigma: 1}
      east_noise_sd: {call: pm.HalfNormal.dist, sigma: 3}
      north_noise_sd: {call: pm.HalfNormal.dist, sigma: 3}
  data:
    simulate:
      n: 80
      random_seed: 1
      given: {east_drift_sd: 0.5, north_drift_sd: 0.2, east_noise_sd: 1, north_noise_sd: 2}
  teaches: A target may manoeuvre more, and be seen better, along one axis than along the other.
  exact: importance sampling of four scales, with four states integrated out by the Kalman filter.
  notebook: notebooks/05-nile-and-tracking.ipynb

- name: election
  model: LogisticRegression
  arguments: {}
  data: {dataset: election, y: dole, x: [own_position, clinton_position]}
  teaches: No prior is conjugate to a logistic likelihood, yet a few weights can still be integrated.
  exact: quadrature over the three weights.
  notebook: notebooks/03-calibration.ipynb

- name: election-in-full
  model: LogisticRegression
  arguments: {}
  data:
    dataset: election
    y: dole
    x: [own_position, clinton_position, dole_position, party, age, education, income, tv_news]
  teaches: Once a voter's party is known, several other predictors have little left to say.
  exact: importance sampling of the nine weights.
  notebook: notebooks/03-calibration.ipynb

- name: drifting-counts
  model: StateSpace
  arguments:
    transition: {use: examples.stay}
    observation: {use: examples.counts_at_log_rate}
    state_noise: {use: examples.drift}
    initial: {call: pm.Normal.dist, mu: 2, sigma: 1}
    parameters: {drift_sd: {call: pm.Gamma.dist, alpha: 4, beta: 16}}
  data: {simulate: {n: 30, random_seed: 1, given: {drift_sd: 0.25}}}
  teaches: With no Kalman filter to integrate the states out, NUTS samples them too, in whitened coordinates.
  exact: quadrature over the drift, with the log rates integrated out by the grid filter.
  notebook: notebooks/08-nonlinear-state-spaces.ipynb

- name: earthquakes
  model: HMM
  arguments:
    n_states: 2
    emission: {call: bm.emissions.Poisson}
  data: {dataset: earthquakes, rows: 14}
  teaches: Fourteen years already hint at a quiet and an active regime, and their paths can be counted.
  exact: enumeration of the 16,384 paths, each with a conjugate posterior, relabelled by rate.
  notebook: notebooks/06-hidden-regimes.ipynb

- name: earthquakes-in-full
  model: HMM
  arguments:
    n_states: 2
    emission: {call: bm.emissions.Poisson}
  data: {dataset: earthquakes}
  teaches: A century of counts shows that quiet and active spells each last for years.
  exact: importance sampling of five unknowns, with the paths summed out, relabelled by rate.
  notebook: notebooks/06-hidden-regimes.ipynb

- name: recessions
  model: HMM
  arguments:
    n_states: 2
    emission: {call: bm.emissions.Autoregressive, order: 1, form: mean, shared: [ar, sd]}
    initial: stationary
  data: {dataset: gnp, y: growth}
  teaches: Growth has a low and a high regime, but its own momentum can explain much the same runs.
  exact: importance sampling of six unknowns, with the histories summed out, relabelled by mean.
  notebook: notebooks/13-recessions.ipynb

- name: animal-track
  model: HMM
  arguments:
    n_states: 2
    emission:
      step: {call: bm.emissions.Gamma}
      angle: {call: bm.emissions.VonMises}
    initial: stationary
  data:
    simulate:
      n: 200
      random_seed: 1
      given:
        step_mean: [0.4, 3]
        step_sd: [0.4, 2]
        angle_mu: [3.14159, 0]
        angle_kappa: [1, 3]
        transition: [[0.9, 0.1], [0.2, 0.8]]
  teaches: Short steps that turn back and long ones that keep on tell resting from travelling.
  exact: importance sampling of ten unknowns, with the paths summed out, relabelled by step length.
  notebook: notebooks/13-recessions.ipynb

- name: earthquake-mixture
  model: Mixture
  arguments:
    n_components: 3
    emission: {call: bm.emissions.Poisson}
  data: {dataset: earthquakes}
  teaches: Counts that vary more than a Poisson's can be a blend of a few rates, in any order of time.
  exact: importance sampling of five unknowns, with each year's component summed out, relabelled by rate.
  notebook: notebooks/07-one-family.ipynb

- name: two-clusters
  model: Mixture
  arguments:
    n_components: 2
    emission: {call: bm.emissions.Normal, mu: [0, 3]}
  data:
    simulate: {n: 150, random_seed: 1, given: {sd: [0.6, 1.2], weights: [0.35, 0.65]}}
  teaches: Where clusters overlap, their widths and shares are uncertain together.
  exact: quadrature over one weight and two scales, with each point's component summed out.
  notebook: notebooks/07-one-family.ipynb

- name: ppca
  model: PPCA
  arguments: {n_components: 1, mu: 0}
  data:
    simulate: {n: 80, random_seed: 1, given: {loadings: [2, -1], noise_sd: 0.6}}
  teaches: Two columns that move together are one hidden score plus noise, up to the score's sign.
  exact: quadrature over both loadings and the noise, with the scores integrated out.
  notebook: notebooks/07-one-family.ipynb
