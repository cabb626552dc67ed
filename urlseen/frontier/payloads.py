"""Payloads: plain JSON that travels with a URL, and is passed on as text wherever it can be."""

from collections.abc import Sequence
from typing import Any

from msgspec import DecodeError, Raw, json

from urlseen.api import limits
from urlseen.api.messages import DataLost, InvalidInput, TooLarge


def require_sizes(payloads: Sequence[Raw]) -> None:
    for payload in payloads if max(map(len, payloads), default=0) > limits.MAX_PAYLOAD_BYTES else ():
        # The limit is on the value, however the sender spaced and escaped it.
        if (
            len(payload) > limits.MAX_PAYLOAD_BYTES
            and (size := len(stored(payload).encode())) > limits.MAX_PAYLOAD_BYTES
        ):
            raise TooLarge(f"a payload may take {limits.MAX_PAYLOAD_BYTES:,} bytes, and one takes {size:,}")


def stored(payload: Raw) -> str:
    """Return the text to store, which is empty for null. One that a worker could not read is refused."""
    try:
        value = json.decode(payload) if payload else None
    except (DecodeError, UnicodeError, RecursionError) as error:
        raise InvalidInput(f"a payload must be plain JSON: {error}") from None
    if value is None:
        return ""
    text = json.encode(value).decode()
    if text.count("[") + text.count("{") > limits.MAX_PAYLOAD_DEPTH and _is_too_deep(value):
        raise InvalidInput(f"a payload may be nested {limits.MAX_PAYLOAD_DEPTH} deep at most")
    return text


def as_raw(text: str) -> Raw | None:
    if "\0" in text:  # Never in JSON, but what a zeroed page of a long payload reads as.
        raise DataLost("a payload in the queue is damaged; restore a snapshot")
    return Raw(text) if text else None


def _is_too_deep(payload: Any) -> bool:
    level = [payload]
    for _ in range(limits.MAX_PAYLOAD_DEPTH):
        containers = (x.values() if isinstance(x, dict) else x for x in level if isinstance(x, dict | list))
        level = [item for container in containers for item in container]
    return bool(level)
