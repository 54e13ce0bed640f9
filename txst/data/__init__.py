"""A workspace's collections: their index, adding and sharing them, and the inbox."""
