"""The HTTP service and the `urlseen` command. Internal to urlseen."""
