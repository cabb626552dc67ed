"""`urlseen pages dedupe` and `compare`, on files as crawlers leave them."""

import gzip
import io
import json
import zlib

import brotlicffi
import pytest
from selectolax.lexbor import LexborHTMLParser
from warcio.archiveiterator import ArchiveIterator

from tests.support.prose import prose
from tests.support.shards import chunked, clusters, line, record, response

RUSSIAN = "Сегодня утром город объявил что новая линия метро до аэропорта откроется следующей весной"


def test_the_first_of_each_page_is_kept_byte_for_byte(command, tmp_path):
    first = b'{ "text":"%s",  "price": 1.50, "id": 7}\r\n' % prose(1).encode()
    markup = json.dumps({"ID": "=cmd()", "HTML": f"<nav>x</nav><p>{prose(1)}"}).encode() + b"\n"
    last = json.dumps({"text": prose(2)}).encode()
    (tmp_path / "in.gz").write_bytes(gzip.compress(b"\xef\xbb\xbf" + first + b"\r\n" + markup + first + last))
    printed = command("dedupe", "in.gz", "--output", "out.jsonl.gz", "--clusters", "c.csv")
    assert "pages kept: 2; duplicates: 2" in printed
    assert gzip.decompress((tmp_path / "out.jsonl.gz").read_bytes()) == first + last + b"\n"
    assert clusters(tmp_path / "c.csv") == [("7", "7"), ("'=cmd()", "7"), ("7", "7"), ("in.gz:5", "in.gz:5")]


def test_a_bad_line_is_reported_with_its_number_and_loses_no_other(command, tmp_path):
    bad = [b'{"id": "cut\n', b"[1]\n", b'{"text": "\xff"}\n', b"[" * 100_000 + b"\n"]
    kept = [line("a", prose(1)), line("b", None), json.dumps({"html": "<div>" * 5000}).encode() + b"\n"]
    (tmp_path / "in").write_bytes(b"".join([kept[0], *bad, *kept[1:]]))
    printed = command("dedupe", "in", "--output", "out", status=1)
    assert all(f"in:{number}: " in printed for number in range(2, 8))
    assert "kept without comparing: 2; bad lines left out: 4" in printed
    assert (tmp_path / "out").read_bytes() == b"".join(kept)


def test_a_wrong_field_name_writes_nothing_and_names_the_flag(command, tmp_path):
    (tmp_path / "in").write_text(json.dumps({"url": "a", "body": prose(1)}))
    assert "('url', 'body') with --text-field" in command("dedupe", "in", "--output", "out", status=1)
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
    command("dedupe", "in", "--text-field", "body", "--id-field", "url", "--clusters", "c")
    assert clusters(tmp_path / "c") == [("a", "a")]


def test_an_input_is_never_overwritten(command, tmp_path):
    (tmp_path / "in").write_bytes(line("a", prose(1)) * 2)
    (tmp_path / "link").symlink_to("in")
    for arguments in (["dedupe", "in", "--output", "link"], ["compare", "in", "in", "--html", "in"]):
        assert "is also an input" in command(*arguments, status=1)
    assert "is also an input" in command("dedupe", ".", "--clusters", "in", status=1)


def test_this_month_is_checked_against_last_month_and_a_rerun_loses_nothing(command, tmp_path):
    (tmp_path / "may").write_bytes(line("1", prose(1)) + line("2", prose(2)) + line("3", prose(3)))
    (tmp_path / "june").write_bytes(line("1", prose(4)) + line("2", prose(2)) + line("3", prose(1)))
    command("dedupe", "may", "--store", "store", "--threshold", "0.7")
    for _ in range(2):
        command("dedupe", "june", "--store", "store", "--output", "out", "--clusters", "c")
        assert (tmp_path / "out").read_bytes() == line("1", prose(4))
        assert clusters(tmp_path / "c") == [("1", "1"), ("2", "2"), ("3", "1")]
    assert "threshold=0.7, not 0.9" in command(
        "dedupe", "june", "--store", "store", "--threshold", ".9", status=1
    )


def test_a_folder_is_copied_without_its_duplicates(command, tmp_path):
    files = {
        "a.html": f"<meta charset=koi8-r><p>{RUSSIAN}".encode("koi8-r"),
        "b/copy.TXT": RUSSIAN.encode("utf-16"),
        "b/logo.png": b"\x89PNG",
        "c.txt": prose(1).encode(),
    }
    for name, content in files.items():
        (tmp_path / "site" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "site" / name).write_bytes(content)
    command("dedupe", "site", "--output", "out", "--clusters", "c")
    assert clusters(tmp_path / "c") == [("a.html", "a.html"), ("b/copy.TXT", "a.html"), ("c.txt", "c.txt")]
    del files["b/copy.TXT"]
    out = tmp_path / "out"
    assert {str(path.relative_to(out)): path.read_bytes() for path in out.rglob("*.*")} == files
    assert "new or empty folder" in command("dedupe", "site", "--output", "out", status=1)


