import itertools

import pytest

from benchmarks.records.tables import generate
from tests.records.tables import LABELS, dicts
from urlseen import Filter, TooLarge
from urlseen.records import dedupe
from urlseen.records.text import normalise

METHODS = ["default", "iwm", "rgm"]


def merged_in_a_table(a, b):
    labels = dedupe([a, b]).likely
    return labels[0] == labels[1]


def merged_among_duplicates(a, b):
    """Where duplicates are common, the model is at its readiest to merge."""
    others = generate("shops", 300, 0.6).rows
    labels = dedupe([a, b, *(dict(zip(a, row, strict=False)) for row in others)]).likely
    return labels[0] == labels[1]


def merged_online(a, b):
    with Filter(capacity=1) as filter:
        filter.records.configure(merge="likely")
        filter.records.seen("a", a)
        return filter.records.seen("b", b).seen


@pytest.fixture(params=[merged_in_a_table, merged_among_duplicates, merged_online])
def merged(request):
    return request.param


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("Nimbus Phone 13 Pro 128GB", "Nimbus Phone 14 Pro 128GB"),
        ("Nimbus Phone 13 Pro 128GB", "Nimbus Phone 13 Pro 256 GB"),
        ("Nimbus Television KL-32L4000", "Nimbus Television KL-32M4000"),
        ("Nimbus Camera SD1100P with strap", "Nimbus Camera SD1100B, strap"),
        ("Nimbus Toner Cartridge 4471023", "Nimbus Toner Cartridge 4471024"),
        ("Sparkling Spring Water 1.5 l", "Sparkling Spring Water 15 l"),
        ("Merino Crew Neck Jumper, size M", "Merino Crew Neck Jumper, size XL"),
        ("A History of the Northern Fisheries, Volume II", "A History of the Northern Fisheries, Volume III"),
        ("A History of the Northern Fisheries, vol. 2", "History of the Northern Fisheries, volume three"),
        ("The Lighthouse Keeper's Daughter", "The Lighthouse Keeper's Daughter 2"),
        ("12 Harbour Street, Port Ellery", "14 Harbour Street, Port Ellery"),
        ("12a Harbour Street, Port Ellery", "12b Harbour Street, Port Ellery"),
        ("Flat 3, 5 Harbour Street, Port Ellery", "Flat 5, 3 Harbour Street, Port Ellery"),
        ("杭州市西湖区文三路12号", "杭州市西湖区文三路14号"),
        ("杭州市第二人民医院", "杭州市第三人民医院"),
    ],
)
def test_rows_that_differ_in_an_identifying_number_stay_apart(merged, a, b):
    rest = {"seller": "Ellery and Daughters Trading", "town": "Port Ellery"}
    assert not merged({"name": a, **rest}, {"name": b, **rest})


@pytest.mark.parametrize(
    ("column", "a", "b"),
    [
        *((name, "9", "10") for name in ("size", "model", "volume", "house_number", "eyelets")),
        ("size", "S", "M"),
    ],
)
def test_a_number_in_its_own_column_sets_rows_apart(merged, column, a, b):
    rest = {"name": "Trailhead Waterproof Walking Boot", "maker": "Fellside"}
    assert not merged({**rest, column: a}, {**rest, column: b})


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("Nimbus Phone 13 Pro 128GB", "NIMBUS phone 13 pro, 128 GB"),
        ("Nimbus Television KL-32L4000", "Nimbus Television KL32L4000"),
        ("Sparkling Spring Water 1.5 l", "Sparkling Spring Water 1,50 L"),
        ("A History of the Northern Fisheries, Volume II", "A History of the Northern Fisheries, Volume 2"),
        ("12 Harbour Street, Port Ellery", "12 Harbor St., Port Ellery"),
        ("杭州市西湖区文三路12号翠苑小区", "浙江省杭州市西湖区文三路１２号翠苑小区"),
        ("杭州市西湖区文三路12号翠苑小区", "杭州西湖区文三路十二号翠苑小区"),
    ],
)
def test_the_same_number_spelt_another_way_does_not(merged, a, b):
    rest = {"seller": "Ellery and Daughters Trading", "town": "Port Ellery"}
    assert merged({"name": a, **rest}, {"name": b, **rest})


