"""Check that the URL rules, version 1, still give their known keys for the real URLs."""

import hashlib
import sys

from benchmarks.harness import real_urls
from urlseen.urls.rules import UrlRules

# The number of distinct keys, and the SHA-256 of all keys, a line each. An invalid URL's line is empty.
KNOWN = {
    "standard": (305_903, "502adad1c27973f5b064e8930584ae81f79fded517af3ce143e3a4054f1b206c"),
    "aggressive": (301_544, "dc527a022d3371d956e1950b2869666c26e03839e2acd7785500d22738c76816"),
}


def fingerprint(profile: str, urls: list[str]) -> tuple[int, str]:
    keys, errors = UrlRules(profile).keys(urls)
    distinct = len(set(keys))
    for index in sorted(errors):
        keys.insert(index, "")
    return distinct, hashlib.sha256("".join(f"{key}\n" for key in keys).encode()).hexdigest()


def main() -> None:
    urls = real_urls()
    for profile, known in KNOWN.items():
        found = fingerprint(profile, urls)
        if found != known:
            sys.exit(f"The {profile} rules have changed: expected {known}, found {found}.")
        print(f"{profile}: {found[0]:,} distinct keys, as known")
