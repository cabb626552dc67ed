"""Generated tables with known duplicates, and the figures by which clusters are judged.

Each kind has look-alikes that are not duplicates: households, branches of a chain, sizes of a product,
parts of a paper, neighbours in a block of flats.
"""

import collections
import itertools
import random
import string
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

Row = list[str]


class Labelled(NamedTuple):
    names: list[str]
    rows: list[Row]
    truth: list[Hashable]

    def dicts(self) -> list[dict[str, str]]:
        return [dict(zip(self.names, row, strict=True)) for row in self.rows]


class Sides(NamedTuple):
    left: list[dict[str, str]]
    right: list[dict[str, str]]
    links: set[tuple[int, int]]


class Words:
    """Made-up words, some far more common than others."""

    def __init__(self, chance: random.Random, count: int, letters: str = "") -> None:
        self._chance = chance
        self._words = [self._han(letters) if letters else self._latin() for _ in range(count)]
        self._weights = list(itertools.accumulate(1 / (rank + 10) for rank in range(count)))

    def __call__(self, count: int = 1) -> str:
        return " ".join(self._chance.choices(self._words, cum_weights=self._weights, k=count))

    def _latin(self) -> str:
        pick = self._chance.choice
        onsets, ends = "b br c ch d f g h j k l m n p r s sh st t th v w", ["", "", "", "n", "r", "l", "s"]
        return "".join(pick(onsets.split()) + pick("aeiou") + pick(ends) for _ in range(pick((2, 2, 3))))

    def _han(self, letters: str) -> str:
        return "".join(self._chance.choices(letters, k=2))


def digits(chance: random.Random, count: int) -> str:
    return str(chance.randrange(10 ** (count - 1), 10**count))


def people(chance: random.Random) -> Iterator[Row]:
    yield ["first_name", "surname", "born", "address", "city", "phone", "email"]
    first, last, street, city = (Words(chance, count) for count in (3000, 30000, 10000, 2000))
    while True:
        surname, town, phone = last(), city(), digits(chance, 10)
        address = f"{chance.randint(1, 300)} {street()} {chance.choice(('street', 'road', 'avenue'))}"
        for _ in range(2 if chance.random() < 0.05 else 1):
            name = first()
            born = f"{chance.randint(1940, 2005)}-{chance.randint(1, 12):02}-{chance.randint(1, 28):02}"
            user = chance.choice((f"{name}.{surname}", name[0] + surname, name + digits(chance, 2)))
            host = chance.choice(("example.com", "example.org", "example.net"))
            yield [name, surname, born, address, town, phone, f"{user}@{host}"]


def shops(chance: random.Random) -> Iterator[Row]:
    yield ["name", "address", "city", "phone", "category"]
    word, street, city, chain = (Words(chance, count) for count in (5000, 400, 30, 20))
    kinds = ["cafe", "bakery", "pharmacy", "books", "grill", "market", "salon", "hardware"]
    while True:
        kind = chance.choice(kinds)
        name = f"{chain()} express" if chance.random() < 0.2 else f"{word(chance.randint(1, 2))} {kind}"
        address = f"{chance.randint(1, 900)} {street()} {chance.choice(('street', 'road', 'avenue'))}"
        yield [name, address, city(), f"555-{digits(chance, 3)}-{digits(chance, 4)}", kind]


def products(chance: random.Random) -> Iterator[Row]:
    yield ["title", "brand", "size", "price"]
    word, maker = Words(chance, 3000), Words(chance, 60)
    kinds = ["phone", "monitor", "running shoe", "kettle", "backpack", "desk lamp", "hard drive"]
    while True:
        brand, line, kind = maker(), word(2), chance.choice(kinds)
        for model in chance.sample(range(10, 99), chance.choice((1, 1, 2))):
            for size in chance.sample((8, 16, 32, 64, 128), chance.choice((1, 1, 2, 3))):
                yield [f"{brand} {line} X{model} {kind}", brand, str(size), f"{chance.randint(9, 900)}.99"]


def papers(chance: random.Random) -> Iterator[Row]:
    yield ["title", "authors", "venue", "year"]
    word, first, last, field = (Words(chance, count) for count in (4000, 500, 3000, 15))
    while True:
        authors = ", ".join(f"{first()} {last()}" for _ in range(chance.randint(1, 4)))
        title, venue, year = word(chance.randint(4, 9)), f"journal of {field()}", chance.randint(1990, 2024)
        if chance.random() < 0.03:
            yield [f"{title}, part I", authors, venue, str(year)]
            title += ", part II"
        yield [title, authors, venue, str(year)]
        if chance.random() < 0.15:
            yield [word(chance.randint(4, 9)), authors, venue, str(year + chance.randint(0, 2))]


