"""The style product behind `txst serve`: its routes and its page."""
