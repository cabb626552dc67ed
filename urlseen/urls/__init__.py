"""The URL rules, and batches of URLs on their way to a filter."""
