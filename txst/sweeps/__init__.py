"""Hyperparameter sweeps: trials that share the stages above them, and are ranked on a validation split."""
