"""Kubeflow: running the pipeline on this machine or on a cluster."""
