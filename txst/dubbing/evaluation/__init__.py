"""Scores, the corpus analysis, the report and the gate."""
