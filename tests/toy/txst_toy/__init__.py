"""A third product, for the tests: it learns the mean of some numbers."""
