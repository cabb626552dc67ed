"""python -m tests.support.crawlee_worker SITE OUTPUT [SERVER FILTER]: a Crawlee crawler as users write it.

Without a server it uses Crawlee's own queue. Each page's URL is appended to OUTPUT.
"""

import asyncio
import os
import sys

from crawlee import ConcurrencySettings
from crawlee.crawlers import ParselCrawler

from urlseen.crawlee import RequestManager

CONCURRENCY = 8


async def main(site, output, *address):
    lease_seconds = float(os.environ.get("LEASE_SECONDS", 2))
    crawler = ParselCrawler(
        request_manager=RequestManager(*address, lease_seconds=lease_seconds) if address else None,
        # Fixed, since Crawlee would otherwise follow the machine's load.
        concurrency_settings=ConcurrencySettings(CONCURRENCY, CONCURRENCY, desired_concurrency=CONCURRENCY),
    )

    @crawler.router.default_handler
    async def page(context):
        await context.enqueue_links()
        with open(output, "a") as stored:
            stored.write(context.request.url + "\n")

    await crawler.run([site])


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
