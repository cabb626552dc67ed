"""Seed files as people bring them, and the commands that read them through a server."""

import bz2
import gzip
import io
import json
import lzma
import zipfile

import openpyxl
import pytest
from msgspec.structs import replace

from tests.support.processes import run
from urlseen import Client, Filter
from urlseen.files.zstd import zstd

A, B = "https://alder.example/", "https://birch.example/b?size=1&x=2"
LIST = f"{A}\n{B}\n".encode()


def zipped(content, name="inner"):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name, content)
    return buffer.getvalue()


def workbook():
    book = openpyxl.Workbook()
    book.active.append(["Notes, without any URL"])
    for url in (A, B):
        sheet = book.create_sheet()
        for row in (["rank", "page"], [1, url]):
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def sitemap(root="urlset", item="url"):
    items = "".join(f"<{item}><loc>{x.replace('&', '&amp;')}</loc></{item}>" for x in (A, B))
    return (
        f'<?xml version="1.0"?><{root} xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{items}</{root}>'
    )


PACKINGS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": zstd.compress,
    "zip": zipped,
    "utf-16": lambda content: content.decode().encode("utf-16"),
}
SAVED = {
    **{name: pack(LIST) for name, pack in PACKINGS.items()},
    "a header that names no URL": f"origin,rank\n{A},1000\n{B},5000\n".encode(),
    "no header": f"1;{A}\n2;{B}\n".encode(),
    "notes after a tab": f"# Seeds\n{A}\tthe first\n{B}\tthe second\n".encode(),
    "every sheet": workbook(),
    "a JSON array": json.dumps([A, B]).encode(),
    "a sitemap": gzip.compress(sitemap().encode()),
    "CDX": "".join(f"example,x)/ 20240101000000 {x} text/html 200 ABC 1\n" for x in (A, B)).encode(),
    "CDXJ": "".join(f"example,x)/ 20240101000000 {json.dumps({'url': x})}\n" for x in (A, B)).encode(),
}


def new(folder, content, *flags):
    (folder / "seeds").write_bytes(content)
    return run("new", "seeds", "--store", "memory", "--capacity", 100, *flags, cwd=folder)


@pytest.mark.parametrize("kind", SAVED)
def test_every_kind_of_file_gives_the_same_urls(tmp_path, kind):
    result = new(tmp_path, SAVED[kind])
    assert (result.returncode, result.stdout) == (0, LIST.decode()), result.stderr


@pytest.mark.parametrize("kind", PACKINGS)
def test_records_and_corpora_take_the_same_compressions_and_encodings(tmp_path, kind):
    text = "Le café a rouvert lundi après une semaine de tempête, et le premier bac est parti"
    rows = f"{json.dumps({'text': text}, ensure_ascii=False)}\n" * 2
    (tmp_path / "in.jsonl").write_bytes(PACKINGS[kind](rows.encode()))
    for command in ("records", "pages"):
        result = run(command, "dedupe", "in.jsonl", "--output", f"{command}.jsonl", cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        assert json.loads((tmp_path / f"{command}.jsonl").read_bytes()) == {"text": text}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("alder.example\nbirch.example\n", "--domains"),
        (sitemap("sitemapindex", "sitemap"), A),
        (f"from,to\n{A},{B}\n", "Several columns hold URLs"),
        ("WARC/1.0\nWARC-Type: warcinfo\n", "a WARC file"),
        (f"{A} the first\n", "--delimiter space"),
    ],
)
def test_a_run_without_a_url_fails_and_names_the_likely_format(tmp_path, content, cause):
    result = new(tmp_path, content.encode())
    assert (result.returncode, result.stdout) == (1, "")
    assert cause in result.stderr and "Traceback" not in result.stderr


def test_domains_and_a_column_by_its_number(tmp_path):
    assert new(tmp_path, b"1,alder.example\n", "--domains").stdout.split() == [A]
    assert new(tmp_path, f"from,to\n{A},{B}\n".encode(), "--column", 2).stdout.split() == [B]


