"""Query parameters: their names, and lists of names to drop."""

import re
import reprlib
from collections.abc import Sequence
from urllib.parse import quote

from urlseen.urls.rules import escapes
from urlseen_bloom.errors import InvalidInput

MAX_PATTERNS = 200
MAX_PATTERN_LENGTH = 200
_PATTERN = re.compile(r"[^*&=#\s\x00-\x1f\ud800-\udfff]*\*?")
# The punctuation that the parser leaves alone in a query.
_RAW_IN_QUERY = "!$%()*+/:;?@"


def name_of(piece: str) -> str:
    return piece.partition("=")[0]


class DroppedParams:
    """Names such as "sid" and prefixes such as "utm_*", matched without regard to ASCII case."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self.patterns = _clean([patterns] if isinstance(patterns, str) else patterns)
        # "page[size]" has to match what the name has become in a key: "page%5Bsize%5D".
        spelled = [escapes.normalise(quote(pattern, _RAW_IN_QUERY)).lower() for pattern in self.patterns]
        self._names = {name for name in spelled if not name.endswith("*")}
        self._prefixes = tuple(name[:-1] for name in spelled if name.endswith("*"))
        # For the C code: each pattern ends with a zero byte.
        self.packed = "".join(f"{name}\0" for name in spelled).encode()

    def remove_from(self, pieces: list[str]) -> list[str]:
        if not self.patterns:
            return pieces
        return [piece for piece in pieces if not self._matches(name_of(piece).lower())]

    def _matches(self, name: str) -> bool:
        return name in self._names or name.startswith(self._prefixes)


def _clean(items: Sequence[str]) -> tuple[str, ...]:
    if not all(isinstance(item, str) for item in items):
        raise InvalidInput('drop_params must be a list of names, such as ["utm_*", "sid"].')
    patterns = {pattern.strip() for item in items for pattern in item.split(",")} - {""}
    if len(patterns) > MAX_PATTERNS or any(len(pattern) > MAX_PATTERN_LENGTH for pattern in patterns):
        raise InvalidInput(
            f"drop_params takes at most {MAX_PATTERNS} names of {MAX_PATTERN_LENGTH} characters each."
        )
    for pattern in patterns:
        if not _PATTERN.fullmatch(pattern):
            raise InvalidInput(
                f"{reprlib.repr(pattern)} cannot be in drop_params: give names with commas between them, "
                'as in "utm_*,sid", with "*" only at the end and no space, "&", "=" or "#".'
            )
    return tuple(sorted({pattern.encode().lower().decode() for pattern in patterns}))
