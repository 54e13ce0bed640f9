"""Registered versions: their files, model cards, verdicts and withdrawal."""
