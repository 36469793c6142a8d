"""The best answer within reach for any joint density: by quadrature, or importance sampling."""
