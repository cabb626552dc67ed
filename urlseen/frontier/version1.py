"""Entries as version 1 of the queue and of snapshots stored them."""

from msgspec import Struct

from urlseen.frontier.entries import CLAIMED, DELAYED, FAILED, PENDING, Entry
from urlseen.urls.rules.hosts import host_of

_STATES = {"pending": PENDING, "claimed": CLAIMED, "delayed": DELAYED, "failed": FAILED}


class OldEntry(Struct, array_like=True, gc=False):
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

    def upgraded(self) -> Entry:
        due = self.due or 0.0
        return Entry(
            self.key,
            self.url,
            host_of(self.url),  # Version 1 had several spellings of one host.
            self.payload,
            self.priority,
            due if self.state == "delayed" and due else self.created,
            self.attempts,
            _STATES[self.state],
            self.error,
            self.number,
            self.token,
            due,
            size=len(self.payload.encode()),
        )
