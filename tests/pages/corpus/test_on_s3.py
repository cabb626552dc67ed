"""Inputs, work and output in a real S3-compatible server."""

import io
import os
from unittest import mock

import pyarrow
import pyarrow.parquet
import pytest

from tests.support.processes import run, wait_until
from tests.support.prose import prose
from tests.support.ray_cluster import ON_LOOPBACK
from tests.support.s3_server import s3_server
from tests.support.shards import line, response, start

pytestmark = pytest.mark.peers


@pytest.fixture(scope="module")
def s3(tmp_path_factory, crawl):
    import s3fs

    with s3_server(tmp_path_factory.mktemp("s3")) as settings, mock.patch.dict(os.environ, settings):
        files = s3fs.S3FileSystem(use_listings_cache=False, skip_instance_cache=True)
        files.mkdir("corpus")
        files.put(f"{crawl.folder}/", "corpus/crawl/", recursive=True)
        yield files


def written(s3, folder):
    names = (name for name in s3.find(folder) if "/.urlseen-work/" not in name)
    return {name.removeprefix(f"{folder}/"): s3.open(name, compression="gzip").read() for name in names}


@pytest.mark.parametrize("stage", ["reading", "writing"])
def test_after_kill_9_the_same_command_goes_on(s3, crawl, never_ending, stage):
    out = f"corpus/{stage}"
    arguments = ["dedupe", "s3://corpus/crawl", "--output-dir", f"s3://{out}", "--workers", 2]
    with start(*arguments, *never_ending) as process:
        try:
            wait_until(lambda: any(f"/{stage}-" in name for name in s3.find(out)), 90)
        finally:
            process.kill()
    assert written(s3, out).items() <= crawl.kept.items()
    assert "were done before" in run("pages", *arguments).stderr
    assert written(s3, out) == crawl.kept and len(s3.find(out)) == len(crawl.kept)


def test_ray_needs_no_shared_folder(s3, crawl, tmp_path):
    flags = ["--output-dir", "s3://corpus/ray", "--work-dir", "s3://corpus/work", "--ray", "local"]
    ran = run("pages", "dedupe", "s3://corpus/crawl", *flags, env=os.environ | ON_LOOPBACK, cwd=tmp_path)
    assert written(s3, "corpus/ray") == crawl.kept, ran.stderr
    assert not list(tmp_path.iterdir())


def test_other_formats_and_outputs_work_and_a_changed_object_is_noticed(s3):
    with s3.open("corpus/mixed/a.parquet", "wb") as file:
        pyarrow.parquet.write_table(pyarrow.table({"text": [prose(1)] * 2}), file)
    flags = ["--output-dir", "s3://corpus/m/out", "--work-dir", "s3://corpus/m/work"]
    flags += ["--clusters", "s3://corpus/m/c.csv", "--report", "s3://corpus/m/r.html"]
    for name in "bc":
        first, second = response(name, prose(2).encode()), response("copy", prose(1).encode())
        s3.pipe("corpus/mixed/b.warc", first + second)
        ran = run("pages", "dedupe", "s3://corpus/mixed/", *flags)
        assert ran.returncode == 0 and ("starting over" in ran.stderr) == (name == "c"), ran.stderr
        assert s3.cat("corpus/m/out/b.warc") == first
    assert pyarrow.parquet.read_table(io.BytesIO(s3.cat("corpus/m/out/a.parquet"))).num_rows == 1
    assert s3.cat("corpus/m/c.csv").count(b"\n") == 5 and s3.exists("corpus/m/r-pairs/pair-1.html")


def test_a_missing_object_or_a_wrong_secret_is_one_line(s3):
    for address, changes in (("nothing", {}), ("crawl", {"AWS_SECRET_ACCESS_KEY": "wrong"})):
        ran = run("pages", "dedupe", f"s3://corpus/{address}", env=os.environ | changes)
        assert ran.returncode == 1 and ran.stderr.count("\n") == 1, ran.stderr
        assert f"s3://corpus/{address}" in ran.stderr


def test_shards_without_compression_are_read_and_a_name_is_no_pattern(s3):
    s3.pipe_file("corpus/plain/a.jsonl", line(1, prose(1)) + line(2, prose(1)))
    s3.pipe_file("corpus/plain/b.warc", response("a", f"<p>{prose(2)}".encode()))
    s3.pipe_file("corpus/out1/.urlseen-work/other", b"another run's")
    ran = run("pages", "dedupe", "s3://corpus/plain", "--output-dir", "s3://corpus/out[1]")
    assert ran.returncode == 0 and "read: 3; dropped: 1" in ran.stderr, ran.stderr
    assert s3.find("corpus/out[1]") == ["corpus/out[1]/a.jsonl", "corpus/out[1]/b.warc"]
    assert s3.cat_file("corpus/out1/.urlseen-work/other") == b"another run's"
