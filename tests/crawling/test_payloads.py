import collections
import datetime
import decimal
import json
import sys
import uuid
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scrapy import Request
from scrapy.http import JsonRequest

from tests.support.spiders import Offer, Product, Recovers
from urlseen.messages import Claim
from urlseen.scrapy.payloads import Payloads

URL = "https://example.org/a"
SAMPLE = Path(__file__).parent.parent / "samples/scrapy-request-v1.json"
spider = Recovers(site="https://example.org")
payloads = Payloads(spider)

hashable = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False),
    st.text() | st.just("$"),
    st.binary(),
    st.dates(),
    st.datetimes(timezones=st.sampled_from([None, datetime.UTC])),
    st.uuids(),
    st.decimals(allow_nan=False),
)
values = st.recursive(
    hashable | st.sets(hashable),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(hashable, inner),
    max_leaves=8,
)


def read(payload):
    return payloads.read(Claim(id="1", url=URL, payload=payload, attempt=1, priority=0))


def round_trip(request):
    return read(msgspec.json.decode(payloads.write(request)))


def full_request():
    return JsonRequest(
        URL,
        callback=spider.parse,
        errback=spider.recover,
        method="PUT",
        body=b"\x00\xff",
        headers={"X-Two": [b"\xe9", b"b"]},
        cookies={"session": "1"},
        encoding="latin-1",
        priority=-3,
        dont_filter=True,
        flags=["flag"],
        cb_kwargs={"product": Product("boot", (41, 42))},
        meta={
            "offer": Offer(price=decimal.Decimal("9.90")),
            "numbers": {1: float("inf"), 2: 2**70},
            "when": [datetime.date(2026, 1, 2), datetime.datetime(2026, 1, 2, 3), datetime.time(4)],
            "others": [uuid.UUID(int=5), {6}, frozenset([7])],
        },
    )


@given(values)
def test_values_come_back_with_their_types(value):
    back = round_trip(Request(URL, meta={"value": value})).meta["value"]
    assert back == value
    assert type(back) is type(value)


def test_every_attribute_comes_back():
    assert round_trip(full_request()).to_dict(spider=spider) == full_request().to_dict(spider=spider)


def test_the_sample_of_version_1_opens():
    assert read(json.loads(SAMPLE.read_text())).to_dict(spider=spider) == full_request().to_dict(
        spider=spider
    )


def test_a_plain_request_takes_little_room():
    assert bytes(payloads.write(Request(URL))) == b'{"scrapy":1}'


def endless():
    value = []
    value.append(value)
    return value


class Local:
    def parse(self, response):
        pass


@pytest.mark.parametrize(
    "options",
    [
        {"callback": Local().parse},
        {"callback": Recovers(site="another instance").parse},
        {"errback": print},
        {"meta": {"loop": endless()}},
        {"meta": {"would lose its default": collections.defaultdict(list)}},
        {"meta": {"class": Product}},
        {"cb_kwargs": {"half a character": "\ud800"}},
    ],
)
def test_what_would_not_come_back_is_refused(options):
    with pytest.raises(ValueError):
        payloads.write(Request(URL, **options))


@pytest.mark.parametrize(
    "fields",
    [
        {"scrapy": 2},
        {"class": "subprocess:Popen"},
        {"class": "this:Request"},
        {"class": "os:system"},
        {"callback": "__init__"},
        {"callback": "close"},
        {"callback": "update_settings"},
        {"errback": "site"},
        {"meta": {"x": {"$": ["item", ["subprocess:Popen", {"args": "true"}]]}}},
        {"meta": {"x": {"$": ["item", ["this:Item", {}]]}}},
    ],
)
def test_a_payload_can_neither_import_nor_call_what_it_names(fields):
    with pytest.raises(ValueError):
        read({"scrapy": 1, **fields})
    assert "this" not in sys.modules
