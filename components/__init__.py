"""The Kubeflow components. Each runs in its own container, and only calls into txst."""
