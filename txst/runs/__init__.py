"""A pipeline run: what is stale, warm starts, reproducing a version, and checking the set-up."""
