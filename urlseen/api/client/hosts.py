"""The settings and counts of hosts."""

import builtins
from collections.abc import Sequence

from msgspec import UNSET, UnsetType

from urlseen.api.client.batches import read_pages
from urlseen.api.client.operation import Driver, Routes, operation
from urlseen.api.client.protocol import Plan, Route, encode
from urlseen.api.messages import InvalidInput, checked
from urlseen.api.operating import Host, HostChange, HostPage

_HOSTS_NAMED = 10


class Hosts(Routes[Driver]):
    """What holds for a host holds for all workers together. The host `*` has the filter's defaults."""

    @operation
    def get(self, host: str) -> Plan[Host]:
        """Return the settings that hold for a host, and its counts."""
        return self._service.call(_route("GET", host), Host)

    @operation
    def set(
        self,
        /,
        host: str,
        *,
        delay_seconds: float | UnsetType | None = UNSET,
        max_claims: int | UnsetType | None = UNSET,
        budget: int | UnsetType | None = UNSET,
        paused: bool | float | UnsetType | None = UNSET,
        revisit_seconds: Sequence[float] | UnsetType | None = UNSET,
        suggested: bool = False,
    ) -> Plan[Host]:
        """Change the settings that are given; None clears one. `suggested` ones yield to an operator's."""
        values = (delay_seconds, max_claims, budget, paused, revisit_seconds, suggested)
        named = zip(HostChange.__struct_fields__, values, strict=True)
        change = checked(HostChange, **{name: value for name, value in named if value is not UNSET})
        return self._service.call(_route("PUT", host), Host, encode(change))

    @operation
    def clear(self, host: str) -> Plan[Host]:
        """Clear all of a host's settings."""
        return self._service.call(_route("DELETE", host), Host)

    @operation
    def _left_down(self) -> Plan[str]:
        return left_down((yield from Hosts.list.plan(self, sort="held", state="down", limit=None)))

    @operation
    def list(
        self, *, sort: str = "host", search: str = "", state: str | None = None, limit: int | None = 100
    ) -> Plan[builtins.list[Host]]:
        """List the hosts that match `search` and `state`, by name or by a count with the largest first."""
        return read_pages(
            self._service, "/hosts", HostPage, "hosts", limit, sort=sort, search=search or None, state=state
        )


def left_down(hosts: Sequence[Host]) -> str:
    """Return what a job that has ended must say of these hosts, which are down."""
    if not (hosts := [host for host in hosts if host.held]):
        return ""
    named = ", ".join(f"{host.host} ({host.held:,})" for host in hosts[:_HOSTS_NAMED])
    others = f" and {len(hosts) - _HOSTS_NAMED:,} more" if len(hosts) > _HOSTS_NAMED else ""
    return f"{sum(host.held for host in hosts):,} URLs are left on hosts that are down: {named}{others}."


def _route(method: str, host: str) -> Route:
    # Dots alone would be read as a step up the path.
    if not isinstance(host, str) or not host.strip("."):
        raise InvalidInput(
            f"{host!r:.80} is not a host; write one such as example.com, or *.", "invalid_host"
        )
    return Route(method, "/hosts/{host}", host)
