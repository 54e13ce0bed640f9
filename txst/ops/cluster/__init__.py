"""Running on Kubeflow, where tasks share no disk."""
