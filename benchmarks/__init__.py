"""Measurements of urlseen beside its peers. `python -m benchmarks --help` runs them."""
