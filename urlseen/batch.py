"""A batch of URLs or opaque keys, made ready for a filter, and its answers put back in order."""

from collections.abc import Sequence
from typing import Any, TypeVar

from urlseen.rules import OPAQUE, UrlRules
from urlseen_bloom import kernel
from urlseen_bloom.errors import InvalidInput
from urlseen_bloom.flags import as_bools

Item = TypeVar("Item")


class Batch:
    """`keys` and `digests` cover the valid items only; `errors` has the others, by index."""

    __slots__ = ("_urls", "digests", "errors", "keys")

    def __init__(self, scheme: str, rules: UrlRules, urls: list[str] | None, keys: list[Any] | None) -> None:
        self.keys: list[str]
        self.errors: dict[int, InvalidInput]
        if keys is None:
            self.keys, self.errors = rules.keys(urls or [])
        elif urls is None:
            self.keys, self.errors = OPAQUE.keys(keys)
        else:
            self._decide_by_keys(rules, urls, keys)
        self.digests = kernel.digest(scheme, self.keys)
        self._urls = self.valid(urls or [])

    def _decide_by_keys(self, rules: UrlRules, urls: list[str], keys: list[str | None]) -> None:
        if len(keys) != len(urls):
            raise InvalidInput(f"there are {len(urls)} urls and {len(keys)} keys; give one key for each URL")
        self.keys, self.errors = [], {}
        for index, (url, key) in enumerate(zip(urls, keys, strict=True)):
            try:
                OPAQUE.key(url)  # Any scheme will do beside a key, but the URL must be fit to store.
                self.keys.append(rules.key(url) if key is None else OPAQUE.key(key))
            except InvalidInput as error:
                self.errors[index] = error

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
        return [x for index, x in enumerate(items) if index not in self.errors] if self.errors else items

    def in_order(self, answers: Sequence[Item]) -> list[Item | None]:
        """Return the answers about the valid items, with None in the places of the others."""
        if not self.errors:
            return list(answers)
        remaining = iter(answers)
        return [None if i in self.errors else next(remaining) for i in range(len(answers) + len(self.errors))]

    def answers(self, flags: bytes) -> list[bool | None]:
        return self.in_order(as_bools(flags))
