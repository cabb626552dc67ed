"""The rows of JSON and JSON Lines, each as its own text."""

import re

import msgspec

from urlseen_bloom.errors import InvalidInput

# Python and pandas write these numbers, which JSON lacks. A string is matched so that it is passed over.
_IN_JSON = {b"NaN": b"null", b"Infinity": b"1e999"}
_STRING_OR_CONSTANT = re.compile(rb'"(?:[^"\\\n]++|\\.)*+"?|NaN|Infinity')

ERRORS = (msgspec.DecodeError, UnicodeError, RecursionError)


def without_constants(text: bytes) -> bytes:
    if not any(constant in text for constant in _IN_JSON):
        return text
    return _STRING_OR_CONSTANT.sub(lambda found: _IN_JSON.get(found[0], found[0]), text)


def items(text: bytes) -> list[bytes]:
    """Return the items of an array, which may be the only array in an object: {"items": [...]}."""
    try:
        whole = msgspec.json.decode(text.strip() or b"[]", type=list[msgspec.Raw] | dict[str, msgspec.Raw])
    except ERRORS as error:
        raise InvalidInput(f"{error}. If it has one object a line, name the file .jsonl.") from None
    if isinstance(whole, list):
        return list(map(bytes, whole))
    arrays = [value for value in map(bytes, whole.values()) if value.startswith(b"[")]
    if len(arrays) != 1:
        raise InvalidInput("JSON must be an array, or an object that holds just one array.")
    return items(arrays[0])
