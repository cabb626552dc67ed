"""Deduplicating a whole crawl."""
