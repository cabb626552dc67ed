"""What `seen`, `check` and `forget` promise."""

from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from tests.support.prose import edited, jaccard, prose
from urlseen import Conflict, InvalidInput
from urlseen.api.matches import Match, Page, Verdict
from urlseen.pages import PageIndex, PageSettings, compare
from urlseen.pages.settings import bands_and_rows

NEW = Verdict(False, None)
TEXT = prose(1)


def test_a_near_copy_names_the_kept_page_and_their_exact_similarity(open_index):
    copy = edited(TEXT, 3)
    assert PageIndex(open_index()).seen("a", TEXT) == NEW
    pages = PageIndex(open_index())
    assert pages.seen("b", copy) == Verdict(True, Match("a", jaccard(TEXT, copy)))
    assert pages.seen("c", TEXT.upper().replace(" ", " ,\r\n")).match == Match("a", 1.0)
    assert not pages.seen("d", prose(2))


def test_the_best_of_several_matches_is_named(pages):
    words = TEXT.split()
    assert not pages.seen("near", " ".join(words[:270]))
    assert not pages.seen("far", " ".join(words[50:]))
    assert pages.check("whole", TEXT).match.id == "near"


def test_check_records_nothing(pages):
    assert pages.check_many([Page("a", TEXT), Page("b", TEXT)]) == [NEW, NEW]
    pages.configure(threshold=0.5)
    assert not pages.seen("c", TEXT)
    assert pages.check("a", TEXT)


def test_a_retry_gets_the_same_answers(open_index):
    pages = PageIndex(open_index())
    batch = [Page("a", TEXT), Page("b", edited(TEXT, 2)), Page("", TEXT), Page("c", prose(2)), Page("d")]
    first = pages.seen_many(batch)
    assert [None if verdict is None else verdict.seen for verdict in first] == [
        False,
        True,
        None,
        False,
        None,
    ]
    assert pages.seen_many(batch) == first


def test_new_content_replaces_an_id_and_forget_deletes_it(open_index):
    pages = PageIndex(open_index())
    assert pages.seen_many([Page("a", TEXT), Page("a", edited(TEXT, 1)), Page("a", prose(2))]) == [NEW] * 3
    assert not pages.check("x", TEXT) and not pages.passages(TEXT)
    assert pages.check("x", prose(2)).match.id == "a"
    assert pages.forget(["a", "never"]) == 1
    assert not pages.check("x", prose(2)) and not pages.passages(prose(2))


@pytest.mark.parametrize("content", ["", prose(2)], ids=["empty", "a copy"])
def test_old_content_goes_even_if_the_new_is_not_kept(pages, content):
    pages.seen_many([Page("a", TEXT), Page("b", prose(2)), Page("a", content)])
    assert not pages.check("x", TEXT)


def test_a_chain_of_small_edits_does_not_drift(pages):
    kept, text = {}, TEXT
    for step in range(40):
        text = edited(text, 3, seed=step)
        if match := pages.seen(str(step), text).match:
            assert jaccard(kept[match.id], text) >= 0.8
        else:
            kept[str(step)] = text
    assert 5 < len(kept) < 30


def test_of_racing_copies_exactly_one_is_new(open_index):
    def race(racer):
        pages = PageIndex(open_index())
        return [not pages.seen(f"{racer}/{n}", edited(prose(n), 1, racer)) for n in range(15)]

    with ThreadPoolExecutor(4) as pool:
        assert [sum(new) for new in zip(*pool.map(race, range(4)), strict=True)] == [1] * 15


@pytest.mark.parametrize("threshold", [0.3, 0.5, 0.8, 0.95, 1])
def test_answers_agree_with_exact_jaccard(pages, threshold):
    pages.configure(threshold=threshold, passages=False)
    originals = [prose(n, 200) for n in range(200)]
    pages.seen_many(Page(str(n), text) for n, text in enumerate(originals))
    copies = [edited(text, n % 40, n) for n, text in enumerate(originals)]
    expected = [jaccard(*pair) >= threshold for pair in zip(originals, copies, strict=True)]
    assert [v.seen for v in pages.check_many(Page("copy", text) for text in copies)] == expected


def test_bands_follow_from_the_threshold():
    assert [bands_and_rows(t) for t in (0.1, 0.5, 0.8, 0.9, 1.0)] == [
        (59, 1),
        (22, 2),
        (21, 6),
        (13, 9),
        (1, 128),
    ]


def test_known_similarities():
    def similarity(first, second, size):
        return compare(
            Page("a", first), Page("b", second), shingles="characters", shingle_size=size
        ).similarity

    assert similarity("abcab", "bcabc", 2) == 1  # both are {ab, bc, ca}
    assert similarity("abcab", "abc", 2) == 2 / 3
    assert similarity("acde", "ade", 1) == 3 / 4  # the bit vectors 10111 and 10011


def test_settings_are_stored_and_a_mismatch_is_refused(open_index):
    chosen = PageSettings(threshold=0.6, shingles="characters", shingle_size=9, k=10, window=5)
    PageIndex(open_index()).configure(threshold=0.6, shingles="characters", shingle_size=9, k=10, window=5)
    pages = PageIndex(open_index())
    assert pages.settings == chosen
    assert pages.configure() == pages.configure(k=10, window=None) == msgspec.structs.asdict(chosen)
    with pytest.raises(Conflict, match=r"threshold=0\.6, not 0\.9"):
        pages.configure(threshold=0.9)


def test_the_first_page_fixes_the_defaults(pages):
    pages.seen("a", TEXT)
    with pytest.raises(Conflict, match="k=25, not 5"):
        pages.configure(k=5)


@pytest.mark.parametrize(
    "setting",
    [
        {"threshold": 0},
        {"threshold": 80},
        {"threshold": float("nan")},
        {"k": 0},
        {"shingles": "x"},
        {"size": 3},
    ],
    ids=str,
)
def test_a_bad_setting_is_named(pages, setting):
    with pytest.raises(InvalidInput, match=next(iter(setting))):
        pages.configure(**setting)


@pytest.mark.parametrize(
    "content", [{}, {"text": "a", "html": "a"}, {"text": b"bytes"}, {"html": 5}], ids=str
)
def test_a_page_needs_one_string(pages, content):
    with pytest.raises(InvalidInput, match="either `text` or `html`"):
        pages.seen("a", **content)