def test_a_price_is_no_identifying_number(merged):
    boot = {"name": "Trailhead Waterproof Walking Boot", "maker": "Fellside"}
    assert merged({**boot, "price": "89.99"}, {**boot, "price": "84.50"})


def test_chinese_names_and_addresses():
    rows = [
        ["张伟", "北京市海淀区中关村大街27号", "13801234567"],
        ["李娜", "上海市浦东新区世纪大道100号", "13917654321"],
        ["张 伟", "北京海淀区中关村大街27号", "138-0123-4567"],
        ["王芳", "北京市海淀区中关村大街27号", "13655509876"],
        ["李娜", "广州市天河区体育西路8号", "13722204455"],
    ]
    assert dedupe(dicts(rows, ["姓名", "地址", "电话"])).likely == [0, 1, 0, 2, 3]


@pytest.mark.parametrize("gap", ["", None, "N/A", "null", "-", "#DIV/0!", float("nan")])
def test_missing_values_are_no_evidence(gap):
    empty = dict.fromkeys(dicts()[0], gap)
    sparse = [empty, empty, *[empty | {"postcode": "01234"}] * 2, empty | {"opened": "2004-11-02"}]
    assert dedupe(dicts() + sparse).labels == [*LABELS, 5, 6, 7, 8, 9]


def test_a_chain_does_not_snowball():
    words = [row[0].split()[0] for row in generate("company_names", 210, 0).rows]
    chain = [{"title": " ".join(words[start : start + 10])} for start in range(200)]
    labels = dedupe(chain, threshold=0.1).likely  # which every row reaches with its neighbour
    assert 1 < max(map(labels.count, labels)) <= 20


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("rows", "labels"),
    [
        ([], []),
        ([{"a": "one row"}], [0]),
        ([{"a": ""}], [0]),
        ([{"a": "Okafor Hardware"}, {"a": "Lindqvist Books"}, {"a": "OKAFOR hardware"}], [0, 1, 0]),
        ([{"a": word, "b": "the same long text"} for word in ("ox", "elk", "yak", "gnu")], [0, 1, 2, 3]),
        ([{"a": "lorem ipsum " * 5000}] * 2 + [{"a": "dolor"}], [0, 0, 1]),
        ([{"a": "half \ud83d"}, {"a": ["nested", {"b": 1}]}, {"a": b"bytes"}], [0, 1, 2]),
    ],
    ids=["no rows", "one row", "empty", "one column", "constant column", "long cells", "odd values"],
)
def test_degenerate_tables(rows, labels, method):
    assert dedupe(rows, method=method).labels == labels


@pytest.mark.parametrize("method", METHODS)
def test_a_hundred_thousand_identical_rows(method):
    found = dedupe(dicts()[:1] * 100_000, method=method)
    assert found.keep == [0] and set(found.labels) == {0}


def test_thousands_of_rows_that_differ_only_in_a_number():
    rows = [{"title": f"Collected Letters, volume {n}", "publisher": "Ellery Press"} for n in range(3000)]
    assert len(dedupe(rows).keep) == 3000


def test_too_many_columns_are_refused():
    with pytest.raises(TooLarge, match="the limit is 2,000"):
        dedupe([dict.fromkeys(range(2001), "x")])


@pytest.mark.parametrize(
    "spellings",
    [
        ["2019-03-25", "25/03/2019", "3/25/19", "25.3.2019", "25 Mar 2019", "March 25th, 2019", "20190325"],
        ["2019-03-25", "2019-03-25T00:00:00", "2019年3月25日", "Monday, March 25, 2019", "25-Mar-19"],
        ["1234.5", "1,234.50", "1.234,5", "1234,500"],
        ["Crème Brûlée", "CREME  BRULEE", "ｃｒｅｍｅ-ｂｒｕｌｅｅ"],
        ["01234", "1234", "1234.0"],
    ],
)
def test_spellings_of_one_value(spellings):
    assert all(normalise(a) == normalise(b) != "" for a, b in itertools.pairwise(spellings))
