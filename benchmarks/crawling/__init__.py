"""Crawls of Python's manual on loopback, beside Scrapy's own scheduler and scrapy-redis."""
