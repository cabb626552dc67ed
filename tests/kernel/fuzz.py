"""Compare the C extensions with their twins on random input: `python -m tests.kernel.fuzz --help`."""

import importlib.util
import json
import os
import random
import re
from pathlib import Path

import click

from tests.kernel import fuzz_texts
from urlseen import InvalidInput
from urlseen.urls.rules import UrlRules
from urlseen.urls.texts import Texts
from urlseen_bloom import twin
from urlseen_bloom.layout import DIGEST, SCHEMES

VECTOR_PATHS = ("none", "portable", "avx2", "avx512")

STARTS = ["http://", "https://"] * 12 + [
    "HTTP://",
    "http:/",
    "http:///",
    "https:\\\\",
    " https://",
    "ftp://",
    "",
]
LABELS = ["a", "example", "com", "www", "de", "b-c"] * 5
LABELS += ["WwW", "xn--", "xn--blbr-roah", "XN--a", "a--b", "0x", "0xab", "0X1f", "1", "256", "9a"]
LABELS += ["_", "~", "é", "%41", "u@", "u:p@", "[::1]", "", "-"]
PORTS = [""] * 20 + [":", ":80", ":443", ":080", ":0", ":8080", ":65535", ":65536", ":99999999999", ":8a"]
WORDS = ["a", "b", "B", "ab", "page", "1", "/", "/", "?", "&", "&", "=", "=", "a-longer_run.of,plain(text)"]
TRAPS = r"""
    # #! #/ #!/ ! :~: :~ . .. /. /.. /./ %2e %2E%2e \ \. % %2 %g1 %25 %2f %2F %3d %26 %41 %7e %5b %c3%a9
    %20 + %2B %21 %27 %28 %2a %3A %3f %40 ' ; ;jsessionid= ;JSESSIONID=1 %3B utm_ &utm_a=1 &GCLID=1 &_ga
    &sid=1 &SID &s%69d= &a= &a=1 &b=2 &a+b=1 &a%20b=2 &a:b=1 &a%3Ab=2 &f[x]=1 &=1 && // é 山 😀
    [ ] ^ ` { | } ~ @ * $ < > "
""".split()  # noqa: SIM905
TRAPS += [" ", "\t", "\n", "\r", "\0", "\x7f", "\x85", "\ud800"]
SURROGATE = re.compile("[\ud800-\udfff]")
DROP_LISTS = [(), ("sid", "utm_*"), ("a", "f[x]", "é*"), ("a:b", "a%20b"), ("a+b", "a%3ab", "%2*"), ("*",)]


