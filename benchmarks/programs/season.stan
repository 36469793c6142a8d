data {
  int T;
  matrix[1, T] y;
}
transformed data {
  matrix[13, 13] A = rep_matrix(0, 13, 13);
  matrix[13, 1] B = rep_matrix(0, 13, 1);
  A[1, 1] = 1;
  A[1, 2] = 1;
  A[2, 2] = 1;
  A[3, 3 : 13] = rep_row_vector(-1, 11);
  for (i in 4 : 13) {
    A[i, i - 1] = 1;
  }
  B[1, 1] = 1;
  B[3, 1] = 1;
}
parameters {
  real<lower=0> level_sd;
  real<lower=0> slope_sd;
  real<lower=0> season_sd;
  real<lower=0> noise_sd;
}
model {
  vector[13] shocks = append_row(square([level_sd, slope_sd, season_sd]'), zeros_vector(10));
  [level_sd, season_sd, noise_sd] ~ normal(0, 0.05);
  slope_sd ~ normal(0, 0.005);
  // A start this wide is as good as a diffuse one.
  y ~ gaussian_dlm_obs(B, A, [square(noise_sd)]', diag_matrix(shocks), zeros_vector(13),
                       400 * identity_matrix(13));
}
