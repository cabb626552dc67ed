from pathlib import Path

import pytest

from tests.records.tables import HEADER, SHOPS, save
from tests.support.browser import chromium

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>{{ 7 * 7 }}'


@pytest.fixture(scope="module")
def show():
    def opened(name):
        page.goto(Path(name).resolve().as_uri())
        return page

    with chromium() as browser:
        page = browser.new_page()
        yield opened


def test_the_page_has_weights_the_threshold_and_marked_differences(command, show):
    save("in.csv")
    command("dedupe in.csv --report report.html --threshold 0.7")
    page = show("report.html")
    assert page.locator("dd").all_inner_texts() == ["7", "5", "2", "2", "0.70"]
    assert sorted(page.locator("section td:first-child").all_inner_texts()) == sorted(HEADER)
    assert "threshold 0.70" in page.locator("svg").text_content()
    assert page.locator("svg rect").count() >= 2
    marks = page.locator(".group mark").all_inner_texts()
    assert {"Street", "St", "Road", "Rd"} <= set(marks) and "Harbour" not in marks
    captions = page.locator("caption").all_inner_texts()
    assert len(captions) == 2 and captions == sorted(captions)


@pytest.mark.parametrize("arguments", ["dedupe <b>.csv", "link <b>.csv <b>.csv"])
def test_markup_stays_text(command, show, arguments):
    save("<b>.csv", [[row[0] + MARKUP, *row[1:], "x"] for row in SHOPS], [MARKUP, *HEADER[1:], "<i>"])
    command(f"{arguments} --report report.html")
    page = show("report.html")
    assert page.locator("img, script, b, i").count() == 0
    assert page.title().startswith("<b>.csv")
    assert MARKUP in page.locator(".group td").first.inner_text()
