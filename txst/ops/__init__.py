"""The outside tools, one folder each. Nothing here knows what is being trained."""
