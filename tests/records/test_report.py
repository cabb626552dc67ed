import math
import re
from pathlib import Path

import pytest

from benchmarks.records.tables import generate
from tests.records.tables import ABBREVIATED, HEADER, SHOPS, clusters, save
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
    save("in.csv", ABBREVIATED)
    command("dedupe in.csv --report report.html --threshold 0.7 --merge likely")
    page = show("report.html")
    assert page.locator("dd").all_inner_texts() == ["7", "5", "2", "2", "0", "0.70"]
    assert sorted(page.locator("section td:first-child").all_inner_texts()) == sorted(HEADER)
    assert "threshold 0.70" in page.locator("svg").text_content()
    assert page.locator("svg rect").count() >= 1
    marks = page.locator("#matches mark").all_inner_texts()
    assert {"Street", "St", "Road", "Rd"} <= set(marks) and "Harbour" not in marks
    captions = page.locator("#matches caption").all_inner_texts()
    assert len(captions) == 2 and captions == sorted(captions)


def test_every_row_of_every_cluster_can_be_reached(command, show):
    table = generate("shops", 1200, 0.5)
    save("in.csv", table.rows + table.rows[:1] * 20, table.names)
    command("dedupe in.csv --report report.html --clusters clusters.csv --merge likely")
    page, labels = show("report.html"), clusters()
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    shown = re.findall(r"^(\d+)( kept)?[:\t]", page.locator("#matches").inner_text(), re.MULTILINE)
    merged = [row for row, label in enumerate(labels) if labels.count(label) > 1]
    assert sorted(int(row) for row, _ in shown) == merged
    assert sum(bool(kept) for _, kept in shown) == len({labels[row] for row in merged}) > 300


def test_the_doubtful_row_of_a_large_cluster_comes_first(command, show):
    save("in.csv", [*SHOPS[:1] * 12, *SHOPS[1:]])
    command("dedupe in.csv --report report.html")
    table = show("report.html").locator("#matches .group", has_text="Heron")
    assert table.locator("tr:not(.terms) th:first-child").all_inner_texts()[1:3] == ["0 kept", "13"]
    assert table.locator("summary").inner_text() == "Further rows: 5"


def test_likely_duplicates_are_listed_with_their_ids(command, show):
    save("in.csv", [[f"shop-{n}", *row] for n, row in enumerate(ABBREVIATED)], ["id", *HEADER])
    command("dedupe in.csv --report report.html")
    page = show("report.html")
    assert page.locator("#matches .group").count() == 0
    table = page.locator("#likely .group", has_text="Heron").inner_text()
    assert all(part in table for part in ("0 kept", "2 kept", "shop-0", "shop-2"))


def test_a_long_cell_shows_the_part_that_differs(command, show):
    about = "A long account of the shop and all that it sells. " * 20
    rows = [[*SHOPS[0], about + end] for end in ("Shut on Mondays.", "Shut on Fridays.")]
    save("in.csv", rows + [[*row, row[0]] for row in SHOPS[3:]], [*HEADER, "about"])
    command("dedupe in.csv --report report.html")
    assert show("report.html").locator("#likely mark").all_inner_texts() == ["Mondays", "Fridays"]


def test_each_row_names_the_row_through_which_it_joined_and_the_caption_the_weakest(command, show):
    table = generate("people", 400, 0.7)
    save("in.csv", table.rows, table.names)
    command("dedupe in.csv --report report.html --merge likely")
    page = show("report.html")
    groups = [text for text in page.locator("#matches .group:visible").all_inner_texts() if "Weakest" in text]
    assert len(groups) > 5
    for text in groups:
        scores, through = zip(*re.findall(r"scores ([\d.]+) with row (\d+)", text), strict=True)
        assert f"Weakest merge {min(scores)}" in text and float(min(scores)) >= 0.53
        assert "Further" in text or set(through) <= set(re.findall(r"^\d+", text, re.MULTILINE))


def test_the_pairs_kept_apart_are_from_both_sides_of_the_threshold(command, show):
    table = generate("people", 700, 0.7)
    save("in.csv", table.rows, table.names)
    command("dedupe in.csv --report report.html")
    scores = [
        float(text.split()[1]) for text in show("report.html").locator("#misses caption").all_inner_texts()
    ]
    assert len(scores) == 50 and min(scores) < 0.53 < max(scores)


def test_a_near_miss_shows_the_column_that_kept_it_apart(command, show):
    boots = [["Trailhead Walking Boot", "Fellside", size] for size in ("9", "10")]
    save("in.csv", boots, ["name", "maker", "size"])
    command("dedupe in.csv --report report.html")
    terms = show("report.html").locator("#misses .terms")
    name, maker, size, prior = (float(x.replace("−", "-")) for x in terms.locator("td").all_inner_texts())
    assert name > maker > 0 > size
    score = float(terms.locator("th").inner_text().split()[1])
    assert score == pytest.approx(1 / (1 + math.exp(-(name + maker + size + prior) / 3)), abs=0.02)


def test_scores_that_were_not_counted_are_shaded_and_not_drawn_as_a_valley(command, show):
    save("in.csv")
    command("dedupe in.csv --report report.html --method iwm")
    assert show("report.html").locator(".uncounted").evaluate("shade => shade.getBBox().width") == 0.8 * 500


@pytest.mark.parametrize("arguments", ["dedupe <b>.csv", "link <b>.csv <b>.csv"])
def test_markup_stays_text(command, show, arguments):
    save("<b>.csv", [[row[0] + MARKUP, *row[1:], "x"] for row in SHOPS], [MARKUP, *HEADER[1:], "<i>"])
    command(f"{arguments} --report report.html")
    page = show("report.html")
    assert page.locator("img, script, b, i").count() == 0
    assert page.title().startswith("<b>.csv")
    assert MARKUP in page.locator(".group td").first.inner_text()
