"""Painting with a trained model. Needs no DVC, Kubeflow or workspace."""
