data {
  int T;
  matrix[1, T] y;
}
parameters {
  real<lower=0> level_sd;
  real<lower=0> noise_sd;
}
model {
  level_sd ~ normal(0, 170);
  noise_sd ~ normal(0, 170);
  // Stan's start comes one transition before the first state, so that step is taken off.
  y ~ gaussian_dlm_obs([[1]], [[1]], [square(noise_sd)]', [[square(level_sd)]], [1000]',
                       [[1e6 - square(level_sd)]]);
}
