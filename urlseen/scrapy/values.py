"""The values that spiders keep in `meta` and `cb_kwargs`, as JSON that brings them back with their types.

JSON's own types stand for themselves. Any other value is `{"$": [kind, content]}`. Reading one imports
nothing, and builds no object but a Scrapy item or a dataclass.
"""

import base64
import dataclasses
import datetime
import decimal
import math
import sys
import uuid
from collections.abc import Callable
from typing import Any

from scrapy import Item

from urlseen.limits import MAX_PAYLOAD_DEPTH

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


def to_json(value: Any, depth: int = 0) -> Any:
    """Raise `ValueError` for a value that would not come back as it was."""
    kind = type(value)
    if value is None or kind in (str, bool):
        return value
    if (kind is int and value.bit_length() < 64) or (kind is float and math.isfinite(value)):
        return value
    if depth > MAX_DEPTH:
        raise ValueError(f"it holds a value that is nested more than {MAX_DEPTH} deep")
    if kind is list:
        return [to_json(element, depth + 1) for element in value]
    if kind is dict and TAG not in value and all(type(key) is str for key in value):
        return {key: to_json(element, depth + 1) for key, element in value.items()}
    if isinstance(value, str):
        # Such as the strings that lxml returns.
        return str.__str__(value)
    return {TAG: _tagged(value, depth)}


def _tagged(value: Any, depth: int) -> list[Any]:
    kind = type(value)
    if kind is bytes:
        return ["bytes", base64.b64encode(value).decode()]
    if kind in _WRITTEN_BY_STR:
        return [kind.__name__, str(value)]
    if kind in _COLLECTIONS.values():
        return [kind.__name__, to_json(list(value), depth)]
    if kind is dict:
        return ["dict", to_json([list(pair) for pair in value.items()], depth)]
    if isinstance(value, Item):
        fields = dict(value)
    elif dataclasses.is_dataclass(kind):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(kind)}
    else:
        raise ValueError(f"it holds a {kind.__name__}, which cannot be stored")
    return ["item", [class_name(kind), to_json(fields, depth)]]


def from_json(value: Any) -> Any:
    if isinstance(value, list):
        return [from_json(element) for element in value]
    if not isinstance(value, dict):
        return value
    if TAG not in value:
        return {key: from_json(element) for key, element in value.items()}
    kind, content = value[TAG]
    if kind in _FROM_TEXT:
        return _FROM_TEXT[kind](content)
    if kind == "item":
        return _item(*from_json(content))
    return {"dict": dict, **_COLLECTIONS}[kind](from_json(content))


def _item(name: str, fields: dict[str, Any]) -> Any:
    kind = loaded_class(name)
    if issubclass(kind, Item):
        return kind(fields)
    if not dataclasses.is_dataclass(kind):
        raise ValueError(f"{name} is no item class")
    # Without `__init__`: any library's dataclass may be named here.
    item = object.__new__(kind)
    for field in dataclasses.fields(kind):
        object.__setattr__(item, field.name, fields[field.name])
    return item


def class_name(kind: type) -> str:
    name = f"{kind.__module__}:{kind.__qualname__}"
    if loaded_class(name) is not kind:
        raise ValueError(f"{name} is not the name of its class")
    return name


def loaded_class(name: str) -> type:
    """Find a class in a module that is already imported."""
    module, _, path = name.partition(":")
    found: Any = sys.modules.get(module)
    for part in path.split("."):
        # Not `getattr`, by which a module may import another.
        found = getattr(found, "__dict__", {}).get(part)
    if not isinstance(found, type):
        raise ValueError(f"{name} is not a class at the top of a module that this process has imported")
    return found
