"""The reports show why each page was dropped or paired, in a real browser."""

import csv

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium
from tests.support.processes import run
from tests.support.prose import edited, prose
from tests.support.shards import line


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def show(browser, tmp_path):
    page = browser.new_page(viewport={"width": 390, "height": 800})

    def show(name):
        page.goto((tmp_path / name).as_uri())
        return page

    yield show
    page.close()


def write(path, texts):
    path.write_bytes(b"".join(line(id, text) for id, text in texts.items()))


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_boilerplate_beside_a_match_does_not_count(command, tmp_path):
    task, sentence, copied = prose(0, 300), prose(100, 15), prose(101, 100)
    essays = {f"essay{n}": f"{task} {prose(n + 1, 300)}" for n in range(21)}
    essays |= {f"sentence{n}": f"{task} {sentence} {prose(n + 30, 300)}" for n in range(2)}
    essays |= {f"copier{n}": f"{task} {prose(n + 40, 200)} {copied}" for n in range(2)}
    write(tmp_path / "in", essays)
    command("passages", "in", "--output", "pairs.csv")
    first, second = rows(tmp_path / "pairs.csv")
    assert (first["id"], second["id"]) == ("copier1", "sentence1")
    assert float(second["share"]) < 0.1 < float(first["share"])


def test_passages_inside_and_across_others_are_all_marked_and_stepped_through(command, tmp_path, show):
    a, b, c, d = (prose(n, 40) for n in range(4))
    far = [f"{n} {prose(10 + n, 600)} {n}" for n in range(5)]
    source = f"{a} {b} {c} {far[0]} {c} {d} {far[1]}"
    write(tmp_path / "in", {"source": source, "copy": f"{far[2]} {a} {b} {c} {d} {far[3]} {b} {far[4]} {b}"})
    command("passages", "in", "--report", "report.html")
    page = show("report.html")
    expect(page.get_by_role("link", name="view")).to_be_in_viewport(ratio=1)
    page.get_by_role("link", name="view").click()
    expect(page.locator("nav li")).to_have_count(3)
    panes = page.locator(".text").all()
    page.get_by_role("link", name="Next", exact=True).focus()
    for number in (1, 2, 3):
        page.keyboard.press("Enter")
        expect(page.locator("output")).to_have_text(f"Passage {number} of 3")
        for pane in panes:
            expect(pane.locator(f"mark.p{number}.current").first).to_be_in_viewport()
    repeated = panes[0].locator("mark").last
    repeated.click()
    expect(repeated).to_be_in_viewport()
    page.go_back()
    expect(page.locator("h1")).to_have_text("Shared passages")
    assert page.url.endswith("/report.html")


def test_a_report_without_pairs_says_so(command, tmp_path, show):
    write(tmp_path / "in", {"a": prose(1), "b": prose(2)})
    command("passages", "in", "--report", "report.html")
    expect(show("report.html").locator("body")).to_contain_text("No two documents share a passage.")


def test_a_cluster_opens_to_every_copy_and_a_view_says_which_was_dropped(command, tmp_path, show):
    write(
        tmp_path / "in",
        {"first": prose(1), **{f"copy{n}": f"{prose(1)} {prose(n + 2, 3)}" for n in range(30)}},
    )
    command("dedupe", "in", "--report", "report.html", "--clusters", "clusters.csv")
    page = show("report.html")
    page.locator("#clusters summary").click()
    links = page.locator("#clusters li a")
    expect(links).to_have_count(30)
    shown = float(links.first.inner_text())
    assert shown == pytest.approx(
        min(float(x["similarity"]) for x in rows(tmp_path / "clusters.csv")[1:]), abs=1e-3
    )
    links.last.click()
    expect(page.locator("section h2")).to_contain_text(["dropped copy", "kept first"])
    page.go_back()
    expect(links.last).to_be_in_viewport()


def test_views_come_from_the_stored_texts(command, tmp_path, show):
    write(tmp_path / "may", {"old": prose(1)})
    write(tmp_path / "june", {"new": edited(prose(1), 2)})
    command("dedupe", "may", "--store", "store", "--output", "may.jsonl")
    command("dedupe", "june", "--store", "store", "--report", "report.html")
    page = show("report.html")
    page.locator(".pairs a").first.click()
    expect(page.locator(".text").last).to_have_text(prose(1))


def test_the_figures_of_a_view_agree_with_each_other_and_with_the_terminal(tmp_path, show):
    def compare(a, b, *flags):
        (tmp_path / "a.txt").write_text(a)
        (tmp_path / "b.txt").write_text(b)
        printed = run(
            "pages", "compare", "a.txt", "b.txt", "--html", "view.html", *flags, cwd=tmp_path
        ).stdout
        page = show("view.html")
        assert page.locator("h1").inner_text().lower() == printed.splitlines()[0]
        return printed, page.locator("main").inner_text()

    short = "The ferry left at dawn today"
    for shown in compare(short, short):
        assert "0.0%" not in shown.replace("100.0%", "")
    figure = float(compare(prose(1), edited(prose(1), 3))[0].split()[1])
    for threshold in (figure - 1e-5, figure, figure + 1e-5):
        printed, _ = compare(prose(1), edited(prose(1), 3), "--threshold", threshold)
        assert (float(printed.split()[1]) < threshold) == ("below the threshold" in printed)
