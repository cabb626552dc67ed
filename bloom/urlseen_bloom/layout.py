"""The constants of a digest and a block. layout.h states the same for C."""

import struct

SCHEMES = ("md5-sha1", "murmur3")
BLOCK_CELLS = 32768
# A selector, ten cell numbers and padding.
DIGEST = struct.Struct("<Q10H4x")
DIGEST_BYTES = DIGEST.size
# Where a string starts and ends in a buffer of many, as in spans.h.
SPAN = struct.Struct("<II")
