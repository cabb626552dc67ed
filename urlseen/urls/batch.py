"""A batch of URLs or opaque keys, made ready for a filter, and its answers put back in order."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar, cast

from msgspec import Raw

from urlseen.urls.rules import OPAQUE, UrlRules
from urlseen.urls.texts import Texts, write_json
from urlseen_bloom import kernel
from urlseen_bloom.errors import InvalidInput
from urlseen_bloom.flags import as_bools

Item = TypeVar("Item")

_NULL = 2


class Batch:
    """`keys` and `digests` cover the valid items only; `errors` has the others, by index."""

    __slots__ = ("_urls", "digests", "errors", "keys")

    def __init__(
        self, scheme: str, rules: UrlRules, urls: Sequence[str] | None, keys: Sequence[Any] | None
    ) -> None:
        self.keys: Sequence[str]
        self.errors: dict[int, InvalidInput]
        if urls is not None and keys is not None:
            self.keys, self.errors = _decided_by_keys(rules, urls, keys)
        else:
            rules, items = (rules, urls or []) if keys is None else (OPAQUE, keys)
            self.keys, self.errors = rules.keys_within(items) if type(items) is Texts else rules.keys(items)
        if type(self.keys) is Texts:
            self.digests = kernel.digest_within(scheme, self.keys.text, self.keys.spans)
        else:
            self.digests = kernel.digest(scheme, self.keys)
        self._urls = self.valid(urls) if urls else []

    @property
    def valid_count(self) -> int:
        return len(self.digests) // kernel.DIGEST_BYTES

    def url(self, index: int) -> str:
        """Return a valid item's URL as it was given. `index` counts valid items only, as flags do."""
        return self._urls[index]

    def require_valid(self) -> None:
        for error in self.errors.values():
            raise error

    def valid(self, items: Sequence[Item]) -> Sequence[Item]:
        """Return those of `items`, one for each of the batch's, that belong to valid ones."""
        if not self.errors:
            return items
        if isinstance(items, Texts):
            return cast(Sequence[Item], items.without(self.errors))
        return [item for index, item in enumerate(items) if index not in self.errors]

    def in_order(self, answers: Sequence[Item]) -> list[Item | None]:
        """Return the answers about the valid items, with None in the places of the others."""
        if not self.errors:
            return list(answers)
        remaining = iter(answers)
        return [None if i in self.errors else next(remaining) for i in range(len(answers) + len(self.errors))]

    def answers(self, flags: bytes) -> list[bool | None]:
        return self.in_order(as_bools(flags))

    def answers_in_json(self, flags: bytes, unanswered: Iterable[int] = ()) -> Raw:
        """Return `answers` as JSON, with null also at the indexes `unanswered`."""
        if self.errors or unanswered:
            spread = bytearray(flags)
            for index in sorted(self.errors):
                spread.insert(index, _NULL)
            for index in unanswered:
                spread[index] = _NULL
            flags = bytes(spread)
        return Raw(write_json(flags))


def _decided_by_keys(
    rules: UrlRules, urls: Sequence[str], keys: Sequence[str | None]
) -> tuple[list[str], dict[int, InvalidInput]]:
    """Take each URL's key if it has one, and else what the rules make of it."""
    if len(keys) != len(urls):
        raise InvalidInput(f"there are {len(urls)} urls and {len(keys)} keys; give one key for each URL")
    # Any scheme will do beside a key, but the URL must be fit to store.
    _, errors = OPAQUE.keys_within(urls) if type(urls) is Texts else OPAQUE.keys(urls)
    decided: list[Any] = list(keys)
    if keyless := [index for index, key in enumerate(decided) if key is None and index not in errors]:
        made, refused = rules.keys([urls[index] for index in keyless])
        errors |= {keyless[place]: error for place, error in refused.items()}
        for index, key in zip((x for x in keyless if x not in errors), made, strict=True):
            decided[index] = key
    # Only the given keys are held to the limit: the rules may make a longer one of a URL within it.
    errors = OPAQUE.keys(["-" if key is None else key for key in keys])[1] | errors
    if errors:
        decided = [key for index, key in enumerate(decided) if index not in errors]
    return decided, dict(sorted(errors.items()))
