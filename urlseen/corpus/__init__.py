"""Whole crawls on disk, in stages that read and write files. docs/corpus.md describes them."""

from urlseen.api import extras

extras.require("pages")
