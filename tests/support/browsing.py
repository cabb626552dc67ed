"""A spider that renders its pages with scrapy-playwright."""

from typing import ClassVar

from scrapy_playwright.page import PageMethod

from tests.support import carried, spiders


async def title_of(page):
    return await page.title()


class Browses(spiders.Follow):
    name = "browses"
    custom_settings: ClassVar = {
        "DOWNLOAD_HANDLERS": {"http": "scrapy_playwright.handler.ScrapyPlaywrightDownloadHandler"},
        "URLSEEN_CLASSES": [f"{__name__}.title_of"],
    }

    def request(self, response, link):
        steps = [PageMethod("click", "button", timeout=20_000), PageMethod(title_of), PageMethod(self.count)]
        meta = {"playwright": True, "playwright_include_page": True, "playwright_page_methods": steps}
        return response.follow(link, self.rendered, meta=meta, cb_kwargs={"values": carried.VALUES})

    async def count(self, page):
        return await page.locator("button").count()

    async def rendered(self, response, values):
        await response.meta["playwright_page"].close()
        yield {
            "path": spiders.path_of(response),
            "text": response.css("button::text").get(),
            "results": [step.result for step in response.meta["playwright_page_methods"]],
            "is_intact": values == carried.VALUES,
        }
