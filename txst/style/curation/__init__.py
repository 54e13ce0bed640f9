"""From collections of pictures to manifests and shards: decoding, duplicates and splits."""