def load(name, path):
    """Load a separate instance of an extension."""
    spec = importlib.util.spec_from_file_location(name, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def random_url(rng):
    host = ".".join(rng.choices(LABELS, k=rng.choice([1, 2, 2, 3, 3, 9])))
    share_of_traps = rng.choice([0, 0.05, 0.2, 0.6])
    length = rng.choice([0, 1, 3, 6, 12, 24]) if rng.random() < 0.998 else rng.randrange(1500)
    rest = "".join(rng.choice(TRAPS if rng.random() < share_of_traps else WORDS) for _ in range(length))
    return rng.choice(STARTS) + host + rng.choice(PORTS) + rng.choice(["/", "/", "/?", "?", "#", ""]) + rest


def mutate(rng, url):
    at = rng.randrange(len(url) + 1)
    new = rng.choice([rng.choice(TRAPS), chr(rng.randrange(130)), ""])
    return url[:at] if rng.random() < 0.1 else url[:at] + new + url[at + rng.randrange(2) :]


def edge_urls():
    """Each character in each part of a URL, and the sizes around the C code's fixed buffers."""
    places = ["http://a{}b.example/", "http://example.{}/", "http://a.example{}", "http://a.example/{}"]
    places += ["http://a.example/x{}y", "http://a.example/?z=1&{}=2", "http://a.example/#/{}x"]
    characters = [form for code in range(256) for form in (chr(code), f"%{code:02x}")]
    urls = [place.format(character) for place in places for character in characters]
    for start in ("http://a/", "http://a?", "http://a#/"):
        urls += [start + fill * size for fill in '"+a' for size in (*range(90), *range(4083, 4090))]
    return urls + ["http://a/?" + "&".join(f"{-i}=1" for i in range(count)) for count in range(126, 131)]


def compare_keys(plain, urls, drop_params=()):
    """Return how many URLs the C code finished, after checking each against the full parser."""
    finished = 0
    for profile in ("standard", "aggressive", "none"):
        rules = UrlRules(profile, () if profile == "none" else drop_params)
        keys, doubtful = plain.keys(urls, *rules._plain_settings)
        for index in sorted(set(range(len(urls))) - set(doubtful)):
            try:
                expected = rules.parsed_key(urls[index])
            except InvalidInput as error:
                expected = error
            assert keys[index] == expected, (profile, drop_params, urls[index], keys[index], expected)
            finished += profile != "none"
        encodable = [index for index, url in enumerate(urls) if not SURROGATE.search(url)]
        packed = fuzz_texts.pack([urls[index].encode() for index in encodable])
        *within, left = plain.keys_within(*packed, *rules._plain_settings)
        within, left, doubtful = Texts(*within), set(left), set(doubtful)
        for place, index in enumerate(encodable):
            assert (place in left) == (index in doubtful), urls[index]
            assert within[place] == ("" if place in left else keys[index]), urls[index]
    return finished


def compare_digests(kernel, rng):
    longest = rng.choice([20, 70, 200, 2200])
    keys = [rng.randbytes(rng.randrange(longest)) for _ in range(rng.choice([0, 1, 2, 17, 300]))]
    keys = [key.decode("latin-1") if rng.random() < 0.2 else key for key in keys]
    for scheme in SCHEMES:
        assert kernel.digest(scheme, keys) == twin.digest(scheme, keys), (scheme, keys)
        packed = fuzz_texts.pack([key.encode() if isinstance(key, str) else key for key in keys])
        assert (
            kernel.digest_within(scheme, *packed)
            == twin.digest_within(scheme, *packed)
            == kernel.digest(scheme, keys)
        )


def random_digest(rng):
    selector = rng.choice([0, 2**64 - 1, rng.getrandbits(64)])
    # A narrow choice of cells makes a key name one cell twice, and makes counters stick.
    cells = rng.choice([range(2**16), (0, 1, 7, 32767, 65535)])
    return DIGEST.pack(selector, *rng.choices(cells, k=10))


def compare_probes(kernel, rng):
    counting = rng.random() < 0.5
    sizes = [rng.randint(1, 3) * (16384 if counting else 4096) for _ in range(rng.randint(1, 3))]
    ours = [bytearray(rng.randbytes(size) if rng.random() < 0.3 else size) for size in sizes]
    theirs = [layer.copy() for layer in ours]
    pool = [random_digest(rng) for _ in range(rng.choice([3, 40, 600]))]
    for _ in range(4):
        digests = b"".join(rng.choices(pool, k=rng.choice([0, 1, 2, 9, 9, 100, 100, 513, 2100])))
        unaligned = memoryview(b"\0" + digests)[1:]
        first_only, place = rng.random() < 0.5, rng.randrange(len(sizes))
        new = twin.find_new(digests, theirs, counting, first_only)
        assert kernel.find_new(unaligned, ours, counting, first_only) == new
        kernel.insert(unaligned, new, ours[place], counting)
        twin.insert(digests, new, theirs[place], counting)
        if counting and rng.random() < 0.5:
            assert kernel.remove(unaligned, ours[place]) == twin.remove(digests, theirs[place])
        assert ours == theirs


def compare_for_redis(kernel, rng):
    ours = bytearray(64 * rng.choice([1, 3, 64]))
    theirs, pool = ours.copy(), [random_digest(rng) for _ in range(40)]
    for _ in range(4):
        digests = b"".join(rng.choices(pool, k=rng.choice([0, 1, 9, 100])))
        assert kernel.cached(digests, ours) == twin.cached(digests, theirs)
        kernel.cache(memoryview(b"\0" + digests)[1:], ours)
        twin.cache(digests, theirs)
        assert ours == theirs
        cells = tuple(sorted(rng.choices(range(11), k=2)))
        layer = rng.choice([1, 511, 2**40]), rng.choice([1, 4]), rng.choice([0, 64, 10**19])
        words = digests, *layer, cells, rng.randbytes(rng.randrange(20)), rng.randbytes(rng.randrange(3))
        assert kernel.spell_cells(*words) == twin.spell_cells(*words)


def read_corpus(path):
    if path.suffix != ".json":
        return path.read_text().splitlines()
    cases = [case for case in json.loads(path.read_bytes()) if isinstance(case, dict)]
    return [case[field] for case in cases for field in ("input", "href") if field in case]


@click.command()
@click.argument("kernel_file")
@click.argument("plain_file")
@click.argument("texts_file")
@click.option("--seed", default=0)
@click.option("--rounds", default=10, help="Each has 1,000 URLs and a batch for each vector path.")
@click.option(
    "--corpus", type=Path, multiple=True, help="URLs to try and mutate: lines, or urltestdata.json."
)
def main(kernel_file, plain_file, texts_file, seed, rounds, corpus):
    """Compare three built extensions with their twins."""
    rng = random.Random(seed)
    plain = load("_plain", plain_file)
    texts = load("_texts", texts_file)
    kernels = []
    for path in VECTOR_PATHS:
        os.environ["URLSEEN_VECTORS"] = path
        kernels.append(load("_kernel", kernel_file))
    samples = [url for path in corpus for url in read_corpus(path)]
    finished = compare_keys(plain, edge_urls() + samples)
    arrays = 0
    for _ in range(rounds):
        urls = [random_url(rng) for _ in range(600)]
        urls += [mutate(rng, url) for url in rng.choices(urls, k=200) + rng.choices(samples or urls, k=200)]
        finished += compare_keys(plain, urls, rng.choice(DROP_LISTS))
        for kernel in kernels:
            compare_digests(kernel, rng)
        compare_probes(kernels[0], rng)
        compare_for_redis(kernels[0], rng)
        arrays += fuzz_texts.compare(texts, rng)
    paths = ", ".join(kernel.VECTORS for kernel in kernels)
    print(f"{finished} keys and {arrays} JSON arrays from C, and the paths {paths}, agree")


if __name__ == "__main__":
    main()
