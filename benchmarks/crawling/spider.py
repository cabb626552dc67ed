"""The spider that every Scrapy contender runs."""

import json

import scrapy


class Manual(scrapy.Spider):
    name = "manual"

    def __init__(self, sites, output):
        self.sites, self.output = tuple(sites.split()), output
        super().__init__(start_urls=[site + "/index.html" for site in self.sites])

    def parse(self, response):
        yield {"url": response.url, "status": response.status}
        targets = dict.fromkeys(link.partition("#")[0] for link in response.selector.root.xpath("//a/@href"))
        for url in map(response.urljoin, targets):
            if url.startswith(self.sites) and url.endswith(".html"):
                yield scrapy.Request(url)


class Store:
    """Writes each item at once, so that no contender loses one in a buffer."""

    @classmethod
    def from_crawler(cls, crawler):
        store = cls()
        store.output = crawler.spider.output
        return store

    def process_item(self, item):
        with open(self.output, "a") as output:
            output.write(json.dumps(item) + "\n")
        return item
