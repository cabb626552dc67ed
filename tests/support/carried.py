"""What projects put on their requests. The sample of the payload's version 2 names these classes."""

import collections
import dataclasses
import datetime
import enum
import pathlib
import typing
import zoneinfo

import attrs
import pydantic
import scrapy


class Colour(enum.StrEnum):
    RED = "red"


class Point(typing.NamedTuple):
    x: int
    y: int


@attrs.frozen
class Boot:
    colour: Colour
    size: int = attrs.field(converter=lambda size: size + 1)


class Listing(pydantic.BaseModel):
    url: pydantic.HttpUrl
    cents: typing.Annotated[int, pydantic.AfterValidator(lambda euros: euros * 100)]
    boots: list[str] = []
    _note: str = ""


def listing():
    listing = Listing(url="https://shop.example/boot", cents=9)
    listing._note = "private"
    return listing


VALUES = [
    Boot(Colour.RED, 41),
    listing(),
    Point(1, 2),
    bytearray(b"\x00"),
    collections.Counter("aab"),
    collections.OrderedDict(b=1, a=2),
    collections.deque([1], maxlen=3),
    datetime.timedelta(days=-1, microseconds=5),
    datetime.datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=zoneinfo.ZoneInfo("Europe/Berlin")),
    datetime.time(1, tzinfo=datetime.timezone(datetime.timedelta(hours=1), "CET")),
    pathlib.Path("shots/a.png"),
]


class Step:
    def __init__(self, *actions):
        self.actions = actions


def scroll(page):
    pass


class Signed(scrapy.Request):
    """Its constructor changes the request, and `attributes` does not name what it adds."""

    tries = 0

    def __init__(self, url, secret=None, **arguments):
        super().__init__(url, **arguments)
        self._set_body(self.body + b"+signed")
        self.secret = secret
        self.tries += 1


class Text(str):
    pass


@dataclasses.dataclass
class Basket(list):
    owner: str = ""
