"""A Crawlee request as the payload of a queued URL. docs/formats/crawlee-request.md has the format."""

import base64

import msgspec
from crawlee import Request

from urlseen.api.limits import MAX_PAYLOAD_BYTES
from urlseen.api.messages import Claim

VERSION = 1
_MARK = "urlseen_crawlee"
# The URL is stored beside the payload. Crawlee's own JSON cannot hold a body that is not UTF-8.
_STORED_APART = {"url", "payload"}


def encode(request: Request) -> msgspec.Raw:
    """Raises `ValueError` if the queue cannot hold the request."""
    fields = request.model_dump_json(by_alias=True, exclude_defaults=True, exclude=_STORED_APART)
    stored = {_MARK: VERSION, "request": msgspec.Raw(fields)}
    payload = msgspec.json.encode(stored if request.payload is None else stored | {"body": request.payload})
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise ValueError(f"it takes {len(payload):,} bytes, and the limit is {MAX_PAYLOAD_BYTES:,}")
    return msgspec.Raw(payload)


def decode(claim: Claim) -> Request:
    """Raises `ValueError` if no request can be made of the claim."""
    stored = claim.payload
    if not (isinstance(stored, dict) and _MARK in stored):
        # Another program queued this URL.
        return Request.from_url(claim.url, user_data={} if stored is None else {"urlseen_payload": stored})
    if stored[_MARK] != VERSION:
        raise ValueError(f"its payload has version {stored[_MARK]!r:.20}; upgrade urlseen")
    try:
        body = base64.b64decode(stored["body"], validate=True) if "body" in stored else None
        request = Request.model_validate(stored["request"] | {"url": claim.url, "payload": body})
    except (KeyError, TypeError) as error:
        raise ValueError(f"its payload is damaged: {error!r}") from None
    if request.label is not None:
        request.user_data["label"] = request.label  # Where `Request.from_url` puts it too.
    return request
