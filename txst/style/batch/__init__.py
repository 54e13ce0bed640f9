"""`txst stylize`: painting a file, or folders and buckets of them with a manifest, here or as a pipeline."""
