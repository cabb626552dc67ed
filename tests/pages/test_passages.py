"""Copied passages: known answers, the guarantee, and offsets."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.prose import edited, prose
from urlseen import Conflict, InvalidInput
from urlseen.api.matches import Page, Passage
from urlseen.pages import PageIndex, compare, extract_text
from urlseen.pages.characters import fold
from urlseen.pages.kernel import loops

QUOTE = prose("quote", 30)


def passages(text, source, **options):
    return compare(Page("text", text), Page("source", source), **options).passages


@pytest.mark.parametrize(
    ("hashes", "expected"),
    [
        (
            [77, 74, 42, 17, 98, 50, 17, 98, 8, 88, 67, 39, 77, 74, 42, 17, 98],
            [(17, 3), (17, 6), (8, 8), (39, 11), (17, 15)],
        ),
        ([5, 1, 1, 9], [(1, 2)]),
    ],
)
def test_winnowing_gives_the_published_fingerprints(hashes, expected):
    positions = np.frombuffer(loops.winnow(np.array(hashes, np.uint64), 4), np.uint32)
    assert [(hashes[position], position) for position in positions] == expected


def test_equal_grams_and_no_others_have_equal_hashes():
    hashes = np.frombuffer(loops.gram_hashes(fold("yabbadabbadoo")[0], 3), np.uint64).tolist()
    grams = ["yab", "abb", "bba", "bad", "ada", "dab", "abb", "bba", "bad", "ado", "doo"]
    assert [hashes.index(value) for value in hashes] == [grams.index(gram) for gram in grams]


def test_thue_morse_strings_do_not_collide():
    text = "".join("ab"[n.bit_count() % 2] for n in range(2048))
    opposite = text.translate(str.maketrans("ab", "ba"))
    assert loops.gram_hashes(fold(text)[0], 2048) != loops.gram_hashes(fold(opposite)[0], 2048)


@given(st.data(), st.sampled_from(["ab", "abc", "abcdefgh"]), st.integers(1, 6), st.integers(1, 6))
def test_exactly_the_shared_runs_of_the_guaranteed_length_are_found(data, alphabet, k, window):
    filler, length = st.text(alphabet, max_size=60), k + window - 1
    shared = data.draw(st.text(alphabet, min_size=length, max_size=length + 5))
    text, source = (data.draw(filler) + shared + data.draw(filler) for _ in range(2))
    found = passages(text, source, k=k, window=window)
    assert all(text[p.start : p.end] == source[p.source_start : p.source_end] for p in found)
    starts = [start for start in range(len(text) - length + 1) if text[start : start + length] in source]
    expected = {place for start in starts for place in range(start, start + length)}
    assert {place for p in found for place in range(p.start, p.end)} == expected


def test_offsets_point_into_both_original_texts(open_index):
    source = f"ﬃ İß 😀 한글 一二 {QUOTE}. Zzz"
    text = f"é\u0301\u200b 111,\r\n{QUOTE.upper().replace(' ', ' -  ')}!!! 222"
    PageIndex(open_index()).seen_many([Page("source", source), Page("other", prose(2))])
    (found,) = PageIndex(open_index()).passages(text)
    assert source[found.source_start : found.source_end] == QUOTE
    assert text[found.start : found.end] == QUOTE.upper().replace(" ", " -  ")


def test_offsets_of_html_point_into_its_main_text(pages):
    html = f"<nav>menu</nav><h1>111</h1><p>{QUOTE}</p>"
    pages.seen("a", html=html)
    assert pages.passages(html=html) == [Passage("a", 0, len(extract_text(html)), 0, len(extract_text(html)))]
    assert pages.passages(html=html, id="a") == []


def test_source_code_is_found_whatever_its_white_space():
    code = """int total(int *values, int count) {
        int sum = 0;
        while (count--) sum += values[count];
        return sum;
    }"""
    squeezed = "// 1\n" + code.replace(" ", "").replace("\n", "\r\n\t\t")
    (found,) = passages(squeezed, code)
    assert (found.source_start, found.source_end) == (0, code.rindex(";"))


def test_boilerplate_does_not_swamp_a_real_passage(open_index):
    pages, footer = PageIndex(open_index()), prose("footer", 60)
    pages.seen_many(Page(str(n), f"{prose(n, 60)} {footer} {prose(-n - 1000, 20)}") for n in range(150))
    found = pages.passages(f"{prose(77, 40)} 111 {prose('own')} {footer} {prose('more')}")
    assert found == [Passage("77", 0, len(prose(77, 40)), 0, len(prose(77, 40)))]


def test_each_of_a_few_sources_is_named(pages):
    pages.seen_many(Page(id, f"{prose(id)} {n} {QUOTE}") for n, id in enumerate("abc"))
    assert [found.id for found in pages.passages(QUOTE)] == ["a", "b", "c"]


def test_a_gap_joins_the_pieces_of_a_reworded_copy():
    source = prose(1)
    text = f"{prose(2)} {edited(source, 60)} {prose(3)}"
    assert len(passages(text, source)) > 3
    (found,) = passages(text, source, k=14, window=4, gap=200, min_length=150)
    assert found.source_end - found.source_start > 0.9 * len(source)
    assert passages(text, source, min_length=1000) == []


@pytest.mark.parametrize("unit", ["a", "ab", "the same line again\n"])
def test_repetitive_text_is_one_passage(unit):
    text = unit * (100_000 // len(unit))
    (found,) = passages(text, text)
    assert (found.start, found.end) == (0, len(text.rstrip()))


def test_refusals_name_their_cause(pages):
    with pytest.raises(InvalidInput, match="gap"):
        pages.passages(QUOTE, gap=-1)
    pages.configure(passages=False)
    with pytest.raises(Conflict, match="passages=False"):
        pages.passages(QUOTE)
