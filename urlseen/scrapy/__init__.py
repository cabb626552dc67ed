"""Scrapy components, switched on by settings alone. docs/scrapy.md lists the settings."""

from urlseen.scrapy import command

command.require_supported_scrapy()

from urlseen.scrapy.dupefilter import DupeFilter  # noqa: E402
from urlseen.scrapy.scheduler import Scheduler  # noqa: E402
from urlseen.scrapy.similar import DuplicateRecords, NearDuplicatePages  # noqa: E402

__all__ = ["DupeFilter", "DuplicateRecords", "NearDuplicatePages", "Scheduler"]
