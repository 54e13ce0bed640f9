"""Watching a model's pipeline: its status, its trend over versions, and word of each run."""
