"""From production back to training: usage reports from the server's record, adopted prompts, and canaries."""
