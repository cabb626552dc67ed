"""The queue of URLs that were answered "new" and are not yet fetched."""
