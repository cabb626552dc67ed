"""A request as the payload of a queue entry, and back."""

import inspect
from typing import Any

import msgspec
from scrapy import Request, Spider

from urlseen.limits import MAX_PAYLOAD_BYTES
from urlseen.messages import Claim
from urlseen.scrapy.values import class_name, from_json, loaded_class, to_json

VERSION = 1
# HTTP headers are bytes; Latin-1 keeps every one of them, and leaves ASCII readable.
HEADER_ENCODING = "latin-1"
_CALLBACKS = ("callback", "errback")
_STORED_OTHERWISE = {"url", "headers", *_CALLBACKS}
_DEFAULTS = {name: getattr(Request("data:,"), name) for name in Request.attributes}


class Payloads:
    """Anyone who can reach the queue can write a payload, so reading one trusts none of its names."""

    def __init__(self, spider: Spider) -> None:
        # Not Scrapy's own machinery, such as `close` and `log`, and nothing that the instance merely holds.
        off_limits = set(dir(Spider)) - {"parse", "_parse"}
        self._callbacks = {
            name: getattr(spider, name)
            for name, _ in inspect.getmembers_static(type(spider), inspect.isfunction)
            if name not in off_limits and not name.startswith("__")
        }
        self._names = {callback: name for name, callback in self._callbacks.items()}

    def write(self, request: Request) -> msgspec.Raw:
        """Raise `ValueError` for a request that would not come back as it was."""
        fields: dict[str, Any] = {"scrapy": VERSION}
        if type(request) is not Request:
            fields["class"] = class_name(type(request))
        for name in _CALLBACKS:
            if callback := getattr(request, name):
                if callback not in self._names:
                    raise ValueError(f"its {name}, {callback!r}, is not a method of the spider's class")
                fields[name] = self._names[callback]
        if request.headers:
            fields["headers"] = {
                name.decode(HEADER_ENCODING): [value.decode(HEADER_ENCODING) for value in values]
                for name, values in request.headers.items()
            }
        for name in request.attributes:
            value = getattr(request, name)
            # A subclass may have other defaults, so all of its attributes are written.
            if name not in _STORED_OTHERWISE and ("class" in fields or value != _DEFAULTS[name]):
                fields[name] = to_json(value)
        payload = msgspec.json.encode(fields)
        if len(payload) > MAX_PAYLOAD_BYTES:
            raise ValueError(f"it takes {len(payload):,} bytes, and the limit is {MAX_PAYLOAD_BYTES:,}")
        return msgspec.Raw(payload)

    def read(self, claim: Claim) -> Request:
        fields = claim.payload
        if fields is None:
            return Request(claim.url, priority=claim.priority)
        if not isinstance(fields, dict) or fields.get("scrapy") != VERSION:
            raise ValueError(f"its payload is not a Scrapy request of version {VERSION}")
        kind = loaded_class(fields["class"]) if "class" in fields else Request
        if not issubclass(kind, Request):
            raise ValueError(f"{fields['class']} is not a class of requests")
        arguments = {
            name: from_json(fields[name]) for name in (fields.keys() & kind.attributes) - _STORED_OTHERWISE
        }
        for name in fields.keys() & _CALLBACKS:
            if fields[name] not in self._callbacks:
                raise ValueError(f"its {name}, {fields[name]!r}, is not one of the spider's callbacks")
            arguments[name] = self._callbacks[fields[name]]
        headers = {
            name.encode(HEADER_ENCODING): [value.encode(HEADER_ENCODING) for value in values]
            for name, values in fields.get("headers", {}).items()
        }
        return kind(url=claim.url, headers=headers, **arguments)
