"""One module for each family of HTTP routes."""
