"""`txst serve`: an HTTP server for any product, which follows an alias in the registry."""
