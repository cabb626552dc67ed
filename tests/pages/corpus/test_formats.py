"""Each shard comes out under its own name, in its own format."""

import bz2
import datetime
import gzip
import lzma
import zlib

import brotlicffi
import pyarrow
import pyarrow.parquet
import pytest

from tests.support.processes import run
from tests.support.prose import prose
from tests.support.shards import chunked, clusters, contents, line, record, response
from urlseen.files.compression import zstd

CODECS = {".gz": gzip, ".zst": zstd, ".bz2": bz2, ".xz": lzma}
PAGE = f"<p>{prose(1)}".encode()
ITEMS = {
    "jsonl": line,
    "warc": lambda id, text: response(id, f"<p>{text}".encode()),
    "warc.wet": lambda id, text: record("conversion", id, text.encode(), "Content-Type: text/plain"),
}


@pytest.mark.parametrize("ending", CODECS)
def test_a_folder_of_shards_counts_in_the_order_of_their_names(command, tmp_path, ending):
    kept = {}
    for number, (kind, item) in reversed(list(enumerate(ITEMS.items(), 1))):
        path = tmp_path / f"in/{number}/part.{kind}{ending}"
        path.parent.mkdir(parents=True)
        items = [item(f"{number}-{seed}", prose(seed)) for seed in (number, number - 1, number)]
        path.write_bytes(b"".join(map(CODECS[ending].compress, items)))
        kept[f"{number}/{path.name}"] = b"".join(items[: 2 if number == 1 else 1])
    command("dedupe", "in", "--output-dir", "out")
    assert {name: CODECS[ending].decompress(x) for name, x in contents(tmp_path / "out").items()} == kept


@pytest.mark.parametrize("codec", ["zstd", "snappy", "none", "lz4"])
def test_parquet_keeps_its_other_columns_and_its_codec(command, tmp_path, codec):
    rows = [
        {"id": n, "Text": prose(n % 400, 20), "meta": {"tags": [str(n)]}, "on": datetime.date(2020, 1, 1)}
        for n in range(1000)
    ] + [{"id": 1000}]
    table = pyarrow.Table.from_pylist(rows).replace_schema_metadata({"origin": "test"})
    for name in ("a.parquet", "b.parquet"):
        pyarrow.parquet.write_table(table, tmp_path / name, row_group_size=300, compression=codec)
    command("dedupe", "a.parquet", "b.parquet", "--output-dir", "out")
    first, second = (pyarrow.parquet.ParquetFile(tmp_path / f"out/{name}.parquet") for name in "ab")
    assert first.read().to_pylist() == table.take([*range(400), 1000]).to_pylist()
    assert second.read()["id"].to_pylist() == [1000]
    original = pyarrow.parquet.ParquetFile(tmp_path / "a.parquet")
    assert first.schema_arrow.equals(original.schema_arrow, check_metadata=True)
    assert len({file.metadata.row_group(0).column(1).compression for file in (first, original)}) == 1


def test_shards_with_one_name_keep_their_folders(command, tmp_path):
    for month in ("may", "june"):
        (tmp_path / month).mkdir()
        (tmp_path / month / "0.jsonl").write_bytes(line(1, prose(1)))
    command("dedupe", "may", "june", "may/0.jsonl", "--output-dir", "out")
    assert contents(tmp_path / "out") == {"may/0.jsonl": line(1, prose(1)), "june/0.jsonl": b""}


def test_standard_input_is_read_like_a_file(tmp_path):
    piped = gzip.compress(line(1, prose(1)) + line(2, prose(1)))
    ran = run("pages", "dedupe", "-", "--output", "-", input=piped, text=False, cwd=tmp_path)
    assert ran.stdout == line(1, prose(1))
    run("pages", "dedupe", "-", "--output-dir", "out", input=piped, text=False, cwd=tmp_path)
    assert gzip.decompress((tmp_path / "out/stdin.jsonl.gz").read_bytes()) == line(1, prose(1))


@pytest.mark.parametrize(
    ("flag", "name", "advice"),
    [
        ("--output", "kept.parquet", "end its name in .jsonl"),
        ("--output", "kept.warc.gz", "end its name in .jsonl"),
        ("--output", "kept.jsonl.7z", "end its name in .jsonl"),
        ("--clusters", "c.xlsx", "end its name in .csv"),
        ("--report", "r.pdf", "end its name in .html"),
        ("--report", "nowhere/r.html", "does not exist"),
        ("--output-dir", ".", "is also an input"),
    ],
)
def test_an_output_that_cannot_be_what_its_name_says_is_refused(command, tmp_path, flag, name, advice):
    (tmp_path / "in.jsonl").write_bytes(line(1, prose(1)) * 2)
    assert advice in command("dedupe", "in.jsonl", flag, name, status=1)
    assert [path.name for path in tmp_path.iterdir()] == ["in.jsonl"]


