"""Which classes a payload may name, and how their instances are taken apart and put together."""

import collections
import dataclasses
import datetime
import enum
import functools
import pathlib
import sys
import types
import zoneinfo
from collections.abc import Callable
from typing import Any

from scrapy import Item

# Named, because a project need not have these packages.
_PLAIN_BASES = {"pydantic.main:BaseModel", "pydantic.v1.main:BaseModel", "scrapy_playwright.page:PageMethod"}
_PYDANTIC_URL = "pydantic.networks:_BaseUrl"
_PYDANTIC_ZONE = "pydantic_core._pydantic_core:TzInfo"

Arguments = Callable[[Any], list[Any]]
_ARGUMENTS: dict[type, Arguments] = {
    bytearray: lambda value: [bytes(value)],
    collections.Counter: lambda value: [dict(value)],
    collections.OrderedDict: lambda value: [dict(value)],
    collections.deque: lambda value: [list(value), value.maxlen],
    datetime.timedelta: lambda value: [value.days, value.seconds, value.microseconds],
    datetime.timezone: lambda value: list(value.__getinitargs__()),
    type(pathlib.Path()): lambda value: [str(value)],
    zoneinfo.ZoneInfo: lambda value: [_known_zone(value.key)],
}


def name_of(thing: Any) -> str:
    return f"{thing.__module__}:{thing.__qualname__}"


def class_name(kind: type) -> str:
    name = name_of(kind)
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


def is_plain(kind: type) -> bool:
    """Say whether this is a kind of class that is made to hold data."""
    return (
        issubclass(kind, Item)
        or dataclasses.is_dataclass(kind)
        or hasattr(kind, "__attrs_attrs__")
        or any(name_of(base) in _PLAIN_BASES for base in kind.__mro__)
    )


def is_named_tuple(kind: type) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_make")


def arguments_for(kind: type) -> Arguments | None:
    """Return what finds the constructor's arguments, if this class is one that a payload may call."""
    if issubclass(kind, enum.Enum):
        return lambda member: [member.value]
    if name_of(kind) == _PYDANTIC_ZONE:
        return lambda zone: [zone.utcoffset(None).total_seconds()]
    if kind.__module__ == "pydantic.networks" and _PYDANTIC_URL in map(name_of, kind.__mro__):
        return lambda url: [str(url)]
    return _ARGUMENTS.get(kind)


def call(kind: type, arguments: list[Any]) -> Any:
    if not arguments_for(kind):
        raise ValueError(f"{name_of(kind)} is not a class that a payload may call")
    if kind is zoneinfo.ZoneInfo:
        _known_zone(*arguments)
    return kind(*arguments)


_zones = functools.cache(zoneinfo.available_timezones)


def _known_zone(key: str) -> str:
    # `ZoneInfo` would look for any other name among the packages that can be imported.
    if key not in _zones():
        raise ValueError(f"{key!r} is not a time zone that this machine knows")
    return key


def state_of(instance: object) -> dict[str, Any]:
    """Return all that an instance holds, in its `__dict__` and its slots."""
    state: Any = object.__getstate__(instance)
    in_dict, in_slots = state if isinstance(state, tuple) else (state, None)
    return {**(in_dict or {}), **(in_slots or {})}


def set_state(instance: object, state: dict[str, Any]) -> None:
    """Fill a blank instance without running any code of its class."""
    for name, value in state.items():
        slot = getattr(type(instance), name, None)
        if isinstance(slot, types.MemberDescriptorType):
            slot.__set__(instance, value)
        else:
            vars(instance)[name] = value


def blank(kind: type) -> Any:
    try:
        return object.__new__(kind)
    except TypeError:
        raise ValueError(f"a {kind.__name__} holds more than attributes, so it cannot be stored") from None
