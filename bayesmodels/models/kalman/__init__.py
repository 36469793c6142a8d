"""Linear Gaussian state-space models, whose states the Kalman filter integrates out."""
