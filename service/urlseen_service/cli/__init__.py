"""The `urlseen` command."""
