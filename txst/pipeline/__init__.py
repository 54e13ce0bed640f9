"""A pipeline run for any product: planning, registering, the gate, collections and upgrades."""
