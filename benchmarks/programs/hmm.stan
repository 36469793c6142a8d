data {
  int T;
  matrix[1, T] y;
}
parameters {
  ordered[3] mu;
  vector<lower=0>[3] sd;
  array[3] simplex[3] transition;
}
model {
  matrix[3, T] table;
  matrix[3, 3] moves;
  for (k in 1 : 3) {
    table[k] = -0.5 * square((y[1] - mu[k]) / sd[k]) - log(sd[k]);
    moves[k] = transition[k]';
  }
  mu ~ normal(3, 5);
  sd ~ normal(0, 2);
  target += hmm_marginal(table, moves, rep_vector(1. / 3, 3));
}
