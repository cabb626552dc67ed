"""The storage that pages and records share, on SQLite or Redis. Not part of the public API."""