def test_an_ending_decides_the_compression_and_the_separator(command, tmp_path):
    (tmp_path / "in.gz").write_bytes(gzip.compress(line(1, prose(1)) + line(2, prose(1))))
    command("dedupe", "in.gz", "--output", "kept.jsonl.zst", "--clusters", "c.tsv.gz")
    assert zstd.decompress((tmp_path / "kept.jsonl.zst").read_bytes()) == line(1, prose(1))
    assert (
        gzip.decompress((tmp_path / "c.tsv.gz").read_bytes())
        == b"id\tcluster\tsimilarity\r\n1\t1\t\r\n2\t1\t1.000\r\n"
    )


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (PAGE, ["Transfer-Encoding: chunked", "Content-Encoding: gzip"]),
        (PAGE, ["Content-Encoding: br"]),
        (PAGE, ["Content-Encoding: UTF-8"]),
        (chunked(PAGE), []),
        (chunked(PAGE).removesuffix(b"0\r\n\r\n"), ["Transfer-Encoding: Chunked"]),
        (gzip.compress(PAGE), []),
        (gzip.compress(PAGE), ["Transfer-Encoding: gzip, chunked"]),
        (gzip.compress(gzip.compress(PAGE)) + b"\n", ["Content-Encoding: gzip"]),
        (zlib.compress(PAGE, wbits=-15), ["Content-Encoding: deflate"]),
        (chunked(zstd.compress(PAGE)), ["Content-Encoding: zstd"]),
        (brotlicffi.compress(PAGE), ["X-Crawler-Content-Encoding: br"]),
    ],
    ids=range(11),
)
def test_a_body_is_read_as_it_is_stored_whatever_its_headers_say(command, tmp_path, body, headers):
    (tmp_path / "in.warc").write_bytes(response("a", PAGE) + response("b", body, *headers))
    command("dedupe", "in.warc", "--clusters", "c", "--threshold", "1")
    assert [cluster for _, cluster in clusters(tmp_path / "c")] == ["http://example.test/a"] * 2


def test_a_cut_body_is_kept_and_never_stands_for_the_whole(command, tmp_path):
    cut = response("a", gzip.compress(PAGE)[:-30], "Content-Encoding: gzip")
    (tmp_path / "in.warc").write_bytes(cut + response("b", PAGE))
    assert "damaged or cut short. Kept" in command("dedupe", "in.warc", "--output", "out.warc")
    assert (tmp_path / "out.warc").read_bytes() == cut + response("b", PAGE)


def capture(name):
    """Return a request, its response and their metadata."""
    return (
        record(
            "request", name, b"GET /", f"WARC-Record-ID: <ask:{name}>", f"WARC-Concurrent-To: <got:{name}>"
        )
        + response(
            name,
            PAGE,
            warc=[f"WARC-Record-ID: <got:{name}>", f"WARC-Payload-Digest: x:{name}", "WARC-Date: 1"],
        )
        + record("metadata", name, b"via: x", f"WARC-Record-ID: <on:{name}>", f"WARC-Refers-To: <ask:{name}>")
    )


@pytest.mark.parametrize(
    "reference",
    [
        ["WARC-Refers-To: <got:c>"],
        ["WARC-Refers-To-Target-URI: http://example.test/c", "WARC-Refers-To-Date: 1"],
        ["WARC-Payload-Digest: x:c"],
    ],
)
def test_every_reference_in_the_output_resolves_across_shards(command, tmp_path, reference):
    revisit = record("revisit", "later", b"", *reference)
    (tmp_path / "1.warc").write_bytes(capture("a") + capture("b") + capture("c"))
    (tmp_path / "2.warc").write_bytes(capture("d") + revisit)
    printed = command("dedupe", "1.warc", "2.warc", "--output-dir", "out")
    assert contents(tmp_path / "out") == {"1.warc": capture("a") + capture("c"), "2.warc": revisit}
    assert "dropped with their pages: 4; duplicates kept because a record refers to them: 1" in printed


def test_a_damaged_shard_costs_no_other(command, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.parquet").write_bytes(b"PAR1 and no more")
    (tmp_path / "in/b.jsonl").write_bytes(line(1, prose(1)))
    assert "a.parquet is damaged" in command("dedupe", "in", "--output-dir", "out", status=1)
    assert contents(tmp_path / "out") == {"b.jsonl": line(1, prose(1))}
