"""Moving whole filters: snapshots, copies and set operations, all as one stream of frames."""
