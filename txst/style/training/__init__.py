"""One training loop, and the three stages that run on it."""
