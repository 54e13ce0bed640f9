"""Reading what people deliver: folders, archives, buckets, tables and text."""
