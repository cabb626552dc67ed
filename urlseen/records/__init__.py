"""Have we seen this record? Duplicate rows in a table, between two tables, or one record at a time."""

# ruff: noqa: E402
from urlseen.api import extras

extras.require("records")

from urlseen.records.batch import Clusters, Link, Links, dedupe, link
from urlseen.records.online import RecordIndex
from urlseen.records.settings import RecordSettings

__all__ = ["Clusters", "Link", "Links", "RecordIndex", "RecordSettings", "dedupe", "link"]
