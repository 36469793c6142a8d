"""The augmented Kalman filter, for one series with a sparse, constant transition.

    s[t + 1] = A s[t] + G shocks[t]
    y[t]     = z[t] · s[t] + noise

Each state starts either diffuse or from its stationary law. The filter carries a column of means
for each of the k diffuse states beside the column for the data, and then solves for the start by
least squares over the whole series. The general filters instead remove the diffuse start within the
first k rows. That loses every digit if those rows barely tell the states apart, as ten days do the
harmonics of a year.

Reference: de Jong (1991), The diffuse Kalman filter, Annals of Statistics 19, 1073–1083.
"""
