"""Entries and hosts as versions 1 and 2 of the queue and of snapshots stored them."""

from typing import Any

from msgspec import Struct

from urlseen.frontier.entries import DELAYED, FAILED, KEY_BYTES, PENDING, SCHEDULED, Arrival, Entry
from urlseen.frontier.hosts import HostSettings, SavedHost
from urlseen.urls.rules.hosts import host_of

# Version 2 had two numbers for each of the first three states, one for first visits and one for revisits.
_NUMBERS = {"pending": 0, "claimed": 2, "delayed": 4, "failed": 7}
_STATES = (PENDING, PENDING, PENDING, PENDING, DELAYED, DELAYED, SCHEDULED, FAILED)
_CLAIMED = (2, 3)
_ENDLESS = 1e18


class Entry2(Struct, array_like=True, gc=False):
    key: str
    url: str
    host: str
    payload: str = ""
    priority: int = 0
    since: float = 0.0
    attempts: int = 0
    state: int = 0
    error: str = ""
    number: int = 0
    token: str = ""
    due: float = 0.0
    visit: int = 1
    interval: float = 0.0
    ticket: str = ""
    size: int = 0

    def upgraded(self) -> Arrival:
        """A claim is given back, with its attempt."""
        attempts = self.attempts - (self.state in _CLAIMED)
        entry = Entry(
            bytes.fromhex(self.key)[:KEY_BYTES],
            self.url,
            self.payload,
            self.priority,
            self.since,
            state=_STATES[self.state],
            attempts=attempts,
            is_counted=attempts > 0 or self.visit > 1,
            due=0.0 if self.since else self.due,
            error=self.error,
            visit=self.visit,
            interval=self.interval,
        )
        # Those versions gave no host to a URL with a line break in it, and took any with a star.
        is_plain = self.host and not self.host.startswith("*")
        return Arrival(self.host if is_plain else host_of(self.url), entry, is_named=True)


class Entry1(Struct, array_like=True, gc=False):
    key: str
    url: str
    host: str
    payload: str
    priority: int
    created: float
    attempts: int = 0
    state: str = "pending"
    error: str = ""
    number: int = 0
    token: str = ""
    due: float | None = None

    def upgraded(self) -> Arrival:
        since = self.due if self.state == "delayed" and self.due else self.created
        # Version 1 had several spellings of one host.
        fields = (self.key, self.url, host_of(self.url), self.payload, self.priority, since, self.attempts)
        return Entry2(*fields, _NUMBERS[self.state], self.error).upgraded()


class Host2(Struct, array_like=True, gc=False):
    name: str
    counts: list[int] = []
    done: int = 0
    spent: int = 0
    held: int = 0
    last_error: str = ""
    rests: list[float] = []
    paused_until: float = 0.0
    # Lua wrote an empty map as a list.
    own: dict[str, Any] | list[Any] = {}
    suggested: dict[str, Any] | list[Any] = {}

    def upgraded(self) -> SavedHost:
        settings = HostSettings(dict(self.own), dict(self.suggested), self.paused_until)
        rests = self.rests + resting(sum(self.counts[2:4]))
        return SavedHost(self.name, settings, self.done, self.spent, self.last_error, rests)


def resting(claims: int) -> list[float]:
    """Return the rests of claims that are given back while they may be under way.

    The delay cuts them short.
    """
    return [_ENDLESS] * claims
