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

from tests.support import carried
from tests.support.spiders import Offer, Product, Recovers
from urlseen.api.messages import Claim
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
    assert bytes(payloads.write(Request(URL))) == b'{"scrapy":2}'


@pytest.mark.parametrize("value", carried.VALUES, ids=lambda value: type(value).__name__)
def test_objects_come_back_whole(value):
    back = round_trip(Request(URL, cb_kwargs={"value": value})).cb_kwargs["value"]
    assert (back, type(back), repr(back)) == (value, type(value), repr(value))


def test_a_model_keeps_what_its_constructor_would_change():
    back = round_trip(Request(URL, meta={"listing": carried.listing()})).meta["listing"]
    assert (back.cents, back._note, back.model_fields_set) == (900, "private", {"url", "cents"})


def test_an_object_in_two_places_stays_one_object():
    offer = Offer(price=1)
    back = round_trip(Request(URL, meta={"offer": offer}, cb_kwargs={"offers": [offer, Offer(price=1)]}))
    assert [back.meta["offer"] is each for each in back.cb_kwargs["offers"]] == [True, False]


def test_other_classes_and_functions_must_be_listed_by_writer_and_reader():
    request = Request(URL, meta={"step": carried.Step(carried.scroll, spider.recover)})
    with pytest.raises(ValueError, match=r"carried\.Step, which is not in URLSEEN_CLASSES"):
        payloads.write(request)
    listing = Payloads(spider, [carried.Step, carried.scroll])
    assert listing.copy(request).meta["step"].actions == (carried.scroll, spider.recover)
    with pytest.raises(ValueError, match="does not allow"):
        read(msgspec.json.decode(listing.write(request)))


def test_a_subclass_comes_back_without_running_its_constructor_again():
    back = round_trip(carried.Signed(URL, secret="key"))
    assert (type(back), back.secret, back.body, back.tries) == (carried.Signed, "key", b"+signed", 1)


def test_attributes_that_were_set_later_come_back():
    request = JsonRequest(URL, data={"a": 1})
    request.method = "Patch"
    del request.headers["Accept"]
    back = round_trip(request)
    assert (back.method, back.headers) == ("Patch", request.headers)


def test_the_sample_of_version_2_opens():
    payload = json.loads(SAMPLE.with_name("scrapy-request-v2.json").read_text())
    back = read(payload)
    assert (type(back), back.url, back.secret) == (carried.Signed, URL + "/moved", "key")
    assert back.meta == {"values": carried.VALUES, "again": carried.VALUES, "then": spider.recover}
    assert back.meta["values"] is back.meta["again"]
    assert payloads.read_original(Claim("1", URL, payload, 1, 0)).callback == spider.recover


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
        {"meta": {"would lose its class": carried.Text("a")}},
        {"meta": {"would lose its elements": carried.Basket()}},
        {"meta": {"lambda": lambda: None}},
        {"cb_kwargs": {"half a character": "\ud800"}},
    ],
)
def test_what_would_not_come_back_is_refused(options):
    with pytest.raises(ValueError):
        payloads.write(Request(URL, **options))


@pytest.mark.parametrize(
    "fields",
    [
        {"scrapy": 3},
        {"class": "subprocess:Popen"},
        {"class": "this:Request"},
        {"class": "os:system"},
        {"callback": "__init__"},
        {"callback": "close"},
        {"callback": "update_settings"},
        {"errback": "site"},
        {"meta": {"x": {"$": ["item", ["subprocess:Popen", {"args": "true"}]]}}},
        {"meta": {"x": {"$": ["item", ["this:Item", {}]]}}},
        {"meta": {"x": {"$": ["object", ["subprocess:Popen", {}]]}}},
        {"meta": {"x": {"$": ["call", ["subprocess:Popen", ["true"]]]}}},
        {"meta": {"x": {"$": ["call", ["zoneinfo:ZoneInfo", ["this/zone"]]]}}},
        {"meta": {"x": {"$": ["namedtuple", ["builtins:tuple", []]]}}},
        {"meta": {"x": {"$": ["function", "os:system"]}}},
        {"class": "subprocess:Popen", "state": {}},
    ],
)
def test_a_payload_can_neither_import_nor_call_what_it_names(fields):
    with pytest.raises(ValueError):
        read({"scrapy": 1, **fields})
    assert "this" not in sys.modules
