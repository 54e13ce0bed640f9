"""MLflow: tracking runs, the model registry, and packaged models."""
