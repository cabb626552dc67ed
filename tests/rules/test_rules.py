import json
import os
import random
from pathlib import Path

import pytest

from tests.kernel import fuzz
from urlseen import InvalidInput, TooLarge
from urlseen.api.limits import MAX_URL_BYTES
from urlseen.urls import rules
from urlseen.urls.rules import OPAQUE, PROFILES, UrlRules, plain_twin

PAIRS = [json.loads(line) for line in Path(__file__).with_name("pairs.jsonl").read_text("utf-8").splitlines()]
CHOSEN = rules.plain
FORCED_PYTHON = os.environ.get("URLSEEN_KERNEL") == "python"


@pytest.fixture(autouse=True, params=["python"] if FORCED_PYTHON else ["python", "c"])
def implementation(request, monkeypatch):
    assert (CHOSEN is plain_twin) == FORCED_PYTHON, "the C shortcut did not load"
    monkeypatch.setattr(rules, "plain", plain_twin if request.param == "python" else CHOSEN)


@pytest.mark.parametrize("profile", ["standard", "aggressive"])
def test_labelled_pairs(profile):
    key = UrlRules(profile).key
    assert len(PAIRS) == 64
    assert [pair for pair in PAIRS if (key(pair["a"]) == key(pair["b"])) != (pair[profile] == "same")] == []


@pytest.mark.parametrize(
    ("url", "standard", "aggressive"),
    [
        ("HTTP://WWW.A.test:80", "http://www.a.test/", "https://a.test/"),
        ("http://u:p@a.test.:81/b/", "http://u:p@a.test.:81/b/", "http://a.test:81/b"),
        ("http://www.test/", "http://www.test/", "https://www.test/"),
        ("http://www.www.a.test//", "http://www.www.a.test//", "https://a.test/"),
        ("http://[::1]/", "http://[::1]/", "https://[::1]/"),
        ("http://0x7f.1/", "http://127.0.0.1/", "https://127.0.0.1/"),
        ("https://a.test/%7e%2f|é ", "https://a.test/~%2F%7C%C3%A9", "https://a.test/~%2F%7C%C3%A9"),
        ("https://a.test/%41%?%41", "https://a.test/%41%?A", "https://a.test/A%25?A"),
        ("https://a.test/?b=2&a=&a=1", "https://a.test/?a=&a=1&b=2", "https://a.test/?a&a=1&b=2"),
        ("https://a.test/?a-=1&a=2", "https://a.test/?a=2&a-=1", "https://a.test/?a=2&a-=1"),
        ("https://a.test/?+=1&%20=2", "https://a.test/?%20=2&+=1", "https://a.test/?%20=2&%20=1"),
        ("https://a.test/?UTM_x=1#a=b", "https://a.test/?UTM_x=1#a=b", "https://a.test/"),
        ("https://a.test/#/a b:~:text=c", "https://a.test/#/a%20b", "https://a.test/#/a%20b"),
        ("https://a.test/a/b/..;jsessionid=1", "https://a.test/a/b/..;jsessionid=1", "https://a.test/a"),
    ],
)
def test_known_keys(url, standard, aggressive):
    assert [UrlRules(profile).key(url) for profile in PROFILES] == [standard, aggressive, url]


@pytest.mark.parametrize("profile", ["standard", "aggressive"])
def test_a_key_is_its_own_key(profile):
    rng = random.Random(1)
    url_rules = UrlRules(profile, ["sid"])
    keys, _ = url_rules.keys([fuzz.random_url(rng) for _ in range(2000)])
    assert len(keys) > 500
    assert url_rules.keys(keys) == (keys, {})


def test_invalid_urls_are_reported_by_index_and_leave_the_rest():
    bad = ["", "a.test/b", "ftp://a.test/", "http://", "http://a b/", "http://a/\ud800", "mailto:a://b", None]
    urls = ["http://a.test", *bad, "http://b.test"]
    keys, errors = UrlRules().keys(urls)
    assert keys == ["http://a.test/", "http://b.test/"]
    assert {index: error.code for index, error in errors.items()} == dict.fromkeys(range(1, 9), "invalid_url")
    assert urls == ["http://a.test", *bad, "http://b.test"]


def test_a_message_is_one_short_printable_line():
    for url in ("x\n\x1b" * 5000, "\ud800" * 500):
        with pytest.raises(InvalidInput) as caught:
            UrlRules().key(url)
        assert str(caught.value).isprintable()
        assert len(str(caught.value)) < 600


def test_opaque_keys_are_not_trimmed_but_must_be_text():
    keys, errors = OPAQUE.keys([" a\n", "", "\udc00", "\0"])
    assert (keys, list(errors)) == ([" a\n", "\0"], [1, 2])


@pytest.mark.parametrize("profile", PROFILES)
def test_the_limit_counts_bytes(profile):
    longest = "https://a.test/é".ljust(MAX_URL_BYTES - 1, "a")
    assert UrlRules(profile).key(longest).endswith(longest[16:])
    with pytest.raises(TooLarge, match="65,537 bytes"):
        UrlRules(profile).key(longest + "a")


@pytest.mark.parametrize(
    "url",
    [
        "http://a.test" + "/" * 65000,
        "http://" + "www." * 16000 + "a.test",
        "http://a.test/" + ";jsessionid=" * 5000,
        "http://a.test" + "/..;jsessionid=" * 4000,
    ],
    ids=["slashes", "www", "sessions", "dots"],
)
def test_aggressive_parses_a_repetitive_url_only_twice(url, monkeypatch):
    parsed, parts = [], rules.standard.parts
    monkeypatch.setattr(rules.standard, "parts", lambda *given: parsed.append(1) or parts(*given))
    assert UrlRules("aggressive").key(url) == "https://a.test/"
    assert len(parsed) == 2


@pytest.mark.parametrize(
    ("drop", "query", "left"),
    [
        (["utm_*", "sid"], "?z=1&UTM_a=2&Sid&side=3", "?side=3&z=1"),
        (["SID"], "?s%69d=1", ""),
        (["page[size]", "größe"], "?page%5bsize%5D=1&gr%C3%B6%C3%9Fe=2&page=3", "?page=3"),
        (["*"], "?a=1&b", ""),
    ],
)
@pytest.mark.parametrize("profile", ["standard", "aggressive"])
def test_drop_params(profile, drop, query, left):
    assert UrlRules(profile, drop).key("https://a.test/" + query) == "https://a.test/" + left


@pytest.mark.parametrize("typed", [["utm_*", "sid"], "UTM_*, sid,", ["sid", "SID", " utm_* ", ""]])
def test_drop_params_have_one_stored_form(typed):
    assert UrlRules("standard", typed).drop_params == ("sid", "utm_*")


@pytest.mark.parametrize(
    "settings",
    [
        ("strict", ()),
        ("none", ["sid"]),
        *[("standard", [name]) for name in ("*_id", "a=1", "a&b", "a b", "a\0", "\ud800", "a" * 201, 7)],
    ],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(InvalidInput):
        UrlRules(*settings)


def test_the_shortcut_agrees_with_the_parser_and_copies_no_unchanged_url():
    if rules.plain is plain_twin:
        assert fuzz.compare_keys(rules.plain, ["https://a.test/"]) == 0
        return
    rng = random.Random(2)
    assert fuzz.compare_keys(rules.plain, [fuzz.random_url(rng) for _ in range(5000)], ["sid"]) > 1000
    for url in ("https://a.test/", "https://a.test/some/page", "https://a.test/?a=%20&b=2"):
        assert UrlRules().key(url) is url
