"""`txst data add` for pictures: finding each file's artist in folders, file names and tables."""
