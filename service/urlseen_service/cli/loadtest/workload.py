"""The URLs that a load test sends."""

import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from urlseen import InvalidInput
from urlseen.urls.rules import UrlRules


@dataclass(frozen=True)
class Generated:
    """URLs of a usual length that no filter has met. Each pass gives the same ones, from no memory."""

    count: int
    mark: str = field(default_factory=lambda: secrets.token_hex(6))

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[str]:
        # What tells them apart is in the path, which no rule drops.
        mark = self.mark
        return (f"https://www.site-{n % 9973}.example/articles/{mark}/{n}.html" for n in range(self.count))


class Distinct(list[str]):
    """The valid lines of a list, without those that the rules make repeats: they are rightly seen."""

    def __init__(self, lines: Iterable[str], rules: UrlRules) -> None:
        self.invalid = self.repeats = 0
        by_key: dict[str, str] = {}
        for line in lines:
            try:
                key = rules.key(line)
            except InvalidInput:
                self.invalid += 1
            else:
                self.repeats += key in by_key
                by_key.setdefault(key, line)
        super().__init__(by_key.values())
