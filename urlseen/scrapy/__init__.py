"""Scrapy components, switched on by settings alone. docs/scrapy.md lists the settings."""

from urlseen.scrapy.dupefilter import DupeFilter
from urlseen.scrapy.scheduler import Scheduler
from urlseen.scrapy.similar import DuplicateRecords, NearDuplicatePages

__all__ = ["DupeFilter", "DuplicateRecords", "NearDuplicatePages", "Scheduler"]
