"""Fine-tuning a translation model on the corpus."""
