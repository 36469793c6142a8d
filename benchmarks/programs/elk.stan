// Two states, gamma steps that may be zero, von Mises turns, and a covariate on the transitions.
data {
  int T;
  matrix[2, T] y; // steps and angles, with NaN for gaps
  vector[T] water;
  array[T] int first; // whether a track begins here
  matrix[2, 2] step_priors; // the log-normals of the mean and of the sd
}
transformed data {
  vector[2] center = [-pi(), 0]';
  real water_mean = mean(water);
  real water_sd = sqrt(mean(square(water - water_mean)));
  matrix[T, 7] features = rep_matrix(0, T, 7); // each log density is linear in these
  for (t in 1 : T) {
    if (y[1, t] > 0) features[t, 1 : 3] = [1, log(y[1, t]), y[1, t]];
    features[t, 4] = y[1, t] == 0;
    if (!is_nan(y[2, t])) features[t, 5 : 7] = [1, cos(y[2, t]), sin(y[2, t])];
  }
}
parameters {
  positive_ordered[2] step_mean;
  vector<lower=0>[2] step_sd;
  vector<lower=0, upper=1>[2] step_zero_probability;
  vector<lower=center - pi(), upper=center + pi()>[2] angle_mu;
  vector<lower=0>[2] angle_kappa;
  matrix[2, 2] transition_weights;
  simplex[2] initial;
}
model {
  matrix[7, 2] coefficients;
  for (k in 1 : 2) {
    real shape = square(step_mean[k] / step_sd[k]);
    real rate = shape / step_mean[k];
    real kappa = angle_kappa[k];
    coefficients[ : , k] = [
      log1m(step_zero_probability[k]) + shape * log(rate) - lgamma(shape), shape - 1, -rate,
      log(step_zero_probability[k]),
      -log_modified_bessel_first_kind(0, kappa), kappa * cos(angle_mu[k]), kappa * sin(angle_mu[k])
    ]';
  }
  matrix[T, 2] emitted = exp(features * coefficients);
  vector[T] up = inv_logit(transition_weights[1, 1] + transition_weights[1, 2] * water);
  vector[T] stay = inv_logit(-transition_weights[2, 1] - transition_weights[2, 2] * water);
  vector[T] mass;
  real second = 0; // the filtered probability of the second state
  for (t in 1 : T) {
    real ahead = first[t] ? initial[2] : up[t] + second * (stay[t] - up[t]);
    real joint = ahead * emitted[t, 2];
    mass[t] = joint + (1 - ahead) * emitted[t, 1];
    second = joint / mass[t];
  }
  target += sum(log(mass));

  step_mean ~ lognormal(step_priors[1, 1], step_priors[1, 2]);
  step_sd ~ lognormal(log(step_mean) + step_priors[2, 1], step_priors[2, 2]);
  step_zero_probability ~ beta(1, 9);
  angle_kappa ~ lognormal(0, 1.5);
  target += normal_lpdf(transition_weights * [1, water_mean]' | -log2(), 2);
  transition_weights[ : , 2] ~ normal(0, 1 / water_sd);
}
