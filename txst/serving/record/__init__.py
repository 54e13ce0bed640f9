"""The server's record of requests and ratings. It never has a photo or an address."""
