"""A corpus is never cut short or altered in silence."""

import bz2
import gzip
import json
import lzma
from datetime import datetime
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from tests.support.prose import prose
from tests.support.shards import clusters, contents, line, response

CODECS = {
    "gz": gzip.compress,
    "zst": lambda content: pyarrow.compress(content, "zstd", asbytes=True),
    "bz2": bz2.compress,
    "xz": lzma.compress,
}
LINES = [line(n, prose(n)) for n in range(6)]
RECORDS = [response(str(n), f"<p>{prose(n)}".encode()) for n in range(6)]


@pytest.mark.parametrize("ending", CODECS)
@pytest.mark.parametrize(("kind", "pieces"), [("jsonl", LINES), ("warc", RECORDS)], ids=["jsonl", "warc"])
def test_a_damaged_later_stream_is_named(command, ending, kind, pieces):
    streams, name = [bytearray(CODECS[ending](piece)) for piece in pieces], f"in.{kind}.{ending}"
    Path(name).write_bytes(b"".join(streams))
    command("dedupe", name, "--output", f"out.{kind}")
    assert Path(f"out.{kind}").read_bytes() == b"".join(pieces)
    streams[3][0] ^= 0xFF
    Path(name).write_bytes(b"".join(streams))
    assert f"{name} is damaged" in command("dedupe", name, "--output", f"out.{kind}", status=1)
    assert Path(f"out.{kind}").read_bytes().startswith(b"".join(pieces[:2]))


def test_zeros_between_streams_are_no_damage(command):
    Path("in.jsonl.xz").write_bytes(b"".join(lzma.compress(piece) + bytes(4) for piece in LINES))
    command("dedupe", "in.jsonl.xz", "--output", "out.jsonl")
    assert Path("out.jsonl").read_bytes() == b"".join(LINES)


def test_a_wrong_checksum_casts_doubt_on_all_that_was_read(command):
    Path("in.jsonl.gz").write_bytes(gzip.compress(b"".join(LINES), 0).replace(b'"id": 3', b'"id": 9'))
    assert "may be altered" in command("dedupe", "in.jsonl.gz", "--output", "out.jsonl", status=1)


def test_a_record_of_the_wrong_length_is_damage(command):
    head, _, block = RECORDS[2].partition(b"\r\n\r\n")
    Path("in.warc").write_bytes(
        b"".join([*RECORDS[:2], head, b"\r\n\r\n", block[:-4], b"more\r\n\r\n", RECORDS[3]])
    )
    assert "record 3 has the wrong" in command("dedupe", "in.warc", "--output", "out.warc", status=1)


def test_a_shard_that_is_damaged_from_its_start_is_not_taken_for_another_file(command):
    Path("in").mkdir()
    Path("in/a.jsonl").write_bytes(LINES[0])
    Path("in/b.json.gz").write_bytes(gzip.compress(LINES[1])[:30])
    assert "b.json.gz is damaged" in command("dedupe", "in", "--output-dir", "out", status=1)


def test_damage_in_a_parquet_column_that_is_not_compared_is_named(command):
    table = pyarrow.table({"text": [prose(n) for n in range(4)], "note": [f"note {n}" for n in range(4)]})
    options = {"compression": "none", "write_page_checksum": True, "write_statistics": False}
    pyarrow.parquet.write_table(table, "in.parquet", row_group_size=2, **options)
    Path("in.parquet").write_bytes(Path("in.parquet").read_bytes().replace(b"note 3", b"mote 3"))
    assert "in.parquet is damaged" in command("dedupe", "in.parquet", "--output", "out.parquet", status=1)


@pytest.mark.parametrize(
    ("unit", "times"), [("us", [datetime(9999, 12, 31), datetime(1, 1, 1)]), ("ns", [10**18 + 1, 5])]
)
def test_the_times_that_spark_writes_are_copied_exactly(command, unit, times):
    table = pyarrow.table({"text": [prose(1), prose(2)], "at": pyarrow.array(times, pyarrow.timestamp(unit))})
    pyarrow.parquet.write_table(table, "in.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    command("dedupe", "in.parquet", "--output", "out.parquet")
    assert pyarrow.parquet.read_table("out.parquet", coerce_int96_timestamp_unit=unit) == table


def test_a_hidden_copy_is_not_the_one_that_is_kept(command):
    Path("in/.checkpoints").mkdir(parents=True)
    for name in ("in/.checkpoints/a.jsonl", "in/a.jsonl"):
        Path(name).write_bytes(LINES[0])
    assert "hidden files: 1" in command("dedupe", "in", "--output-dir", "out")
    assert contents(Path("out")) == {"a.jsonl": LINES[0]}


def test_a_linked_folder_is_read_and_a_missing_shard_is_named(command):
    for name in ("in", "disk"):
        Path(name).mkdir()
    Path("disk/a.jsonl").write_bytes(LINES[0])
    Path("in/more").symlink_to("../disk")
    Path("disk/back").symlink_to("../in")
    command("dedupe", "in", "--output-dir", "out")
    assert contents(Path("out")) == {"more/a.jsonl": LINES[0]}
    Path("in/b.jsonl").symlink_to("nowhere")
    assert "b.jsonl is a link that leads nowhere" in command("dedupe", "in", "--output-dir", "out", status=1)


def test_an_id_field_may_be_nested_and_a_missing_one_is_named(command):
    Path("in.jsonl").write_text(json.dumps({"text": prose(1), "metadata": {"id": "a"}}))
    command("dedupe", "in.jsonl", "--id-field", "metadata.id", "--clusters", "c.csv")
    assert [list(row) for row in clusters(Path("c.csv"))] == [["a", "a"]]
    assert "'docid'" in command("dedupe", "in.jsonl", "--id-field", "docid", status=1)
