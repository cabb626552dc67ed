"""Measurements of urlseen beside its peers. docs/benchmarks.md says how to run them."""
