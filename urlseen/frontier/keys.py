"""How the queue's values and marks are named. docs/formats/queue.md lists them.

A value's key is a letter, its host, a zero byte and perhaps more. A mark is a name without a value, kept in
order. Times and numbers are big-endian, and so sort as bytes.
"""

import struct

# Values.
RECORD, HAND, CHUNK, PAYLOAD, TAPED, LISTS, VOID, VISITS = b"h", b"i", b"c", b"p", b"z", b"b", b"x", b"v"
# Marks that end with a host's name.
NAMED, READY, WAKES, CHORE, OLDEST, IN_STATE, MOVING = b"n", b"r", b"w", b"l", b"a", b"s", b"m"
# Other marks. Taped entries, void tokens and visits have theirs under the letters of their values.
RANKED, ALIAS = b"k", b"g"

# Records that belong to no host. No host's name has this sign.
POLICY, PACE = "#policy", "#pace"

TIME, NUMBER = struct.Struct(">d"), struct.Struct(">Q")
END = b"\xff" * 32
"""After a prefix, it sorts behind every mark that has that prefix."""


def key(letter: bytes, host: str, rest: bytes = b"") -> bytes:
    return b"%b%b\0%b" % (letter, host.encode(), rest)


def numbered(letter: bytes, host: str, number: int) -> bytes:
    return key(letter, host, NUMBER.pack(number))


def host_in(key: bytes) -> bytes:
    return key[1 : key.index(0)]


def log_name(partition: int) -> str:
    """Return the name under which a partition's visits are stored, in that partition."""
    return f"#{partition}"


def name_after_time(mark: bytes) -> str:
    return mark[1 + TIME.size :].decode()


def time_in(mark: bytes) -> float:
    time: float = TIME.unpack_from(mark, 1)[0]
    return time
