"""The tables on which the model's constants are fitted: variations of those that are not held out."""

import collections
import itertools
import math
import random
import re
from collections.abc import Iterator

from benchmarks.records import catalogues, more_kinds, tables
from benchmarks.records.labelled import LINKS_TUNED_ON, TUNED_ON, labelled, two_sides
from benchmarks.records.tables import Labelled, Sides, thin


class Planted(int):
    """The label of a look-alike that was added. Merging one costs more, or so few would not count."""


def some_clusters(table: Labelled, rows: int, seed: int = 0) -> Labelled:
    clusters = list(dict.fromkeys(table.truth))
    count = min(len(clusters) * rows // len(table.rows) + 1, len(clusters))
    chosen = set(random.Random(seed).sample(clusters, count))
    kept = [row for row, cluster in enumerate(table.truth) if cluster in chosen]
    return Labelled(table.names, [table.rows[row] for row in kept], [table.truth[row] for row in kept])


def untidy(table: Labelled) -> Labelled:
    """Run some cells into the first one and lose others, as scrapers do, and add a column of noise."""
    chance, rows = random.Random(0), []
    for first, *rest in table.rows:
        for place, cell in enumerate(rest):
            if (fault := chance.random()) < 0.25:
                rest[place] = ""
                first = f"{first} - {cell}" if fault < 0.15 else first
        rows.append([first, *rest, str(chance.randrange(100, 100_000))])
    return Labelled([*table.names, "extent"], rows, table.truth)


def some_columns(table: Labelled, seed: int) -> Labelled:
    """Lose a quarter of the columns, or most of a wide table's."""
    count = min(len(table.names) * 3 // 4, 10)
    kept = sorted(random.Random(seed).sample(range(len(table.names)), count))
    return Labelled(
        [table.names[c] for c in kept], [[row[c] for c in kept] for row in table.rows], table.truth
    )


def renumbered(table: Labelled, share: float, seed: int = 0) -> Labelled:
    """Add things that differ from another only in a small number among words, as 12 and 14 Mill Road do."""
    chance, rows, truth = random.Random(seed), list(table.rows), list(table.truth)
    for row in chance.sample(table.rows, math.ceil(share * len(rows))):
        numbered = [c for c, cell in enumerate(row) if re.search(r"\d", cell) and re.search(r"\w \D", cell)]
        place, other = chance.choice(numbered or [0]), row.copy()
        number = str(chance.randint(2, 99))
        other[place] = re.sub(r"\d+", number, row[place], count=1) if numbered else f"{row[0]} {number}"
        if other != row:
            rows.append(other)
            truth.append(Planted(-len(rows)))
    return Labelled(table.names, rows, truth)


def resized(table: Labelled, share: float, seed: int = 0) -> Labelled:
    """Give each thing a size, and add things that differ from another only in that."""
    chance = random.Random(seed)
    name = chance.choice(("size", "volume", "seats", "gauge"))
    sizes = chance.choice(
        (["s", "m", "l", "xl"], list(map(str, range(4, 14))), list(map(str, range(1, 300))))
    )
    size_of = {thing: chance.choice(sizes) for thing in table.truth}
    rows = [[*row, size_of[thing]] for row, thing in zip(table.rows, table.truth, strict=True)]
    others = chance.sample(rows, math.ceil(share * len(rows)))
    rows += [[*row[:-1], chance.choice([size for size in sizes if size != row[-1]])] for row in others]
    return Labelled([*table.names, name], rows, [*table.truth, *(Planted(~n) for n in range(len(others)))])


def repriced(table: Labelled, seed: int = 0) -> Labelled:
    """Keep two columns, add a reading, and scrape some rows again after it has changed."""
    chance = random.Random(seed)
    name, top = chance.choice((("price", 500), ("rating", 5)))
    again = chance.sample(range(len(table.rows)), math.ceil(len(table.rows) / 4))
    order = [*range(len(table.rows)), *again]
    rows = [[*table.rows[row][:2], f"{chance.uniform(1, top):.2f}"] for row in order]
    return Labelled([*table.names[:2], name], rows, [table.truth[row] for row in order])


def with_stubs(table: Labelled, seed: int = 0) -> Labelled:
    """Add pairs of things of which only one short cell is known, and that is the same."""
    chance, rows = random.Random(seed), list(table.rows)
    for row in chance.sample(table.rows, math.ceil(len(rows) / 50)):
        if short := [place for place, cell in enumerate(row) if place and 0 < len(cell) <= 8]:
            known = chance.choice(short)
            rows += [[cell * (place == known) for place, cell in enumerate(row)]] * 2
    return Labelled(
        table.names, rows, [*table.truth, *(Planted(-n) for n in range(len(table.rows), len(rows)))]
    )


def scattered(table: Labelled) -> Sides:
    """Put each row on either side, so that it may have several matches."""
    chance = random.Random(0)
    sides: tuple[list, list] = [], []
    members = collections.defaultdict(lambda: ([], []))
    for row, cluster in zip(table.dicts(), table.truth, strict=True):
        side = chance.randrange(2)
        members[cluster][side].append(len(sides[side]))
        sides[side].append(row)
    return Sides(*sides, {pair for ends in members.values() for pair in itertools.product(*ends)})


def in_two(table: Labelled, lost: float) -> Sides:
    """Put one row of each cluster on each side, and lose a share of both sides."""
    chance, members = random.Random(0), collections.defaultdict(list)
    for row, cluster in zip(table.dicts(), table.truth, strict=True):
        members[cluster].append(row)
    left, right, links = [], [], set()
    for rows in members.values():
        pair = [row if chance.random() >= lost else None for row in chance.sample([*rows[:2], None][:2], 2)]
        if all(pair):
            links.add((len(left), len(right)))
        left += filter(None, pair[:1])
        right += filter(None, pair[1:])
    return Sides(left, right, links)


def in_one(sides: Sides) -> Labelled:
    names, left_of = (
        [name for name in sides.left[0] if name in sides.right[0]],
        {b: a for a, b in sides.links},
    )
    truth = [*range(len(sides.left)), *(left_of.get(b, len(sides.left) + b) for b in range(len(sides.right)))]
    return Labelled(names, [[row[name] for name in names] for row in (*sides.left, *sides.right)], truth)


def fewer_links(sides: Sides, lost: float) -> Sides:
    chance = random.Random(0)
    gone = [(pair, chance.randrange(2)) for pair in sorted(sides.links) if chance.random() < lost]
    places = []
    for side, rows in enumerate(sides[:2]):
        dropped = {pair[side] for pair, which in gone if which == side}
        places.append({old: new for new, old in enumerate(sorted(set(range(len(rows))) - dropped))})
    links = {(places[0][a], places[1][b]) for a, b in sides.links if a in places[0] and b in places[1]}
    return Sides([sides.left[row] for row in places[0]], [sides.right[row] for row in places[1]], links)


def _generated(kind: str, rows: int, share: float, seed: int = 11) -> Labelled:
    return (tables if kind in tables.KINDS else more_kinds).generate(kind, rows, share, seed)


def to_dedupe() -> Iterator[tuple[str, float, Labelled]]:
    """Yield each table's name, how much it counts, and the table."""
    for name, weight, sides in _catalogues():
        yield name, weight / 2, in_one(sides)
    yield "abt_buy", 3, labelled("abt_buy")
    yield "abt_buy, 8%", 1, thin(labelled("abt_buy"), 0.08, seed=11)
    for name in TUNED_ON:
        table = labelled(name)
        yield name, 6, table
        yield f"{name}, 1%", 1, thin(table, 0.01, seed=11)
        yield f"{name}, 8%", 1, thin(some_clusters(table, 5000), 0.08, seed=11)
        yield f"{name}, small", 0.5, some_clusters(table, 80)
        yield f"{name}, few columns", 1, some_columns(some_clusters(table, 3000, 1), 1)
        for seed in range(4):
            yield f"{name}, tiny {seed}", 0.5, some_clusters(table, 8 + 4 * seed, seed)
        if name in ("restaurants", "dblp_acm", "chicago4"):
            for rows in (0, 1, 2, 4, 8, 100):
                yield f"{name}, {rows} repriced", 2, repriced(some_clusters(table, rows, rows), rows)
        if name != "chicago":
            narrow = some_clusters(table, 300)
            narrow = Labelled(narrow.names[:2], [row[:2] for row in narrow.rows], narrow.truth)
            yield f"{name}, narrow and resized", 0.5, resized(narrow, 0.005, len(name))
            yield f"{name}, untidy", 1, untidy(some_clusters(table, 3000))
    for kind in (*tables.KINDS, *more_kinds.TUNED_ON):
        yield f"{kind}, 1%", 1, _generated(kind, 4000, 0.01)
        for rows in (30, 200, 1200):
            yield f"{kind}, none in {rows}", 0.5, _generated(kind, rows, 0, rows)
            yield f"{kind}, some in {rows}", 0.5, _generated(kind, rows, 0.06, rows + 1)
        yield f"{kind}, 30%", 1, _generated(kind, 2000, 0.3)
        yield f"{kind}, small", 0.5, _generated(kind, 100, 0.2)
        yield f"{kind}, renumbered", 1, renumbered(_generated(kind, 400, 0.5), 0.03)
        for seed in range(3):
            seed += len(kind) * 3
            yield f"{kind}, resized {seed}", 1, resized(_generated(kind, 300, 0.5, seed), 0.005, seed)
            yield f"{kind}, tiny resized {seed}", 0.5, resized(_generated(kind, 1 + seed % 3, 0), 0.2, seed)
        for rows in (7, 20, 300):
            yield f"{kind}, {rows} and stubs", 0.5, with_stubs(_generated(kind, rows, 0.3, rows), rows)
        for seed in range(6):
            yield f"{kind}, tiny {seed}", 0.5, _generated(kind, 2 + 2 * seed, 0.4, seed)
            yield f"{kind}, tiny renumbered {seed}", 0.5, renumbered(_generated(kind, 1 + seed, 0, seed), 0.2)


def _catalogues() -> Iterator[tuple[str, float, Sides]]:
    yield "catalogues", 2, catalogues.generate(1500, 1500, 1000, 0)
    yield "catalogues, lopsided", 2, catalogues.generate(800, 8000, 400, 1)
    yield "catalogues, few links", 2, catalogues.generate(2000, 4000, 400, 2)
    yield "catalogues, unmeasured", 1, catalogues.generate(1000, 3000, 500, 3, without=("box", "kilos"))
    yield "catalogues, small", 1, catalogues.generate(60, 100, 40, 4)


def to_link() -> Iterator[tuple[str, float, Sides]]:
    yield from _catalogues()
    for name in LINKS_TUNED_ON:
        yield name, 6, two_sides(name)
        yield f"{name}, few links", 3, fewer_links(two_sides(name), 0.7)
    for name in TUNED_ON:
        yield name, 1, in_two(some_clusters(labelled(name), 4000), 0)
        yield f"{name}, few links", 1, in_two(some_clusters(labelled(name), 4000), 0.5)
    for kind in (*tables.KINDS, *more_kinds.TUNED_ON):
        yield kind, 0.7, in_two(_generated(kind, 2000, 0.25), 0)
        yield f"{kind}, small", 0.5, in_two(_generated(kind, 30, 0.3), 0)


def to_link_many() -> Iterator[tuple[str, float, Sides]]:
    yield from _catalogues()
    for name in LINKS_TUNED_ON:
        yield name, 2, two_sides(name)
    for name in TUNED_ON:
        yield name, 1, scattered(some_clusters(labelled(name), 3000))
    for kind in (*tables.KINDS, *more_kinds.TUNED_ON):
        yield kind, 0.7, scattered(_generated(kind, 1500, 0.5))
        yield f"{kind}, small", 0.5, scattered(_generated(kind, 30, 0.5))
