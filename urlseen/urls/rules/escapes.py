"""Percent escapes in a path or a query."""

import functools
import re
import string

STRAY_PERCENT = re.compile("%(?![0-9A-Fa-f]{2})")
UNRESERVED = string.ascii_letters + string.digits + "-._~"
_UNWISE = re.compile(r"[\[\]\\^`{|}]")


@functools.cache
def _changing_escape(characters: str) -> re.Pattern[str]:
    """Match only the escapes that `decode` changes, since each match costs a call into Python."""
    decoded = [f"{ord(character):02X}" for character in characters]
    return re.compile("%(?:{})".format("|".join(["[a-f][0-9A-Fa-f]", "[0-9A-F][a-f]", *decoded])))


def decode(part: str, characters: str) -> str:
    """Decode the escapes of these characters, once, and put the others in upper case."""

    def replace(escape: re.Match[str]) -> str:
        character = chr(int(escape[0][1:], 16))
        return character if character in characters else escape[0].upper()

    return _changing_escape(characters).sub(replace, part)


def normalise(part: str) -> str:
    """Give each character of a parsed path or query one spelling."""
    if "%" in part:
        # Beside a stray percent sign, decoding could build a new escape: "%%32%46" is not "%2F".
        part = decode(part, "" if STRAY_PERCENT.search(part) else UNRESERVED)
    return _UNWISE.sub(lambda unwise: f"%{ord(unwise[0]):02X}", part)
