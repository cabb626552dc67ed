import mmap
import os
import random
import subprocess
import sys
import threading
from collections import Counter

import pytest

from tests.kernel import fuzz
from urlseen_bloom import kernel as chosen
from urlseen_bloom import twin
from urlseen_bloom.layout import DIGEST, SCHEMES

KNOWN = {
    "md5-sha1": (0xDBCE3FE0B559D3FB, 11288, 10547, 4287, 23049, 18413, 26423, 9703, 22509, 6473, 12921),
    "murmur3": (0x45FD57D30022B86E, 28338, 25121, 27357, 2572, 12531, 18390, 3536, 27932, 13131, 12308),
}
FORCED_PYTHON = os.environ.get("URLSEEN_KERNEL") == "python"


@pytest.fixture(params=["python"] if FORCED_PYTHON else ["python", "c"])
def kernel(request):
    return twin if request.param == "python" else chosen


def digest_of(*cells, selector=0):
    return DIGEST.pack(selector, *(cells * 10)[:10])


def test_the_c_kernel_loaded():
    assert ("python" if FORCED_PYTHON else "c") == chosen.NAME


@pytest.mark.parametrize(
    ("variable", "value", "shown"),
    [("URLSEEN_KERNEL", "python", "NAME"), ("URLSEEN_VECTORS", "none", "VECTORS")],
)
def test_the_environment_chooses(variable, value, shown):
    code = f"from urlseen_bloom import kernel; print(kernel.{shown})"
    env = os.environ | {variable: value}
    assert subprocess.check_output([sys.executable, "-c", code], env=env, text=True).strip() == value


def test_the_twin_serves_when_no_extension_was_built():
    assert chosen.load("urlseen_bloom._not_built", "urlseen_bloom.twin") is twin


@pytest.mark.parametrize("scheme", SCHEMES)
def test_known_digests(kernel, scheme):
    keys = ["https://example.com/", b"https://example.com/"]
    assert kernel.digest(scheme, keys) == DIGEST.pack(*KNOWN[scheme]) * 2


