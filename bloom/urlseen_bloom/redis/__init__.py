"""The Redis store, for one server or a Cluster."""
