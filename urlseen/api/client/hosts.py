"""The settings and counts of hosts."""

import builtins
from typing import Any
from urllib.parse import quote

from urlseen.api.client.batches import read_pages
from urlseen.api.client.operation import Driver, Routes, operation
from urlseen.api.client.protocol import Plan, encode
from urlseen.api.messages import Host, HostChange, HostPage, InvalidInput, checked


class Hosts(Routes[Driver]):
    """What holds for a host holds for all workers together. The host `*` has the filter's defaults."""

    @operation
    def get(self, host: str) -> Plan[Host]:
        """Return the settings that hold for a host, and its counts."""
        return self._service.call("GET", self._target(host), Host)

    @operation
    def set(self, /, host: str, **fields: Any) -> Plan[Host]:
        """Change any of `delay_seconds`, `max_claims`, `budget`, `paused` and `revisit_seconds`.

        None clears one. With `suggested=True` the values yield to those that an operator has set.
        """
        return self._service.call("PUT", self._target(host), Host, encode(checked(HostChange, **fields)))

    @operation
    def clear(self, host: str) -> Plan[Host]:
        """Clear all of a host's settings."""
        return self._service.call("DELETE", self._target(host), Host)

    @operation
    def list(
        self, *, sort: str = "host", search: str = "", limit: int | None = 100
    ) -> Plan[builtins.list[Host]]:
        """List the hosts whose names contain `search`, by name or by a count with the largest first."""
        pages = read_pages(
            self._service, "/hosts", HostPage, "hosts", limit, sort=sort, search=search or None
        )
        return (yield from pages)

    def _target(self, host: str) -> str:
        # Dots alone would be read as a step up the path.
        if not isinstance(host, str) or not host.strip("."):
            raise InvalidInput(f"{host!r:.80} is not a host; write one such as example.com, or *.")
        return self._service.on_filter("/hosts/" + quote(host, safe="*", errors="replace"))
