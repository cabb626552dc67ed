"""The values that a request carries, as JSON that brings them back with their types.

JSON's own types stand for themselves. Any other value is `{"$": [kind, content]}`. Reading one imports
nothing, and builds objects only of the classes that `classes` allows or the project has listed.
"""

import base64
import dataclasses
import datetime
import decimal
import inspect
import math
import uuid
from collections.abc import Callable, Iterable
from typing import Any

from scrapy import Item, Spider

from urlseen.api.limits import MAX_PAYLOAD_DEPTH
from urlseen.scrapy import classes
from urlseen.scrapy.classes import class_name, loaded_class

TAG = "$"
# A value takes up to four levels of JSON.
MAX_DEPTH = MAX_PAYLOAD_DEPTH // 5

_COLLECTIONS = {kind.__name__: kind for kind in (tuple, set, frozenset)}
_FROM_TEXT: dict[str, Callable[[str], Any]] = {
    "bytes": base64.b64decode,
    "float": float,
    "int": int,
    "Decimal": decimal.Decimal,
    "UUID": uuid.UUID,
    "date": datetime.date.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
    "time": datetime.time.fromisoformat,
}
_WRITTEN_BY_STR = (float, int, decimal.Decimal, uuid.UUID, datetime.date, datetime.datetime, datetime.time)
_IMMUTABLE = {bytes, tuple, frozenset, *_WRITTEN_BY_STR}
# What XPath returns, and so what link extractors put into `meta`.
_LXML_TEXT = "lxml.etree:_ElementUnicodeResult"


class Project:
    """The project's own code that a payload may name."""

    def __init__(self, spider: Spider, listed: Iterable[Any]) -> None:
        # Not Scrapy's own machinery, such as `close` and `log`, and nothing that the instance merely holds.
        off_limits = set(dir(Spider)) - {"parse", "_parse"}
        self.methods = {
            name: getattr(spider, name)
            for name, _ in inspect.getmembers_static(type(spider), inspect.isfunction)
            if name not in off_limits and not name.startswith("__")
        }
        self.functions = self.methods | {classes.name_of(x): x for x in listed if inspect.isfunction(x)}
        self.names = {function: name for name, function in self.functions.items()}
        self._classes = tuple(x for x in listed if isinstance(x, type))

    def allows(self, kind: type) -> bool:
        return issubclass(kind, self._classes) or classes.is_plain(kind)


class Writer:
    """Writes the values of one request. It raises `ValueError` for one that would not come back as it was."""

    def __init__(self, project: Project) -> None:
        self._project = project
        # Kept alive, so that no other object gets the same id.
        self._met: dict[int, object] = {}
        self._shared: dict[int, int] = {}

    def write(self, values: dict[str, Any]) -> dict[str, Any]:
        written = {name: self._value(value, 0) for name, value in values.items()}
        if self._shared:
            # Only now is it known, at an object's first place, that it has a second.
            self._met.clear()
            written = {name: self._value(value, 0) for name, value in values.items()}
        return written

    def _value(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if value is None or kind is str or kind is bool:
            return value
        if (kind is int and value.bit_length() < 64) or (kind is float and math.isfinite(value)):
            return value
        if depth > MAX_DEPTH:
            raise ValueError(f"it holds a value that is nested more than {MAX_DEPTH} deep, or holds itself")
        if kind in _IMMUTABLE:
            return self._content(value, depth)
        if classes.name_of(kind) == _LXML_TEXT:
            return str.__str__(value)
        if id(value) in self._met:
            self._shared.setdefault(id(value), len(self._shared))
        self._met[id(value)] = value
        if id(value) in self._shared:
            return self._tag("shared", [self._shared[id(value)], self._content(value, depth + 1)])
        return self._content(value, depth)

    def _content(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind is list:
            return [self._value(element, depth + 1) for element in value]
        if kind is dict:
            if TAG not in value and all(type(key) is str for key in value):
                return {key: self._value(element, depth + 1) for key, element in value.items()}
            return self._tag("dict", [self._content(list(pair), depth) for pair in value.items()])
        if kind is bytes:
            return self._tag("bytes", base64.b64encode(value).decode())
        if kind in (datetime.datetime, datetime.time) and not _has_only_an_offset(value):
            parts = [value.replace(tzinfo=None, fold=0), value.tzinfo, value.fold]
            return self._tag("zoned", self._content(parts, depth))
        if kind in _WRITTEN_BY_STR:
            return self._tag(kind.__name__, str(value))
        if kind in _COLLECTIONS.values():
            return self._tag(kind.__name__, self._content(list(value), depth))
        if inspect.isroutine(value) and value in self._project.names:
            return self._tag("function", self._project.names[value])
        tag, content = self._taken_apart(value)
        return self._tag(tag, [class_name(kind), self._content(content, depth)])

    def _taken_apart(self, value: Any) -> tuple[str, Any]:
        kind = type(value)
        if arguments := classes.arguments_for(kind):
            return "call", arguments(value)
        if classes.is_named_tuple(kind) and not classes.state_of(value):
            return "namedtuple", list(value)
        if not self._project.allows(kind):
            name = classes.name_of(value if inspect.isfunction(value) else kind).replace(":", ".")
            raise ValueError(f"it holds a {name}, which is not in URLSEEN_CLASSES")
        classes.blank(kind)
        state = classes.state_of(value)
        if isinstance(value, Item) and kind.__init__ is Item.__init__ and state.keys() == {"_values"}:
            # Reading an `item` sets its fields one by one.
            if kind.__setitem__ is Item.__setitem__:
                return "item", dict(state["_values"])
        elif dataclasses.is_dataclass(kind) and state.keys() == {x.name for x in dataclasses.fields(kind)}:
            return "item", state
        return "object", state

    def _tag(self, kind: str, content: Any) -> dict[str, Any]:
        return {TAG: [kind, content]}


def _has_only_an_offset(moment: datetime.datetime | datetime.time) -> bool:
    zone: Any = moment.tzinfo
    is_offset = zone is None or (type(zone) is datetime.timezone and len(zone.__reduce__()[1]) == 1)
    return is_offset and not moment.fold


class Reader:
    """Reads the values of one request."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._shared: dict[int, Any] = {}

    def read(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.read(element) for element in value]
        if not isinstance(value, dict):
            return value
        if TAG not in value:
            return {key: self.read(element) for key, element in value.items()}
        kind, content = value[TAG]
        if kind in _FROM_TEXT:
            return _FROM_TEXT[kind](content)
        content = self.read(content)
        if kind in _COLLECTIONS:
            return _COLLECTIONS[kind](content)
        match kind, content:
            case "dict", _:
                return dict(content)
            case "shared", [number, copy]:
                return self._shared.setdefault(number, copy)
            case "zoned", [datetime.datetime() | datetime.time() as moment, zone, fold]:
                return moment.replace(tzinfo=zone, fold=fold)
            case "function", str(name) if name in self._project.functions:
                return self._project.functions[name]
            case "call", [name, arguments]:
                return classes.call(loaded_class(name), arguments)
            case "namedtuple", [name, elements] if classes.is_named_tuple(loaded_class(name)):
                return tuple.__new__(loaded_class(name), elements)
            case "item", [name, fields] if issubclass(loaded_class(name), Item):
                return loaded_class(name)(fields)
            case "item" | "object", [name, state] if self._project.allows(loaded_class(name)):
                instance = classes.blank(loaded_class(name))
                classes.set_state(instance, state)
                return instance
        raise ValueError(f"it holds a value that this project does not allow: {kind} {content!r:.100}")
