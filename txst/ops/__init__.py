"""Workspace, DVC graph, lineage, registry and gate. Knows nothing of images."""