def test_known_bits(kernel):
    layer = bytearray(1000 * 4096)
    kernel.insert(DIGEST.pack(*KNOWN["md5-sha1"]), b"\1", layer, False)
    expected = bytearray(len(layer))
    for bit in KNOWN["md5-sha1"][1:]:
        expected[858 * 4096 + bit // 8] |= 0x80 >> bit % 8
    assert layer == expected


@pytest.mark.parametrize("path", fuzz.VECTOR_PATHS)
def test_each_vector_path_hashes_each_length_like_the_libraries(path, monkeypatch):
    monkeypatch.setenv("URLSEEN_VECTORS", path)
    instance = fuzz.load("_kernel", chosen.load("urlseen_bloom._kernel", "urlseen_bloom.twin").__file__)
    rng = random.Random(0)
    keys = [rng.randbytes(size) for size in [*range(2200), 70_000, 70_000]] + ["é山😀"]
    for scheme in SCHEMES:
        assert instance.digest(scheme, keys) == twin.digest(scheme, keys)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("form", ["{}", "{:08}", "https://example.com/page/{}"])
def test_the_parts_of_a_digest_are_independent_even_for_short_keys(scheme, form):
    digests = chosen.digest(scheme, [form.format(number) for number in range(8192)])
    rows = [(selector >> 60, *cells) for selector, *cells in DIGEST.iter_unpack(digests)]
    columns = [[value % 16 for value in column] for column in zip(*rows, strict=True)]
    for place, column in enumerate(columns):
        for other in columns[:place]:
            pairs = Counter(zip(column, other, strict=True))
            chi_square = sum((pairs[a, b] - 32) ** 2 / 32 for a in range(16) for b in range(16))
            # With 255 degrees of freedom, chance exceeds this about once in ten million.
            assert chi_square < 390


@pytest.mark.parametrize("counting", [False, True])
def test_a_key_is_new_until_some_layer_holds_it(kernel, counting):
    layers = [bytearray(16384), bytearray(32768)]
    digests = kernel.digest("md5-sha1", ["a", "b", "a", "c"])
    assert kernel.find_new(digests, [], counting, False) == b"\1\1\1\1"
    assert kernel.find_new(digests, layers, counting, True) == b"\1\1\0\1"
    assert not any(layers[0] + layers[1])
    kernel.insert(digests, b"\1\0\0\0", layers[0], counting)
    kernel.insert(digests, b"\0\0\0\1", layers[1], counting)
    assert kernel.find_new(digests, layers, counting, True) == b"\0\1\0\0"


@pytest.mark.parametrize("counting", [False, True])
@pytest.mark.parametrize("missing", range(10))
def test_one_clear_cell_makes_a_key_new(kernel, counting, missing):
    layer = bytearray(16384)
    kernel.insert(digest_of(*set(range(10)) - {missing}), b"\1", layer, counting)
    assert kernel.find_new(digest_of(*range(10)), [layer], counting, False) == b"\1"


def test_counters_count_each_mention_and_stick_at_fifteen(kernel):
    layer = bytearray(16384)
    digest = digest_of(0, 0, 0, 0, 0, 0, 0, 0, 1, 3)
    kernel.insert(digest, b"\1", layer, True)
    assert layer[:2].hex() == "8101"
    kernel.insert(digest, b"\1", layer, True)
    assert layer[:2].hex() == "f202"
    assert kernel.remove(digest * 3, layer) == b"\1\1\0"
    assert layer[:2].hex() == "f000"


def test_a_counter_never_borrows_from_its_neighbour(kernel):
    layer = bytearray(b"\x31".ljust(16384, b"\0"))
    assert kernel.remove(digest_of(1), layer) == b"\1"
    assert layer[0] == 0x30


@pytest.mark.parametrize("counting", [False, True])
def test_a_page_that_would_not_change_is_not_written(kernel, counting, tmp_path):
    path = tmp_path / "layer"
    path.write_bytes(b"\xff" * 16384)
    # A private map shows later changes of its file, until a write makes it copy the page.
    with path.open("r+b", buffering=0) as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as layer:
        kernel.insert(digest_of(5), b"\1", layer, counting)
        file.write(b"\x01")
        assert layer[0] == 1


@pytest.mark.parametrize(
    "call",
    [
        lambda kernel, layer: kernel.digest("crc32", []),
        lambda kernel, layer: kernel.digest("murmur3", ["a", None]),
        lambda kernel, layer: kernel.digest("md5-sha1", ["a", "\ud800"]),
        lambda kernel, layer: kernel.find_new(bytes(33), [layer], False, False),
        lambda kernel, layer: kernel.find_new(bytes(32), [layer, bytearray()], False, False),
        lambda kernel, layer: kernel.find_new(bytes(32), [layer, bytearray(4096)], True, False),
        lambda kernel, layer: kernel.find_new(bytes(32), [layer, None], True, False),
        lambda kernel, layer: kernel.insert(bytes(64), b"\1", layer, False),
        lambda kernel, layer: kernel.insert(bytes(32), b"\1", bytes(4096), False),
        lambda kernel, layer: kernel.remove(bytes(31), layer),
    ],
)
def test_a_bad_call_raises_changes_nothing_and_lets_the_map_close(kernel, call):
    with mmap.mmap(-1, 16384) as layer:
        with pytest.raises((ValueError, TypeError)):
            call(kernel, layer)
        assert not any(layer[:])


def test_another_thread_may_empty_the_list_during_hashing():
    def fresh_keys():
        return [f"{number}".ljust(2000, "a") for number in range(3000)]

    expected = twin.digest("md5-sha1", fresh_keys())
    for _ in range(5):
        keys, started = fresh_keys(), threading.Event()
        thief = threading.Thread(target=lambda keys=keys, started=started: (started.wait(), keys.clear()))
        thief.start()
        started.set()
        digests = chosen.digest("md5-sha1", keys)
        thief.join()
        assert expected.startswith(digests)