def chinese_addresses(chance: random.Random) -> Iterator[Row]:
    yield ["姓名", "地址", "电话"]
    letters = "安宝北滨昌长朝城春大德东丰福光海和河红华江金锦康兰林龙明南宁平青清山石泰天文西新兴阳永玉园云"
    given, city, district, road, estate = (Words(chance, count, letters) for count in (1500, 8, 40, 300, 500))
    while True:
        block = f"{city()}市{district()}区{road()}路{chance.randint(1, 300)}号{estate()}小区"
        for _ in range(chance.choice((1, 1, 1, 3))):
            name = chance.choice("王李张刘陈杨黄赵周吴徐孙马朱胡郭何高罗郑") + given()[: chance.randint(1, 2)]
            flat = f"{chance.randint(1, 9)}栋{chance.randint(1, 20)}0{chance.randint(1, 4)}室"
            yield [name, block + flat, "13" + digits(chance, 9)]


def company_names(chance: random.Random) -> Iterator[Row]:
    yield ["company"]
    word = Words(chance, 20000)
    trades = ["logistics", "foods", "software", "holdings", "trading", "engineering"]
    taken = set()
    while True:
        name = word(2)
        # The same two words again would be a duplicate that the labels deny.
        if (words := frozenset(name.split())) not in taken:
            taken.add(words)
            yield [f"{name} {chance.choice(trades)} {chance.choice(('limited', 'inc', 'company'))}"]


KINDS: dict[str, Callable[[random.Random], Iterator[Row]]] = {
    kind.__name__: kind for kind in (people, shops, products, papers, chinese_addresses, company_names)
}
_SHORT = {"street": "st", "road": "rd", "avenue": "ave", "journal of": "j.", "limited": "ltd", "小区": ""}


def respell(chance: random.Random, row: Row) -> Row:
    """Return the row as another site might give it: one to three slips, short forms, swaps or gaps."""
    row = row.copy()
    for _ in range(chance.randint(1, 3)):
        column = chance.randrange(len(row))
        cell, kind = row[column], chance.random()
        letters = [place for place, letter in enumerate(cell) if letter.isalpha()]
        if cell.endswith(".99"):
            cell = f"{float(cell) * chance.uniform(0.9, 1.1):.2f}"
        elif kind < 0.15 and column and all(row):
            cell = ""
        elif kind < 0.3 and " " in cell and not cell[0].isdigit():
            head, tail = cell.split(" ", 1)
            cell = f"{tail}, {head}"
        elif kind < 0.5 and any(long in cell for long in _SHORT):
            for long, short in _SHORT.items():
                cell = cell.replace(long, short)
        elif letters:
            place = chance.choice(letters)
            other = chance.choice(string.ascii_lowercase if cell.isascii() else "明鸣铭名")
            cell = cell[:place] + chance.choice(("", other, cell[place] + other)) + cell[place + 1 :]
        elif len(cell) > 6:
            cell = cell[:-1] + digits(chance, 1)
        row[column] = cell
    return row


def generate(kind: str, rows: int, duplicates: float, seed: int = 0) -> Labelled:
    """Return a shuffled table in which the share `duplicates` of the rows are respelt copies."""
    chance = random.Random(seed)
    source = KINDS[kind](chance)
    names = next(source)
    originals = list(itertools.islice(source, rows - round(rows * duplicates)))
    copied = chance.choices(range(len(originals)), k=rows - len(originals))
    table = [*enumerate(originals), *((number, respell(chance, originals[number])) for number in copied)]
    chance.shuffle(table)
    return Labelled(names, [row for _, row in table], [number for number, _ in table])


def thin(table: Labelled, duplicates: float, seed: int = 0) -> Labelled:
    """Keep one row of each true cluster, and a second of enough clusters to make up the given share."""
    chance = random.Random(seed)
    members = collections.defaultdict(list)
    for row, cluster in enumerate(table.truth):
        members[cluster].append(row)
    drawn = [chance.sample(rows, min(2, len(rows))) for rows in members.values()]
    spare = [rows[1] for rows in drawn if len(rows) > 1]
    kept = sorted([rows[0] for rows in drawn] + chance.sample(spare, round(duplicates * len(drawn))))
    return Labelled(table.names, [table.rows[row] for row in kept], [table.truth[row] for row in kept])


class Quality(NamedTuple):
    """Counts of pairs of rows."""

    right: int
    found: int
    true: int

    @property
    def precision(self) -> float:
        return self.right / self.found if self.found else 1.0

    @property
    def recall(self) -> float:
        return self.right / self.true if self.true else 1.0

    @property
    def f1(self) -> float:
        return 2 * self.right / (self.found + self.true) if self.found + self.true else 1.0


def quality(clusters: Sequence[Hashable], truth: Sequence[Hashable]) -> Quality:
    both = list(zip(clusters, truth, strict=True))
    counted = (collections.Counter(labels).values() for labels in (both, clusters, truth))
    return Quality(*(sum(size * (size - 1) // 2 for size in sizes) for sizes in counted))
