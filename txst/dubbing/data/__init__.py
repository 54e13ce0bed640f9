"""From delivered scripts to a manifest of lines with their splits."""
