"""With --store, the same input gives the same result, however it is named."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest

from tests.support.processes import run
from tests.support.prose import prose
from tests.support.shards import clusters, contents, line
from urlseen import Filter

KEPT = line(1, prose(1)) + b"".join(
    json.dumps(row).encode() + b"\n" for row in ({"text": prose(2)}, {"html": f"<nav>x</nav><p>{prose(3)}"})
)


@pytest.fixture
def may(tmp_path):
    (tmp_path / "crawl").mkdir()
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "crawl/may.jsonl").write_bytes(KEPT * 2)
    (tmp_path / "link").symlink_to("crawl")


def test_the_same_file_is_known_from_anywhere_and_a_copy_is_not(command, may, tmp_path):
    def kept(name, output="out.jsonl"):
        command("dedupe", name, "--store", "store", "--output", output)
        return (tmp_path / output).read_bytes()

    for name in ("crawl/may.jsonl", "elsewhere/../crawl/may.jsonl", "link/may.jsonl", "crawl"):
        assert kept(name) == KEPT
    shutil.copy(tmp_path / "crawl/may.jsonl", tmp_path / "june.jsonl")
    assert kept("june.jsonl", "june-out.jsonl") == b""
    shutil.move(tmp_path / "crawl/may.jsonl", tmp_path / "moved.jsonl")
    assert kept("moved.jsonl") == KEPT


def test_a_store_of_the_first_release_still_matches(command, may, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/a.html").write_bytes(page := f"<p>{prose(4)}".encode())
    for name in ("crawl/may.jsonl", "site"):
        command("dedupe", name, "--store", "today")
    # It left no notes on its inputs, and stored their paths as they were typed.
    with Filter(tmp_path / "today") as today, Filter(tmp_path / "store") as old:
        index = today._engine.data.index("pages")
        with index.reading() as view, old._engine.data.index("pages").writing() as transaction:
            transaction.require(view.parameters)
            for entry in view.entries(range(1, view.last_number + 1)).values():
                id = entry.id.replace("/crawl/", "/elsewhere/../link/").replace("/site", "/elsewhere/../site")
                if not id.startswith("\t"):
                    assert id != entry.id
                    transaction.put(msgspec.structs.replace(entry, id=id))
    (tmp_path / "new.jsonl").write_bytes(line(9, prose(3)) + line(10, prose(4)))
    for _ in range(2):
        command("dedupe", "crawl", "site", "new.jsonl", "--store", "store", "--output-dir", "out")
        assert contents(tmp_path / "out") == {"may.jsonl": KEPT, "new.jsonl": b"", "site/a.html": page}


@pytest.mark.parametrize("kind", ["folder", "redis"])
def test_a_new_store_keeps_the_same_pages_and_the_server_counts_them(crawl, tmp_path, new_store, serve, kind):
    store, shards = new_store(kind), sorted(crawl.folder.iterdir())[:2]
    flags = ["--store", store, "--no-passages", "--clusters", tmp_path / "c", "--workers", 2]
    assert run("pages", "dedupe", *shards, *flags).returncode == 0
    assert clusters(tmp_path / "c") == crawl.clusters[:500]
    assert serve("--store", store).get("/stats")["pages"] == len({kept for _, kept in crawl.clusters[:500]})


def pages(numbers):
    return b"".join(line(number, prose(number)) for number in numbers)


def kept_from(command, folder, content, output, status=0):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "part.jsonl").write_bytes(content)
    told = command("dedupe", folder, "--store", "store", "--output-dir", output, status=status)
    return told if status else Path(output, "part.jsonl").read_bytes()


@pytest.mark.parametrize(("folder", "output"), [("retry", "out"), ("crawl", "out"), ("crawl", "other")])
def test_a_repaired_shard_keeps_all_its_pages(command, folder, output):
    whole = pages(range(10))
    kept_from(command, "crawl", whole[: len(whole) * 2 // 3], "out", status=1)
    for _ in range(2):
        assert kept_from(command, folder, whole, output) == whole


@pytest.mark.parametrize("january_is_moved_away", [False, True])
def test_the_next_crawl_in_the_same_folder_is_another_input(command, january_is_moved_away):
    kept_from(command, "crawl", pages(range(10)), "january")
    if january_is_moved_away:
        shutil.move("january", "archive")
    for _ in range(2):
        assert kept_from(command, "crawl", pages(range(5, 15)), "february") == pages(range(10, 15))
    assert kept_from(command, "crawl", pages(range(10)), "january") == pages(range(10))


@pytest.mark.parametrize("folder", ["crawl", "next"])
def test_output_that_the_store_counts_on_is_not_overwritten(command, folder):
    kept_from(command, "crawl", pages(range(10)), "out")
    assert "The store counts on" in kept_from(command, folder, pages(range(5, 15)), "out", status=1)
    assert contents(Path("out")) == {"part.jsonl": pages(range(10))}
    assert kept_from(command, folder, pages(range(5, 15)), "other") == pages(range(10, 15))


def test_a_copy_of_a_folder_does_not_empty_the_output_of_its_original(command):
    for name in ("site", "mirror"):
        Path(name).mkdir()
        Path(name, "a.txt").write_text(prose(1))
        command("dedupe", name, "--store", "store", "--output-dir", "out")
        assert contents(Path("out")) == {"a.txt": prose(1).encode()}
