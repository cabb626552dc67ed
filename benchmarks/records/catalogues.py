"""Two shops' generated catalogues: each words its own titles, and measures and prices for itself."""

import random
import string
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.records.tables import Sides, Words, digits


class Article(NamedTuple):
    brand: str
    words: list[str]
    variant: str
    code: list[str]
    price: float
    sides: list[float]


def _articles(chance: random.Random) -> Iterator[Article]:
    """They come in series, which share their words and the start of their codes."""
    maker, word, kind, finish = (Words(chance, count) for count in (150, 3000, 80, 10))
    while True:
        brand, words = maker(), f"{word(chance.randint(1, 4))} {kind(2)}".split()
        stem = "".join(chance.choices(string.ascii_uppercase, k=chance.choice((0, 2, 3, 3))))
        price, sides = chance.lognormvariate(3.5, 1), [chance.uniform(1, 20) for _ in range(3)]
        for number in chance.sample(range(100, 400), chance.choice((1, 1, 1, 2, 3, 6))):
            variant = chance.choice((finish(), f"{chance.choice((2, 4, 8, 16, 25, 50))} pack"))
            code = [stem or digits(chance, 2), str(number), chance.choice(("", "", "B", "XL", "US"))]
            yield Article(brand, words, variant, code, price * chance.uniform(0.8, 1.3), sides)


def _listing(chance: random.Random, article: Article, puffery: Words, care: float) -> dict[str, str]:
    def is_careful() -> bool:
        return chance.random() < care

    code = chance.choice(("", "-")).join(filter(None, article.code))
    title = [article.brand] * is_careful() + [word for word in article.words if is_careful()]
    title += [article.variant] * is_careful() + puffery(chance.choice((0, 0, 1, 3, 6))).split()
    if chance.random() < 0.4:
        title.insert(chance.choice((1, len(title))), code)
    if not is_careful():
        code = chance.choice(("", "", "", digits(chance, 7), f"{article.brand[:3]}{code}"))
    sides = [side * chance.uniform(0.7, 1.4) for side in article.sides]
    return {
        "title": " ".join(title),
        "brand": article.brand if is_careful() else chance.choice(("", f"{article.brand} inc")),
        "part": code,
        "price": f"{article.price * chance.choice((1, chance.uniform(0.7, 1.3))):.2f}" * is_careful(),
        "box": " x ".join(f"{side:.1f}" for side in sides) * is_careful(),
        "kilos": f"{sides[0] / 4:.1f}",
    }


def generate(left: int, right: int, links: int, seed: int, without: tuple[str, ...] = ()) -> Sides:
    chance = random.Random(seed)
    source, puffery, care = _articles(chance), Words(chance, 500), chance.uniform(0.75, 0.92)
    articles = [next(source) for _ in range(left + right - links)]
    chance.shuffle(articles)
    shops = [
        [_listing(chance, x, puffery, care) for x in stock] for stock in (articles[:left], articles[-right:])
    ]
    shops = [[{name: row[name] for name in row if name not in without} for row in shop] for shop in shops]
    return Sides(*shops, {(left - links + n, n) for n in range(links)})
