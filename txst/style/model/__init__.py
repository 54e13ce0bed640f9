"""The networks and losses, in plain torch."""
