"""Generated tables whose look-alikes share most of a row, with copies that are typed afresh cell by cell.

The model's constants are fitted on the kinds in TUNED_ON, and not on those in NOT_FITTED.
"""

import itertools
import random
import string
from collections.abc import Iterator

from benchmarks.records.tables import Labelled, Row, Words, digits

_COLOURS = ["black", "white", "navy", "red", "olive", "grey", "sand", "teal"]


def _date(chance: random.Random, first: int, last: int) -> str:
    return f"{chance.randint(first, last)}-{chance.randint(1, 12):02}-{chance.randint(1, 28):02}"


def households(chance: random.Random) -> Iterator[Row]:
    yield ["given", "family", "sex", "born", "street", "postcode", "phone"]
    given, family, street = (Words(chance, count) for count in (600, 5000, 2000))
    while True:
        name, home = family(), [f"{chance.randint(1, 200)} {street()} road", digits(chance, 5)]
        home.append(digits(chance, 10))
        for member in dict.fromkeys(given() for _ in range(chance.choice((1, 2, 2, 3, 4, 5)))):
            yield [member, name, "fm"[len(member) % 2], _date(chance, 1940, 2015), *home]


def branches(chance: random.Random) -> Iterator[Row]:
    yield ["name", "street", "town", "phone", "website", "trade"]
    word, street, town, trade = (Words(chance, count) for count in (8000, 1500, 40, 12))
    while True:
        name, kind, line, home = word(2), trade(), digits(chance, 7), town()
        for number in chance.sample(range(1000), chance.choice((1, 1, 1, 2, 3, 12))):
            address = f"{chance.randint(1, 400)} {street()} street"
            place = home if chance.random() < 0.6 else town()
            yield [name, address, place, f"{line}{number:03}", f"{name.replace(' ', '')}.example", kind]


def garments(chance: random.Random) -> Iterator[Row]:
    yield ["article", "maker", "shade", "fit", "price"]
    word, maker = Words(chance, 4000), Words(chance, 80)
    while True:
        article = f"{word(2)} {chance.choice(('shirt', 'wool coat', 'jeans', 'rain jacket'))}"
        brand, price = maker(), f"{chance.randint(9, 200)}.50"
        for shade in chance.sample(_COLOURS, chance.choice((1, 1, 2, 3))):
            for fit in chance.sample(range(34, 50, 2), chance.choice((1, 2, 3))):
                yield [article, brand, shade, str(fit), price]


def plain_shops(chance: random.Random) -> Iterator[Row]:
    yield ["name", "street", "town", "phone"]
    word, street, town = (Words(chance, count) for count in (8, 6, 3))
    while True:
        yield [word(2), f"{street()} street", town(), f"555 {digits(chance, 7)}"]


def meters(chance: random.Random) -> Iterator[Row]:
    """Serial numbers lie so close together that many are one slip apart."""
    yield ["make", "district", "fitter", "serial"]
    make, district, fitter = (Words(chance, count) for count in (4, 5, 4))
    for serial in chance.sample(range(30_000), 30_000):
        yield [make(2), f"{district()} ward", fitter(), f"88{serial:05}"]


def cars(chance: random.Random) -> Iterator[Row]:
    yield ["advert", "built", "km", "paint", "dealer", "plate"]
    make, line, dealer = (Words(chance, count) for count in (15, 60, 150))
    while True:
        advert = (
            f"{make()} {line()} {chance.choice(('1.2', '1.6', '2.0'))} {chance.choice(('van', 'estate'))}"
        )
        built, seller = str(chance.randint(2008, 2024)), f"{dealer()} motors"
        for _ in range(chance.choice((1, 1, 1, 4))):
            plate = "".join(chance.choices(string.ascii_uppercase, k=3)) + digits(chance, 4)
            yield [
                advert,
                built,
                str(chance.randrange(5000, 200_000)),
                chance.choice(_COLOURS),
                seller,
                plate,
            ]


