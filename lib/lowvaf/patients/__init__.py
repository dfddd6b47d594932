"""Samples of one person, taken together: identity, contamination, residual disease and time courses."""
