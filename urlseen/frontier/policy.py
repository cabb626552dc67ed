"""What holds for a whole queue: its hosts' defaults, its blocks, and which hosts count as one."""

import functools
from collections.abc import Iterable
from typing import Any

from msgspec import Struct, field

from urlseen.api.operating import Block
from urlseen.frontier.hosts import HostSettings
from urlseen.urls.rules.hosts import GROUP, is_address


class Review(Struct, array_like=True):
    """After a change that touches many hosts, each is placed anew, in the order of their names."""

    began: int
    within: str
    """The group whose hosts are concerned, or empty for all."""
    after: bytes = b""


class Policy(Struct, array_like=True):
    """Every step reads it, so it is small."""

    defaults: HostSettings = field(default_factory=HostSettings)
    lists: bytes = b""
    """Changes with the `Lists`."""
    review: Review | None = None
    tapes: dict[int, float] = {}
    """The snapshots for which arrivals are copied, by their stamps, each with the time when that ends."""

    def begin_review(self, stamp: int, within: str = "") -> None:
        self.review = Review(stamp, "" if self.review else within)


class Lists(Struct, array_like=True):
    blocks: list[Block] = []
    groups: list[str] = []
    """Domains that are one host with all below them."""


class Groups:
    """Says under which host a name's URLs are queued."""

    def __init__(self, domains: Iterable[str], by_domain: bool) -> None:
        self._domains, self._by_domain = set(domains), by_domain
        self.any = bool(self._domains or by_domain)

    def home_of(self, name: str) -> str:
        """The widest group wins. A group that no longer exists gives its domain."""
        name = name.removeprefix(GROUP)
        if not self.any or is_address(name):
            return name
        registered = registered_domain(name) if self._by_domain else None
        for domain in domains_of(name):
            if domain in self._domains or domain == registered:
                return GROUP + domain
        return name


def domains_of(name: str) -> list[str]:
    """Return a host's domains from the widest on, itself last."""
    labels = name.split(".")
    return [".".join(labels[n:]) for n in reversed(range(len(labels)))]


def is_within(name: str, selected: str) -> bool:
    """Say whether a host is the selected one or, if that is spelt as a group, in its domain."""
    if not selected.startswith(GROUP):
        return name == selected
    return f".{name}".endswith(selected[1:])


@functools.lru_cache(maxsize=1 << 16)
def registered_domain(name: str) -> str | None:
    domain: str | None = _suffix_list().privatesuffix(name)
    return domain


@functools.cache
def _suffix_list() -> Any:
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList()