def vacancies(chance: random.Random) -> Iterator[Row]:
    yield ["role", "employer", "place", "text"]
    word, role, firm, place = (Words(chance, count) for count in (3000, 120, 3000, 60))
    while True:
        employer, about = f"{firm(2)} limited", word(12)
        for title in dict.fromkeys(role(2) for _ in range(chance.choice((1, 1, 2, 5)))):
            yield [
                f"{chance.choice(('senior', 'junior', 'lead'))} {title}",
                employer,
                place(),
                f"{about} {word(15)}",
            ]


def books(chance: random.Random) -> Iterator[Row]:
    yield ["title", "writer", "publisher", "year", "isbn"]
    word, name, house = (Words(chance, count) for count in (5000, 4000, 50))
    while True:
        title, writer, press = word(chance.randint(2, 5)), name(2), f"{house()} press"
        year, count = chance.randint(1960, 2020), chance.choice((1, 1, 1, 1, 3))
        for volume in range(1, count + 1):
            whole = f"{title}, book {volume}" if count > 1 else title
            yield [whole, writer, press, str(year + volume // 2), "978" + digits(chance, 10)]


def concerts(chance: random.Random) -> Iterator[Row]:
    yield ["act", "hall", "city", "day"]
    word, hall, city = (Words(chance, count) for count in (6000, 300, 40))
    halls = [(f"{hall()} hall", city()) for _ in range(200)]
    while True:
        act = word(2)
        for where in chance.sample(halls, chance.choice((1, 1, 2, 6))):
            yield [act, *where, _date(chance, 2023, 2025)]


def contacts(chance: random.Random) -> Iterator[Row]:
    yield ["person", "firm", "mail", "switchboard", "mobile", "job"]
    given, family, word, job = (Words(chance, count) for count in (500, 6000, 4000, 25))
    while True:
        firm, switchboard = word(2), digits(chance, 10)
        for person in dict.fromkeys(f"{given()} {family()}" for _ in range(chance.choice((1, 1, 3, 8)))):
            mail = f"{person.replace(' ', '.')}@{firm.split()[0]}.example"
            rest = [firm, mail, switchboard, digits(chance, 10), job()]
            yield [person, *(cell if chance.random() < 0.7 else "" for cell in rest)]


TUNED_ON = {kind.__name__: kind for kind in (households, branches, garments, plain_shops, meters)}
NOT_FITTED = {kind.__name__: kind for kind in (cars, vacancies, books, concerts, contacts)}


def retype(chance: random.Random, cell: str) -> str:
    """Return the cell with one fault: a gap, a lost or shortened word, or a slip of the hand."""
    words, fault = cell.split(), chance.random()
    if fault < 0.15:
        return ""
    if fault < 0.35 and len(words) > 1 and words[-1].isalpha():
        return " ".join([*words[:-1], words[-1][: chance.choice((0, 2, 3))]]).strip()
    if len(cell) < 5:
        return cell
    # In a text, only letters slip: another number there would make it another thing.
    letters = [place for place in range(1, len(cell)) if cell[place - 1 : place + 1].isalpha()]
    if not letters:
        place = chance.choice([place for place, mark in enumerate(cell) if mark.isdigit()] or [0])
        return cell[:place] + chance.choice(string.digits) + cell[place + 1 :]
    place = chance.choice(letters)
    a, b = cell[place - 1 : place + 1]
    slip = chance.choice((a, b + a, a + b + b, a + chance.choice(string.ascii_lowercase)))
    return cell[: place - 1] + slip + cell[place + 1 :]


def generate(kind: str, rows: int, duplicates: float, seed: int = 0) -> Labelled:
    """Return a shuffled table in which the share `duplicates` of the rows are copies, some of one row."""
    chance = random.Random(seed)
    source = (TUNED_ON | NOT_FITTED)[kind](chance)
    names = next(source)
    table = list(enumerate(itertools.islice(source, rows - round(rows * duplicates))))
    originals = dict(table)
    while len(table) < rows:
        thing = chance.choice(table)[0]
        copy = [
            retype(chance, cell) if cell and chance.random() < 0.25 else cell for cell in originals[thing]
        ]
        table.append((thing, copy))
    chance.shuffle(table)
    return Labelled(names, [row for _, row in table], [thing for thing, _ in table])
