"""The computations and figures that only the two papers' reproductions use."""
