"""Source layouts, curation, shards, contracts and training streams."""
