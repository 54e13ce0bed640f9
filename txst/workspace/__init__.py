"""`txst init` and `txst upgrade`."""
