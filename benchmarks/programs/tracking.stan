data {
  int T;
  matrix[2, T] y;
}
parameters {
  real<lower=0> alpha;
  real<lower=0> accel_sd;
  real<lower=0> noise_sd;
}
model {
  matrix[3, 3] A = [[1, 1, 0.5], [0, 1, 1], [0, 0, exp(-alpha)]];
  matrix[3, 3] Q = square(accel_sd) * [[1. / 20, 1. / 8, 1. / 6], [1. / 8, 1. / 3, 0.5], [1. / 6, 0.5, 1]];
  // Stan's start comes one transition before the first state, so that step is taken off.
  matrix[3, 3] before = quad_form_sym(100 * identity_matrix(3) - Q, inverse(A)');
  alpha ~ normal(0, 0.5);
  accel_sd ~ normal(0, 1);
  noise_sd ~ normal(0, 2);
  // The axes are independent, and two small filters are quicker than one of six states.
  for (axis in 1 : 2) {
    y[axis : axis] ~ gaussian_dlm_obs([[1], [0], [0]], A, [square(noise_sd)]', Q, zeros_vector(3), before);
  }
}
