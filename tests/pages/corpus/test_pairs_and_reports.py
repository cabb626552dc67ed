"""`urlseen pages passages`, and the HTML pages of both commands."""

import csv
import itertools
import random

from playwright.sync_api import expect
from selectolax.lexbor import LexborHTMLParser

from tests.support.browser import chromium
from tests.support.processes import run
from tests.support.prose import edited, prose
from tests.support.shards import line
from urlseen import Page
from urlseen.pages import compare


def pairs(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_pairs_come_with_how_much_of_each_is_shared_most_first(command, tmp_path):
    texts = {
        "source": f"{prose(1, 100)} {prose(2, 100)}",
        "alone": prose(3),
        "quoting": f"{prose(4, 150)} {prose(1, 100)[:300]}",
        "=half": prose(2, 100).upper(),
    }
    (tmp_path / "in").write_bytes(b"".join(itertools.starmap(line, texts.items())))
    assert "documents compared: 4; pairs: 2" in command("passages", "in", "--output", "pairs.csv")
    half, quoting = pairs(tmp_path / "pairs.csv")
    assert (half["id"], half["source_id"], half["share"], quoting["id"]) == (
        "'=half",
        "source",
        "1.0",
        "quoting",
    )
    letters = {id: len(text.replace(" ", "")) for id, text in texts.items()}
    assert int(half["letters"]) == letters["=half"]
    assert float(half["source_share"]) == round(letters["=half"] / letters["source"], 4)


def test_the_pairs_are_those_that_comparing_all_finds_with_any_workers(command, tmp_path, monkeypatch):
    generator = random.Random(0)
    texts = [f"{prose(generator.randrange(30), 40)} {prose(-n - 100, 200)}" for n in range(60)]
    for shard in range(3):
        (tmp_path / f"{shard}").write_bytes(
            b"".join(line(n, texts[n]) for n in range(60) if n // 20 == shard)
        )
    assert run("pages", "passages", 0, 1, 2, "--output", "two", "--workers", 2, cwd=tmp_path).returncode == 0
    monkeypatch.setattr("urlseen.corpus.work.PIECE_BYTES", 5000)
    monkeypatch.setattr("urlseen.corpus.passages._PAIRS_AT_ONCE", 5)
    command("passages", "0", "1", "2", "--output", "one")
    found = pairs(tmp_path / "one")
    assert found == pairs(tmp_path / "two")
    assert sorted((int(pair["source_id"]), int(pair["id"])) for pair in found) == [
        (a, b)
        for a, b in itertools.combinations(range(60), 2)
        if compare(Page("b", texts[b]), Page("a", texts[a])).passages
    ]
    most = [max(float(pair["share"]), float(pair["source_share"])) for pair in found]
    assert most == sorted(most, reverse=True)


def test_text_that_many_documents_have_makes_no_pair(command, tmp_path):
    (tmp_path / "in").write_bytes(b"".join(line(n, f"{prose(n % 24)} {prose(99, 50)}") for n in range(25)))
    assert "which is ignored: 25" in command("passages", "in", "--output", "out")
    assert [(pair["id"], pair["source_id"]) for pair in pairs(tmp_path / "out")] == [("24", "0")]
    assert "pairs: 300" in command("passages", "in", "--output", "out", "--max-documents", "25")


def test_the_view_of_a_pair_steps_through_its_passages_and_marks_each_occurrence(command, tmp_path):
    first, second = prose(1, 30), prose(2, 30)
    source = f"{first} 1 {prose(3, 2000)} 2 {first} 3 {prose(4, 2000)} 4 {second}"
    copy = f"{first} 5 {prose(5, 2000)} 6 {second} 7 {prose(6, 500)} 8 {second}"
    (tmp_path / "in").write_bytes(line("<i>source", source) + line("copy", copy))
    command("passages", "in", "--output", "pairs.csv", "--report", "a report#.html")
    with chromium() as browser:
        page = browser.new_page()
        page.goto((tmp_path / "a report#.html").as_uri())
        expect(page.locator("table")).to_contain_text("<i>source")
        page.locator("table a").first.click()
        left, right = (page.locator(".text").nth(n).locator("mark") for n in (0, 1))
        expect(left).to_have_text([first, second, second])
        expect(right).to_have_text([first, first, second])
        expect(page.locator("nav li")).to_have_count(2)
        for link, shown in (("Next", (0, 0)), ("Next", (1, 2)), ("Previous", (0, 0))):
            page.get_by_role("link", name=link, exact=True).click()
            expect(left.nth(shown[0])).to_be_in_viewport()
            expect(right.nth(shown[1])).to_be_in_viewport()


def test_the_report_has_the_largest_clusters_and_the_pairs_nearest_the_threshold(command, tmp_path):
    lines = [line("<b>small", prose(1))] * 2 + [line("large", f"<script> {prose(2)}")] * 9
    lines += [line("above", edited(prose(1), 5)), line("below", edited(prose(2), 9))]
    (tmp_path / "in").write_bytes(b"".join(lines))
    command("dedupe", "in", "--report", "r.html")
    report = LexborHTMLParser((tmp_path / "r.html").read_text())
    assert not report.css("script, b") and "read: 13; dropped: 10; kept: 3" in report.text()
    largest, dropped, kept = ([row.text() for row in table.css("tr")[1:]] for table in report.css("table"))
    assert "large" in largest[0] and "<b>small" in largest[1]
    assert "above" in dropped[0] and "below" in kept[0]
    links = [tmp_path / link.attributes["href"] for link in report.css("a")]
    assert links and all("<mark" in link.read_text() for link in links)


def test_the_reports_fit_a_phone(command, tmp_path):
    ids = [f"https://example.test/{'long' * 30}/{n}" for n in range(2)]
    (tmp_path / "in").write_bytes(b"".join(line(id, prose(1)) for id in ids))
    command("dedupe", "in", "--report", "dedupe.html")
    command("passages", "in", "--report", "passages.html")
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 390, "height": 800})
        for name in ("dedupe.html", "passages.html", "passages-pairs/pair-1.html"):
            page.goto((tmp_path / name).as_uri())
            assert page.evaluate("document.documentElement.scrollWidth") <= 390, name
