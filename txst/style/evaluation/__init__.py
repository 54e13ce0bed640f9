"""The judge, the metrics and the report."""
