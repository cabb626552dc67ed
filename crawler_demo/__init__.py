"""A crawler built on urlseen's public client. Run it with `python -m crawler_demo`."""
