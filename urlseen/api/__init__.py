"""The Python API: messages, limits, and `Filter`, `Client` and `AsyncClient`."""
