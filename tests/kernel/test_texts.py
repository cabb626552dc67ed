import json
import os

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from urlseen.api.messages import ToExchange, ToRecord
from urlseen.files import opening
from urlseen.files.seeds import lists
from urlseen.files.seeds.lines import Lines
from urlseen.urls import texts
from urlseen.urls.batch import Batch
from urlseen.urls.rules import PROFILES, UrlRules, plain
from urlseen.urls.texts import Texts, decode_lazily, split_lines
from urlseen_bloom import kernel
from urlseen_bloom.layout import SPAN

IN_C = os.environ.get("URLSEEN_KERNEL") != "python"
URLS = [
    "https://a.example/",
    "HTTP://B.example/x/../y",
    "junk",
    "",
    "https://é.example/?b=1&a=😀",
    "http://c/#a",
]
URLS += ["https://d.example/" + "é" * 3000, "https://e.example/" + "x" * 70_000, "http://f/" + "é" * 2000]


def lazily(raw, kind=ToRecord, holder=lambda body: body):
    return decode_lazily(raw, msgspec.json.Decoder(kind).decode, holder)


def outcome(batch):
    errors = {index: str(error) for index, error in batch.errors.items()}
    return batch.digests, list(batch.keys), errors


@pytest.mark.parametrize("profile", PROFILES)
@settings(max_examples=40, derandomize=True, deadline=None)
@given(urls=st.lists(st.sampled_from(URLS), min_size=1), escaped=st.booleans())
def test_a_batch_from_bytes_equals_one_from_strings(profile, urls, escaped):
    rules, read = UrlRules(profile), lazily(json.dumps({"urls": urls}, ensure_ascii=escaped).encode()).urls
    assert (isinstance(read, Texts), list(read), list(read[1:-1]), read[-1]) == (
        IN_C,
        urls,
        urls[1:-1],
        urls[-1],
    )
    ours, usual = Batch("md5-sha1", rules, read, None), Batch("md5-sha1", rules, urls, None)
    assert outcome(ours) == outcome(usual)
    assert [ours.url(i) for i in range(ours.valid_count)] == list(usual.valid(urls))
    flags = bytes(i % 2 for i in range(ours.valid_count))
    assert json.loads(bytes(ours.answers_in_json(flags))) == usual.answers(flags)


def test_a_key_beside_a_url_decides_and_either_may_be_invalid():
    urls = ["ftp://a/", "https://B.example", "junk", "", "https://c.example/", ""]
    for given_urls in (urls, split_lines("\n".join(urls).encode())):
        batch = Batch("murmur3", UrlRules(), given_urls, ["k", None, None, "k2", "", None])
        assert (batch.keys, list(batch.errors)) == (["k", "https://b.example/"], [2, 3, 4, 5])
        assert batch.url(1) == "https://B.example"


@pytest.mark.parametrize(
    "raw",
    [
        b'{"payload": {"urls": ["inner"]}, "urls": ["outer"]}',
        b'{"payload": {"urls": ["inner"]}, "url": "outer"}',
        b'{"payloads": [{"x\\"urls": ["inner"]}], "urls": ["outer"]}',
        b'{"urls": ["first"], "urls": ["last"]}',
        b'{"urls": ["first"], "urls": []}',
        b'{"keys": ["k", null], "urls": ["a", "b"]}',
        b'{"urls": []}',
    ],
)
def test_only_the_bodys_own_array_is_taken(raw):
    assert lazily(raw) == msgspec.json.decode(raw, type=ToRecord)


def test_the_array_of_an_exchange_is_found_and_a_payloads_is_not():
    raw = b'{"enqueue": {"urls": ["a"], "priority": 2}, "claim": {}}'
    step = lazily(raw, ToExchange, lambda body: body.enqueue).enqueue
    assert (isinstance(step.urls, Texts), list(step.urls), step.priority) == (IN_C, ["a"], 2)
    raw = b'{"done": {"ids": [], "payload": {"urls": ["a"]}}}'
    assert lazily(raw, ToExchange, lambda body: body.enqueue) == msgspec.json.decode(raw, type=ToExchange)


def test_an_error_names_the_place_in_the_real_body():
    with pytest.raises(msgspec.DecodeError, match=r"byte 15\)"):
        lazily(b'{"urls": ["a"],,}')


@pytest.mark.skipif(not IN_C, reason="only C could read outside a buffer")
@pytest.mark.parametrize("spans", [SPAN.pack(0, 4), SPAN.pack(2, 1), b"\0" * 9])
def test_spans_outside_the_text_are_refused(spans):
    for call in (
        lambda: kernel.digest_within("murmur3", b"abc", spans),
        lambda: plain.keys_within(b"abc", spans, *UrlRules()._plain_settings),
        lambda: texts.join_lines(Texts(b"abc", spans), b"\1"),
    ):
        with pytest.raises(ValueError, match="span"):
            call()


@pytest.mark.parametrize("read_bytes", [1, 2, 3, 5, 11])
def test_lines_do_not_depend_on_where_a_read_ends(tmp_path, monkeypatch, read_bytes):
    monkeypatch.setattr(opening, "READ_BYTES", read_bytes)
    (tmp_path / "list").write_bytes(b'\xef\xbb\xbfurl\r\n"\xc3\xa9"\r\n\r\nb\xff\rc\n\r\nd')
    reading = opening.Reading(whole_lines=True)
    with (tmp_path / "list").open("rb") as file:
        runs = Lines(opening.runs(opening.as_text(file).utf8), reading)
        lines = [line for seeds in lists.from_lines(runs, reading) for line in seeds.urls]
    assert lines == ["", "é", "", "b\udcff", "c", "", "d"]
