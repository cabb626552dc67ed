"""Hosts that are kept decoded between steps."""

from collections.abc import Iterable, Sequence

from urlseen.frontier.hosts import HostRecord, record_in
from urlseen.frontier.open_host import OpenHost
from urlseen.frontier.storage import VERSION_BYTES, Records

_MOST_HOSTS = 3000
_LARGEST_KEPT_BYTES = 24 * 1024


class KnownHosts:
    """A step takes its hosts out, and only a step that was written puts them back."""

    def __init__(self) -> None:
        self._hosts: dict[str, OpenHost] = {}

    def keys_to_read(self, names: Sequence[str]) -> list[bytes]:
        """Return the records' keys, and then those of the hands of the hosts that are not known."""
        spelt = [name.encode() for name in names]
        unknown = [x for name, x in zip(names, spelt, strict=True) if name not in self._hosts]
        return [b"h%b\0" % x for x in spelt] + [b"i%b\0" % x for x in unknown]

    def take(
        self, records: Records, names: Sequence[str], read: Sequence[bytes], values: Sequence[bytes | None]
    ) -> list[OpenHost]:
        """Return the hosts as they were read under `keys_to_read`, or later."""
        hands, hosts, stale = dict(zip(read[len(names) :], values[len(names) :], strict=True)), [], []
        for name, key, stored in zip(names, read, values, strict=False):
            host = self._hosts.pop(name, None)
            if not stored:
                hosts.append(OpenHost(name, HostRecord(), b""))
            elif host and stored[:VERSION_BYTES] == host.version:
                hosts.append(host)
            elif (hand_key := b"i" + key[1:]) in hands:
                hosts.append(OpenHost(name, record_in(stored, hands[hand_key]), stored[:VERSION_BYTES]))
                hosts[-1].hand_bytes = len(hands[hand_key] or b"")
            else:
                stale.append(name)
        if stale:
            again = self.keys_to_read(stale)
            hosts += self.take(records, stale, again, records.get(again))
        return hosts

    def keep(self, hosts: Iterable[OpenHost], version: bytes) -> None:
        """Take back the hosts of a step, whose written ones have this version now.

        One without a hand or claims is quick to decode.
        """
        kept = self._hosts
        for host in hosts:
            if host.hand_bytes < _LARGEST_KEPT_BYTES and (host.hand_bytes or host.record.claims):
                if host.is_touched:
                    host.version = version
                    host.clear()
                kept[host.name] = host
        if len(kept) > _MOST_HOSTS:
            self._hosts = dict(list(kept.items())[_MOST_HOSTS // 2 :])
