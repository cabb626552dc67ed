"""A copy may add or remove a heading, a figure or a link, but never swap one."""

import random

import msgspec
import pytest

from urlseen import Page
from urlseen.pages import PageIndex, compare
from urlseen.pages.figures import figures
from urlseen.pages.sketch import first_parts
from urlseen.stores.index.base import Entry
from urlseen.stores.sqlite.index import SqliteIndex


def prose(words):
    chance = random.Random(words)
    return " ".join("".join(chance.choices("aeioubdklmnrst", k=6)) for _ in range(words))


BODY = prose(300)


def page(part="", headline="Hoodie", body=BODY):
    return f"<title>Shop</title><main><h1>{headline}</h1><p>{body}</p><p>{part}</p></main>"


SWAPS = {
    "size": (page(headline="Hoodie S"), page(headline="Hoodie M")),
    "sign in a heading": (page(headline="C++ jobs"), page(headline="C# jobs")),
    "vowel in Hindi": (page(headline="दिन"), page(headline="दान")),
    "date in a heading": (page(headline="Close on 2024-02-01"), page(headline="Close on 2024-02-02")),
    "headline above main": tuple(
        f"<header><h1>{x}</h1></header><main>{BODY}</main>" for x in ("York", "Hull")
    ),
    "title": tuple(f"<title>Jobs in {town}</title><p>{BODY}</p>" for town in ("York", "Hull")),
    "zloty": (page("Cena: 12,50 zł"), page("Cena: 13,50 zł")),
    "yuan": (page("价格100元"), page("价格200元")),
    "Arabic digits": (page("السعر ١٢٣"), page("السعر ١٢٤")),
    "currency": (page("It costs £10"), page("It costs €10")),
    "currency's code": (page("It costs 10 USD"), page("It costs 10 EUR")),
    "sign": (page("Low: -4 degrees"), page("Low: 4 degrees")),
    "figure that both have": (page("Sizes 5 6 7. Yours: 5"), page("Sizes 5 6 7. Yours: 6")),
    "score": (page("Leeds 2 York 1"), page("Leeds 1 York 2")),
    "link": (page("<a href=/a>Alder</a>"), page("<a href=/b>Birch</a>")),
    "picture's link": (page("<a href=/a><img alt=Alder></a>"), page("<a href=/b><img alt=Birch></a>")),
}
COPIES = {
    "added figure": (page(), page("Reprinted in volume 12")),
    "added heading and link": (page(), page("<h2>Share</h2><a href=/mail>Mail</a>")),
    "time": (page("Fetched 2024-05-01 10:22:01"), page("Fetched 2024-06-02 11:40:59")),
    "counter": (page("1,204 views"), page("1,377 views")),
    "mirror's link": (page("<a href=/a?s=1>Alder</a>"), page("<a href=//m.example/a>Alder</a>")),
    "heading's case": (page(headline="Hoodie, black"), page(headline="HOODIE – Black ¶")),
}


def is_dropped(first, second, **settings):
    index = PageIndex(SqliteIndex(None))
    index.configure(**settings)
    assert not index.seen("a", html=first)
    return index.seen("b", html=second).seen


@pytest.mark.parametrize("kind", SWAPS)
def test_pages_that_swap_a_fact_are_kept_unless_similarity_alone_decides(kind):
    assert not is_dropped(*SWAPS[kind]) and not is_dropped(*SWAPS[kind], passages=False)
    assert is_dropped(*SWAPS[kind], similarity_only=True)


@pytest.mark.parametrize("kind", COPIES)
def test_a_copy_is_dropped(kind):
    assert is_dropped(*COPIES[kind]) and is_dropped(*COPIES[kind][::-1])


def test_a_short_first_line_of_text_is_a_heading_and_a_stamp_above_it_is_not():
    york, hull = (Page(town, f"Jobs in {town}\n{BODY}") for town in ("York", "Hull"))
    assert compare(york, hull).reason == "each has a heading that the other lacks"
    assert compare(Page("print", f"Printer-friendly version\n{york.text}"), york).duplicate


@pytest.mark.parametrize(
    "stamp",
    [
        "2024-05-01T10:22:01+02:00",
        "on May 5, 2020 or 5th May 2020 or 12.05.2024 or 5/12/24",
        "2024年5月1日 阅读：33",
        "Views: 55, 3 hours ago, generated in 0.03 seconds",
        "© 2019-2024",
        "3f9a8b7c6d5e4f3a 550e8400-e29b-41d4-a716-446655440000",
    ],
)
def test_stamps_are_no_figures(stamp):
    assert figures(f"{stamp} and 42 more") == ["42"]


def test_a_stamped_copy_is_found_among_hundreds_of_siblings():
    index, body = PageIndex(SqliteIndex(None)), prose(3000)
    index.configure(passages=False)
    parts = [f"Price ${n}.99" for n in range(300)]
    assert not any(index.seen_many(Page(part, html=page(part, body=body)) for part in parts))
    copies = [
        Page("copy", html=page(f"{part}</p><p>Saved 2024-05-01 10:22", body=body)) for part in parts[::10]
    ]
    assert [verdict and verdict.match.id for verdict in index.check_many(copies)] == parts[::10]


def test_similarity_only_can_be_changed_in_an_index_that_has_pages():
    index, (first, second) = PageIndex(SqliteIndex(None)), SWAPS["size"]
    index.seen("a", html=first)
    assert index.configure(similarity_only=True).similarity_only and index.check("b", html=second)
    assert not index.configure(similarity_only=False).similarity_only and not index.check("b", html=second)


def stored_without_facts(html, passages):
    store = SqliteIndex(None)
    index = PageIndex(store)
    index.configure(passages=passages)
    index.seen("a", html=html)
    with store.writing() as transaction:
        entry = transaction.get("a")
        transaction.put(Entry("a", first_parts(entry.blob), entry.keys, entry.marks))
        assert len(msgspec.msgpack.decode(transaction.get("a").blob)) == 5
    return index


@pytest.mark.parametrize("passages", [True, False])
@pytest.mark.parametrize("kind", ["size", "title", "zloty", "yuan", "sign", "score", "link"])
def test_a_page_that_was_stored_without_facts_matches_its_copy_and_not_its_sibling(kind, passages):
    first, second = SWAPS[kind]
    index = stored_without_facts(first, passages)
    assert not index.check("a", html=first) and index.check("copy", html=first)
    assert not index.check("sibling", html=second)


def test_the_kept_text_lets_a_stamped_copy_match_a_page_without_facts():
    first, second = COPIES["time"]
    assert stored_without_facts(first, passages=True).check("b", html=second)