@pytest.mark.parametrize("kind", ["folder", "redis"])
def test_a_listing_is_read_back_whole(tmp_path, new_store, kind):
    failed, daily, tried, out, posted = (f"https://{x}.example/" for x in ("f", "d", "t", "o", "p"))
    with Filter(tmp_path / "old", capacity=100) as old:
        old.enqueue([failed, daily, tried, out])
        ids = {x.url: [x.id] for x in old.queue.claim().claims}
        old.queue.release(ids[failed], error="gone", fail=True)
        old.queue.done(ids[daily], again_seconds=20_000, outcome="404", payloads=["x" * 5000])
        old.queue.release(ids[tried], error="slow", delay_seconds=9000)
        old.enqueue([A, B], payloads=[{"depth": 2}, None], priority=[3, -1], hosts=["slot", None])
        old.enqueue([A, posted], keys=["a post", "another"], payloads=["body", None], delay_seconds=5000)
        old.enqueue([B], payloads=["other work"], force=True)
        before = [
            replace(x, state="pending", attempts=0, due_seconds=None) if x.url == out else x
            for x in old.queue.entries()
        ]
    listing, store = run("queue", "list", "--json", "--store", tmp_path / "old").stdout, new_store(kind)
    assert run("queue", "add", "--store", store, input=listing).stdout == "queued 9 URLs\n"
    assert run("queue", "add", "--store", store, input=listing).stdout == "queued 0 URLs; 9 seen before\n"

    def facts(entries):
        return sorted(str(replace(x, due_seconds=round(x.due_seconds or 0, -3))) for x in entries)

    with Filter(store) as copy:
        assert facts(copy.queue.entries()) == facts(before)
        assert {(x.state, x.misses, x.interval_seconds) for x in before} >= {("scheduled", 1, 20_000)}
        assert copy.queue.find([A], keys=["a post"])[0].payload == "body"
        assert copy.check_many([A, posted]) == [True, False]  # A post's URL has not been fetched.


LISTED = {"url": A, "host": "a", "state": "failed", "attempts": 2, "priority": 0, "payload": 0, "error": "x"}


@pytest.mark.parametrize(
    ("first", "cause"), [(LISTED | {"attempts": -1}, "attempts"), ({"url": B, "payload": 1}, "host")]
)
def test_a_listing_with_a_wrong_line_is_refused(tmp_path, first, cause):
    result = run("queue", "add", "--store", tmp_path, input=f"{json.dumps(first)}\n{json.dumps(LISTED)}\n")
    assert result.returncode == 1 and "-:1:" in result.stderr and cause in result.stderr


def test_a_listing_may_have_been_through_a_data_frame(tmp_path):
    run("queue", "add", "--store", tmp_path, input=json.dumps(LISTED | {"attempts": 2.0, "visit": None}))
    assert json.loads(run("queue", "list", "--json", "--store", tmp_path).stdout) == LISTED


def test_new_check_and_snapshot_act_through_a_server(serve, tmp_path):
    server = serve("--store", "memory", "--capacity", 100, "--snapshot-dir", tmp_path / "saved")
    through = ("--server", server.url)
    result = run("new", *through, input=f"{A}\njunk\n{A.upper()}#top\n")
    assert (result.stdout, "-:2: skipped" in result.stderr) == (f"{A}\n", True)
    assert run("check", *through, input=LIST.decode()).stdout == f"{B}\n"
    assert run("check", "--seen", *through, input=LIST.decode()).stdout == f"{A}\n"
    assert server.post("/check", {"urls": [A, B]})["seen"] == [True, False]
    with Client(server.url, "shop") as shop:
        shop.create()
    assert len(run("snapshot", *through).stdout.split()) == 2
    assert sorted(x.name.split("-")[0] for x in (tmp_path / "saved").glob("*.snapshot")) == [
        "default",
        "shop",
    ]


def test_a_bare_snapshot_backs_up_every_filter_that_can_be_read(tmp_path):
    for name in ("broken", "default", "shop"):
        Filter(tmp_path / "urlseen-data", name, capacity=100).close()
    (tmp_path / "urlseen-data/broken.bloom").write_bytes(b"junk")
    result = run("snapshot", cwd=tmp_path)
    assert (result.returncode, len(result.stdout.split())) == (1, 2) and "broken" in result.stderr
    assert "include broken, shop" in run("snapshot", "one.snapshot", cwd=tmp_path).stderr
    assert len(run("snapshot", "--filter", "shop", cwd=tmp_path).stdout.split()) == 1
