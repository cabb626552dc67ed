"""Duplicate records, beside splink and the published methods."""
