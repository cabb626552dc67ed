"""Compare the C readers of JSON and of lines with msgspec and with `bytes.split`."""

import itertools

import msgspec

from urlseen.urls.texts import Texts, twin
from urlseen_bloom.layout import SPAN

PLAIN = [b"a", b"https://example.org/", b"x" * 15, b"y" * 64, b",", b"]", b"[", b" ", b"\x7f", b"u0041"]
VALID = [text.encode() for text in "\x80\u07ff\u0800\ud7ff\ue000\uffff\U00010000\U0010ffff"]
VALID += rb"""\" \\ \/ \b \f \n \r \t \u0000 \u0026 \u007F \u0080 \u07ff \u0800 \uFFFF \ud7ff \ue000
    \ud83d\ude00 \uD800\uDC00 \udbff\udfff""".split()
BROKEN = (
    rb"""" \ \a \u \u12 \u12g4 \U0041 \ud800 \udc00 \ud800\u0041 \udc00\udc00 \ud800\ud800 \ud800\n""".split()
)
BROKEN += [
    b"\0",
    b"\n",
    b"\x1f",
    b"\x80",
    b"\xc3",
    b"\xc0\x80",
    b"\xc1\xbf",
    b"\xe0\x9f\xbf",
    b"\xed\xa0\x80",
]
BROKEN += [b"\xe2\x82", b"\xf0\x8f\xbf\xbf", b"\xf4\x90\x80\x80", b"\xf8\x88\x80\x80", b"\xff", b"\\\xc3\xa9"]
SPACES = [b""] * 12 + [b" ", b"\r\n\t "]
OTHER_ITEMS = [b"", b"null", b"1", b"[]", b'["a"]', b"{}", b'"a""b"', b'\x0b"a"', b'\0"a"']


def pack(strings):
    ends = list(itertools.accumulate(map(len, strings), initial=0))
    return b"".join(strings), b"".join(itertools.starmap(SPAN.pack, itertools.pairwise(ends)))


def random_string(rng, share_broken):
    kinds = rng.choices([PLAIN, VALID, BROKEN], [3, 1, share_broken], k=rng.choice([0, 1, 2, 5, 12]))
    return b"".join(map(rng.choice, kinds))


def random_array(rng):
    share_broken = rng.choice([0, 0, 0.03, 0.3])
    count = rng.choice([0, 1, 1, 2, 3, 8]) if rng.random() < 0.998 else 1100
    items = [
        rng.choice(OTHER_ITEMS)
        if rng.random() < share_broken / 4
        else b'"%b"' % random_string(rng, share_broken)
        for _ in range(count)
    ]
    array = b"[%b]" % b",".join(rng.choice(SPACES) + item + rng.choice(SPACES) for item in items)
    if rng.random() < 0.3:
        at = rng.randrange(len(array))
        array = array[:at] + rng.choice([b"", rng.randbytes(1) + array[at + 1 :], array[at + 1 :]])
    return array


def strings_in(array):
    try:
        return msgspec.json.decode(array, type=list[str])
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None


def compare_array(texts, array, before, after):
    """Return whether the C code read it. It must read every list of strings, and nothing else."""
    raw = before + array + after
    read = texts.read_json(raw, len(before), 10_000)
    if read is None:
        assert not (array.startswith(b"[") and strings_in(array)), array
        return False
    text, spans, end = read
    assert list(Texts(text, spans)) == strings_in(raw[len(before) : end]), raw
    assert texts.read_json(raw, len(before), len(spans) // SPAN.size - 1) is None
    return True


def compare_lines(texts, rng):
    text = b"\n".join(random_string(rng, rng.choice([0, 0, 0.2])) for _ in range(rng.choice([1, 2, 6])))
    spans = texts.split_lines(text)
    try:
        expected = text.decode().split("\n")
    except UnicodeDecodeError:
        assert spans is None, text
        return
    assert list(Texts(text, spans)) == expected, text
    flags = bytes(rng.choices([0, 1], k=len(expected)))
    assert texts.join_lines(text, spans, flags) == twin.join_lines(text, spans, flags)


def compare(texts, rng):
    """Run one round, and return how many arrays the C code read."""
    for _ in range(100):
        compare_lines(texts, rng)
        flags = bytes(rng.choices([0, 1, 2], k=rng.choice([0, 1, 2, 70])))
        assert texts.write_json(flags) == twin.write_json(flags)
    around = [b"", b"", b'{"urls":', b'"]}' * 30]
    return sum(compare_array(texts, random_array(rng), *rng.choices(around, k=2)) for _ in range(400))
