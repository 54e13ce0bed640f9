"""Small helpers that know nothing of pipelines: printing, pages, files and stored records."""
