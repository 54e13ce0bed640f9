"""Training any torch model: the loop, ranks, hardware, checkpoints and launching."""
