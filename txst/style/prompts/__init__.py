"""Reading a prompt: styles' names, weights, and CLIP's tokens."""