@pytest.mark.parametrize("suffix", ["warc", "warc.gz"])
def test_a_warc_loses_only_its_repeated_text_responses(command, tmp_path, suffix):
    page = f"<p>{RUSSIAN}".encode()
    kept = [
        record("warcinfo", "", b"software: test"),
        record("request", "first", b"GET / HTTP/1.1\r\n\r\n"),
        response("first", page),
        response("missing", page, status="404 Not Found"),
        response("part", page, status="206 Partial Content"),
        response("image", page, kind="image/png"),
        response("unknown", bytes(range(256)), "Content-Encoding: unheard-of"),
        record("resource", "resource", page),
    ]
    dropped = [
        response("first", page),
        response("chunked", chunked(page), "Transfer-Encoding: chunked"),
        response(
            "both", chunked(gzip.compress(page)), "Transfer-Encoding: chunked", "Content-Encoding: gzip"
        ),
        response("deflate", zlib.compress(page), "Content-Encoding: deflate"),
        response("brotli", brotlicffi.compress(page), "Content-Encoding: br"),
        response("header", RUSSIAN.encode("cp1251"), kind='TEXT/PLAIN; charset="Windows-1251"'),
        response("meta", f"<meta charset=koi8-r>{RUSSIAN}".encode("koi8-r")),
    ]
    pack = gzip.compress if suffix.endswith("gz") else bytes
    (tmp_path / f"in.{suffix}").write_bytes(b"".join(map(pack, kept[:4] + dropped + kept[4:])))
    printed = command("dedupe", f"in.{suffix}", "--output", f"out.{suffix}")
    assert (
        "pages kept: 1; duplicates: 7; kept without comparing: 1; other records or files kept: 6" in printed
    )
    written = (tmp_path / f"out.{suffix}").read_bytes()
    assert (gzip.decompress(written) if suffix.endswith("gz") else written) == b"".join(kept)
    assert len(list(ArchiveIterator(io.BytesIO(written)))) == len(kept)


@pytest.mark.parametrize("item", [line, lambda id, text: response(id, text.encode())], ids=["jsonl", "warc"])
def test_a_truncated_file_is_read_up_to_the_damage_and_fails(command, tmp_path, item):
    items = [item(str(n), prose(n)) for n in range(100)]
    (tmp_path / "in.gz").write_bytes(b"".join(map(gzip.compress, items))[:-500])
    assert "in.gz is damaged" in command("dedupe", "in.gz", "--output", "out", status=1)
    assert (tmp_path / "out").read_bytes() == b"".join(items[:99])


def test_compare_prints_similarity_and_passages_and_escapes_its_page(command, tmp_path):
    shared = f"{prose(1, 20)} <script>alert(1)</script> {prose(2, 20)}"
    texts = [f"<b>&amp; {shared}", f"{shared} </div><img src=x>"]
    (tmp_path / "<i>.txt").write_text(texts[0])
    (tmp_path / "b.txt").write_text(texts[1])
    printed = command("compare", "<i>.txt", "b.txt", "--html", "out.html")
    assert f"A 9-{9 + len(shared)} = B 0-{len(shared)}" in printed
    answer = json.loads(command("compare", "<i>.txt", "b.txt", "--json", "--threshold", "1"))
    assert f"similarity {answer['similarity']:.3f} (near-duplicates)" in printed and not answer["duplicate"]
    report = LexborHTMLParser((tmp_path / "out.html").read_text())
    assert not report.css("script, img, b, i")
    assert [node.text() for node in report.css(".text")] == texts
    assert [node.text() for node in report.css("mark")] == [shared, shared]


def test_deleting_a_bad_line_and_running_again_loses_no_page(command, tmp_path):
    lines = [json.dumps({"text": prose(n)}).encode() + b"\n" for n in (1, 2, 3, 1)]
    for start in (b"bad\n", b""):
        (tmp_path / "in").write_bytes(start + b"".join(lines))
        command(
            "dedupe", "in", "--store", "store", "--output", "out", "--clusters", "c", status=int(bool(start))
        )
        assert (tmp_path / "out").read_bytes() == b"".join(lines[:3])
    assert clusters(tmp_path / "c")[-1] == ("in:4", "in:1")


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b'[\n{"text": ""}\n]', "JSON array"), (b"{}\r{}\r", "CR alone"), ("{}".encode("utf-16-le"), "UTF-16")],
)
def test_a_file_in_another_form_is_refused_with_the_cause(command, tmp_path, content, cause):
    (tmp_path / "in").write_bytes(content)
    assert cause in command("dedupe", "in", status=1)


def test_compare_refuses_a_binary_file_and_ignores_a_quoted_charset(command, tmp_path):
    (tmp_path / "a.docx").write_bytes(b"PK\3\4" + bytes(range(256)))
    (tmp_path / "plain.txt").write_text(RUSSIAN)
    (tmp_path / "quoting.txt").write_text(f'{RUSSIAN} <meta charset="koi8-r">')
    assert "a.docx: The page is binary" in command("compare", "a.docx", "plain.txt", status=1)
    assert json.loads(command("compare", "quoting.txt", "plain.txt", "--json"))["text"].startswith(RUSSIAN)
