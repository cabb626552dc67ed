"""Drives a server, and measures its speed and whether it keeps its promises."""
