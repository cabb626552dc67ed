"""A request as the payload of a queue entry, and back. docs/formats/scrapy-request.md has the format."""

from collections.abc import Iterable
from typing import Any, Literal

import msgspec
from scrapy import Request, Spider

from urlseen.api.limits import MAX_PAYLOAD_BYTES
from urlseen.api.messages import Claim
from urlseen.scrapy.classes import class_name, loaded_class, set_state, state_of
from urlseen.scrapy.values import Project, Reader, Writer

VERSION = 2
FOREIGN_PAYLOAD = "urlseen_payload"
# HTTP headers are bytes; Latin-1 keeps every one of them, and leaves ASCII readable.
HEADER_ENCODING = "latin-1"
_CALLBACKS = ("callback", "errback")
_STORED_OTHERWISE = {"url", "headers", *_CALLBACKS}
_DEFAULTS = {x: getattr(Request("data:,"), x) for x in Request.attributes if x not in _STORED_OTHERWISE}
_BASE_STATE = state_of(Request("data:,")).keys()

Origin = Literal["link", "seed", "unfiltered"]


class Trail(msgspec.Struct, frozen=True, omit_defaults=True):
    """What the scheduler notes beside a request."""

    origin: Origin | None = None
    """What the spider asked for, where `dont_filter` does not tell."""
    original: Any = None
    """The payload to start again with, after a failure or at the next visit."""
    pauses: int = 0
    digest: str | None = None
    cookies: list[dict[str, Any]] = []
    cookies_from: str | None = None


NO_TRAIL = Trail()


class Payloads:
    """Anyone who can reach the queue can write a payload, so reading one trusts none of its names."""

    def __init__(self, spider: Spider, listed: Iterable[Any] = ()) -> None:
        self._project = Project(spider, list(listed))

    def write(self, request: Request, trail: Trail = NO_TRAIL, entry_url: str | None = None) -> msgspec.Raw:
        """Raise `ValueError` for a request that would not come back as it was."""
        kind, state = type(request), state_of(request)
        if kind is not Request:
            # A subclass may override any attribute, so this goes by what the instance holds.
            request = object.__new__(Request)
            set_state(request, {name: state[name] for name in _BASE_STATE})
        values = {x: value for x, default in _DEFAULTS.items() if (value := getattr(request, x)) != default}
        if kind is not Request or len(state) > len(_BASE_STATE):
            values["state"] = {name: value for name, value in state.items() if name not in _BASE_STATE}
        fields = Writer(self._project).write(values)
        if kind is not Request:
            fields["class"] = class_name(kind)
        if entry_url not in (None, request.url):
            fields["url"] = request.url
        for name in _CALLBACKS:
            if callback := getattr(request, name):
                if self._project.names.get(callback) not in self._project.methods:
                    raise ValueError(f"its {name}, {callback!r}, is not a method of the spider's class")
                fields[name] = self._project.names[callback]
        if request.headers:
            fields["headers"] = {
                name.decode(HEADER_ENCODING): [value.decode(HEADER_ENCODING) for value in values]
                for name, values in request.headers.items()
            }
        if trail != NO_TRAIL:
            fields["trail"] = trail
        payload = msgspec.json.encode({"scrapy": VERSION, **fields})
        if len(payload) > MAX_PAYLOAD_BYTES:
            raise ValueError(f"it takes {len(payload):,} bytes, and the limit is {MAX_PAYLOAD_BYTES:,}")
        return msgspec.Raw(payload)

    def read(self, claim: Claim) -> Request:
        fields = claim.payload
        if not _is_request(fields):
            meta = None if fields is None else {FOREIGN_PAYLOAD: fields}
            return Request(claim.url, priority=claim.priority, meta=meta)
        if fields["scrapy"] not in (1, VERSION):
            raise ValueError(f"its payload has version {fields['scrapy']!r:.20}; upgrade urlseen")
        kind = loaded_class(fields["class"]) if "class" in fields else Request
        if not issubclass(kind, Request):
            raise ValueError(f"{fields['class']} is not a class of requests")
        # Version 1 has the arguments of a subclass's constructor in place of its state.
        built = Request if "state" in fields else kind
        reader = Reader(self._project)
        arguments = {
            x: reader.read(fields[x]) for x in (fields.keys() & built.attributes) - _STORED_OTHERWISE
        }
        for name in fields.keys() & _CALLBACKS:
            if fields[name] not in self._project.methods:
                raise ValueError(
                    f"its {name}, {fields[name]!r:.80}, is not one of the spider's callbacks. "
                    f"If it was renamed, add `{fields[name]!s:.80} = NEW_NAME` to the spider's class, "
                    "and run `urlseen queue retry`"
                )
            arguments[name] = self._project.methods[fields[name]]
        headers = {
            name.encode(HEADER_ENCODING): [value.encode(HEADER_ENCODING) for value in values]
            for name, values in fields.get("headers", {}).items()
        }
        url = fields.get("url", claim.url)
        request = built(url=url, headers=headers, **arguments)
        # The constructor puts it into upper case.
        request.method = arguments.get("method", request.method)
        if "state" in fields:
            # Without the subclass's constructor, which would sign or wrap a second time.
            state = state_of(request) | {"_url": url} | reader.read(fields["state"])
            request = object.__new__(kind)
            set_state(request, state)
        return request

    def read_original(self, claim: Claim) -> Request:
        """Return the request as it was before any retry or redirect added to it."""
        original = trail_of(claim).original
        return self.read(claim if original is None else msgspec.structs.replace(claim, payload=original))

    def copy(self, request: Request) -> Request:
        """Unlike `Request.copy`, this calls no subclass's constructor."""
        return self.read(Claim("", request.url, msgspec.json.decode(self.write(request)), 1, 0))


def trail_of(claim: Claim) -> Trail:
    if _is_request(claim.payload) and "trail" in claim.payload:
        return msgspec.convert(claim.payload["trail"], Trail)
    return NO_TRAIL


def _is_request(payload: Any) -> bool:
    return isinstance(payload, dict) and "scrapy" in payload
