import gzip
import json
import subprocess

import pytest

from tests.support.processes import URLSEEN, run
from tests.support.urls import urls
from urlseen import Filter

LINES = ["https://Example.org/a#top", "https://example.org/a", "https://example.org/é"]
CLEAN = "\n".join(LINES).encode()


def text(lines):
    return "".join(f"{line}\n" for line in lines)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        b"\xef\xbb\xbf" + CLEAN.replace(b"\n", b"\r\n") + b"\r\n",
        b'\n"Page URL"\n\n' + CLEAN.replace(b"\n", b"\n  \n"),
        CLEAN.replace(b"\n", b"\r"),
        b'"url"\n"' + CLEAN.replace(b"\n", b'"\n"') + b'"',
        gzip.compress(b"url\n" + CLEAN, mtime=0),
    ],
    ids=["clean", "windows", "header and blanks", "cr", "quoted", "gzip"],
)
def test_new_prints_urls_as_given_however_the_list_was_saved(tmp_path, saved):
    (tmp_path / "list").write_bytes(saved)
    for arguments, given in ((["list"], None), ([], saved)):
        result = run("new", *arguments, "--store", "memory", input=given, cwd=tmp_path, text=False)
        assert (result.stdout.decode(), result.stderr) == (text(LINES[::2]), b"")


def test_check_records_nothing_and_bad_lines_are_reported_by_number(tmp_path):
    assert "no filter" in run("check", input="", cwd=tmp_path).stderr
    result = run("new", "--capacity", "1k", input=text([urls(1)[0], "", "example.org"]), cwd=tmp_path)
    assert (result.returncode, result.stdout) == (0, text(urls(1)))
    assert ":3: skipped" in result.stderr
    assert run("check", input=text(urls(2)), cwd=tmp_path).stdout == text(urls(1, 1))
    assert run("check", "--seen", input=text(urls(2)), cwd=tmp_path).stdout == text(urls(1))
    stats = json.loads(run("stats", "--json", cwd=tmp_path).stdout)
    assert (stats["count"], stats["capacity"]) == (1, 1000)


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (gzip.compress(CLEAN, mtime=0)[:-12], "compressed file is damaged"),
        (CLEAN.decode().encode("utf-16-le"), "UTF-16"),
        (b"from,to\nhttps://example.org/,https://example.org/a\n", "Several columns"),
    ],
    ids=["cut gzip", "utf-16 without its mark", "table"],
)
def test_an_unreadable_list_is_one_line(saved, cause):
    result = run("new", "--store", "memory", input=saved, text=False)
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert cause in result.stderr.decode()


def test_new_answers_each_line_as_it_arrives():
    command = [*URLSEEN, "new", "--store", "memory"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
    ) as process:
        for url in urls(3):
            process.stdin.write(f"{url}\n")
            assert process.stdout.readline() == f"{url}\n"


def test_what_could_not_be_printed_is_not_recorded(tmp_path):
    (tmp_path / "list").write_text(text(urls(50_000)))
    command = [*URLSEEN, "new", "list", "--capacity", "50000"]
    with open("/dev/full", "w") as full:
        assert (
            "No space"
            in subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, cwd=tmp_path).stderr
        )
    with Filter(tmp_path / "urlseen-data") as seen:
        assert seen.stats().count == 0
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, cwd=tmp_path
        ) as process:
            process.stdout.readline()
            assert seen.add("https://meanwhile.example/")  # A reader that stalls holds up nobody else.
            process.stdout.close()
            assert process.stderr.read() == b""
        assert not any(seen.check_many(urls(45_000, 5000)))


def test_racing_commands_print_each_url_once(tmp_path):
    (tmp_path / "list").write_text(text(urls(60_000)))
    one = f"{' '.join(URLSEEN)} new list --capacity 1000 --error-rate 1e-9"
    both = subprocess.run(
        f"{one} > a & {one} | cat > b; wait; cat a b",
        shell=True,
        capture_output=True,
        text=True,
        cwd=tmp_path,
    )
    assert sorted(both.stdout.split()) == sorted(urls(60_000))
