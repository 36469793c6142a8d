"""Linear Gaussian state-space models.

    s[t + 1] = A[t] s[t] + c[t] + noise with covariance Q[t]
    y[t]     = B[t] s[t] + d[t] + noise with covariance R[t]

s[0], before its observation, has mean a0 and covariance P0. `likelihood` is the covariance
filter with its adjoint: it is the faster, and serves samplers and optimisers. `square_root` is the
square-root filter and smoother: it is the more accurate, and gives the states.

Reference: Durbin and Koopman, Time Series Analysis by State Space Methods, chapters 4 to 7.
"""
