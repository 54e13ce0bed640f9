"""What the training methods share: the two stages, the losses, the critic and the optimizer."""
