"""Generated tables that were written after the model, and that it has never been adjusted for.

Once a result here leads to a change in the model, that kind is no longer held out: write another.
"""

import itertools
import random
import string
from collections.abc import Iterator

from benchmarks.records.tables import Labelled, Row, Words, digits


def hotels(chance: random.Random) -> Iterator[Row]:
    """A chain has several hotels in one resort, and one number for bookings."""
    yield ["hotel", "address", "resort", "stars", "bookings", "lat"]
    word, street = Words(chance, 5000), Words(chance, 900)
    resorts = [(word(), chance.uniform(35, 60)) for _ in range(60)]
    while True:
        brand, phone = word(), digits(chance, 9)
        for quarter in dict.fromkeys(word() for _ in range(chance.choice((1, 1, 1, 2, 6)))):
            resort, north = chance.choice(resorts[: chance.choice((3, 60))])
            address = f"{street()} avenue {chance.randint(1, 150)}"
            lat = f"{north + chance.uniform(0, 0.05):.4f}"
            yield [f"hotel {brand} {quarter}", address, resort, str(chance.randint(2, 5)), phone, lat]


def wines(chance: random.Random) -> Iterator[Row]:
    """The vintages of a wine differ in nothing but the year and the price."""
    yield ["wine", "estate", "region", "vintage", "price"]
    word, region, grape = (Words(chance, count) for count in (6000, 30, 15))
    while True:
        estate, home = f"domaine {word(2)}", region()
        for _ in range(chance.randint(1, 3)):
            wine = f"{word()} {grape()} {chance.choice(('reserve', 'brut', 'old vines'))}"
            for year in chance.sample(range(2005, 2024), chance.choice((1, 1, 2, 3))):
                yield [wine, estate, home, str(year), f"{chance.uniform(6, 90):.2f}"]


def pupils(chance: random.Random) -> Iterator[Row]:
    """Names are common, classes share a year of birth, and some pupils are twins."""
    yield ["forename", "surname", "birthday", "school", "guardian"]
    given, family, school = (Words(chance, count) for count in (300, 1200, 25))
    while True:
        surname, where = family(), f"{school()} primary school"
        born = f"{chance.randint(2014, 2019)}-{chance.randint(1, 12):02}-{chance.randint(1, 28):02}"
        guardian = f"{given()} {surname}"
        for name in dict.fromkeys(given() for _ in range(2 if chance.random() < 0.02 else 1)):
            yield [name, surname, born, where, guardian]


def spares(chance: random.Random) -> Iterator[Row]:
    """Parts of one series have codes that differ only at the end."""
    yield ["description", "supplier", "code", "grams"]
    word, maker, part = (Words(chance, count) for count in (1500, 40, 50))
    while True:
        series = "".join(chance.choices(string.ascii_uppercase, k=2)) + digits(chance, 3)
        name, supplier = f"{part()} for {word(2)}", f"{maker()} industries"
        for length in chance.sample(range(10, 400, 5), chance.choice((1, 1, 2, 4))):
            yield [f"{name} {length} mm", supplier, f"{series}-{length:03}", str(chance.randint(5, 9000))]


def articles(chance: random.Random) -> Iterator[Row]:
    """Several stories on one event share its names."""
    yield ["headline", "byline", "published", "summary"]
    word, name = Words(chance, 8000), Words(chance, 200)
    while True:
        event, day = word(3), f"2024-{chance.randint(1, 12):02}-{chance.randint(1, 28):02}"
        for _ in range(chance.choice((1, 1, 3))):
            yield [f"{word(2)} {event} {word(2)}", name(2), day, f"{word(8)} {event} {word(14)}"]


def charities(chance: random.Random) -> Iterator[Row]:
    """Two short columns, and names that are mostly stock phrases."""
    yield ["charity", "county"]
    word, county = Words(chance, 30000), Words(chance, 45)
    phrases = ["friends of {} hospital", "{} village hall trust", "the {} memorial fund", "{} youth club"]
    for place in dict.fromkeys(word() for _ in range(100_000)):
        home = county()
        for phrase in chance.sample(phrases, chance.choice((1, 1, 1, 2))):
            yield [phrase.format(place), home]


KINDS = {kind.__name__: kind for kind in (hotels, wines, pupils, spares, articles, charities)}
_MISREAD = {"m": "rn", "l": "i", "e": "c", "h": "b", "n": "u", "o": "a"}


def rescrape(chance: random.Random, name: str, cell: str) -> str:
    """Return the cell as another source has it: lost, cut short, misread, padded or measured again."""
    fault, words = chance.random(), cell.split()
    if name in ("price", "lat"):
        return f"{float(cell) + chance.uniform(-1, 1) * (3 if name == 'price' else 0.001):.{len(cell) - 3}f}"
    if fault < 0.15:
        return ""
    if fault < 0.3 and len(cell) > 20 and not any(map(str.isdigit, cell)):
        return cell[: len(cell) * 4 // 5] + "..."
    if fault < 0.45 and len(words) > 1:
        return f"{cell} ({chance.choice(('new', 'official', 'verified'))})"
    if fault < 0.55 and len(words) > 1:
        return cell.replace(" ", "", 1).upper()
    if places := [place for place, letter in enumerate(cell) if letter in _MISREAD]:
        place = chance.choice(places)
        return cell[:place] + _MISREAD[cell[place]] + cell[place + 1 :]
    return cell[:-2] + cell[-1] + cell[-2] if len(cell) > 7 and cell.isdigit() else cell


def generate(kind: str, rows: int, duplicates: float, seed: int = 0) -> Labelled:
    """Return a shuffled table in which the share `duplicates` of the rows come from a second source."""
    chance = random.Random(seed)
    source = KINDS[kind](chance)
    names = next(source)
    table = list(enumerate(itertools.islice(source, rows - round(rows * duplicates))))
    for thing, row in chance.choices(table, k=rows - len(table)):
        cells = zip(names, row, strict=True)
        table.append(
            (thing, [rescrape(chance, *cell) if chance.random() < 0.35 else cell[1] for cell in cells])
        )
    chance.shuffle(table)
    return Labelled(names, [row for _, row in table], [thing for thing, _ in table])
