"""The translation model, and the files stored with it."""
