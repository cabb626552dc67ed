"""Fits the model's constants to the tables in tuning.py, by logistic regression, a round at a time."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import csr_array
from scipy.special import expit

from benchmarks.records import tuning
from benchmarks.records.tables import Labelled, Sides
from urlseen.records import batch, model
from urlseen.records.default_method import Candidates, Learning
from urlseen.records.model import LEVELS, ROUNDS, Constants, Task
from urlseen.records.selection import choose

PAIRS_A_TABLE = 1500
SHRINKAGE = 0.03
COST_OF_PLANTED = 3
# The share of labels that the values cannot explain. Without it, those few would bend every constant.
NOISE = 0.002
STEPS, STRIDE = 16, 0.8
# Rounds the corner where a term meets its bound, so that the steps settle.
SOFTNESS = 0.3


class Example(NamedTuple):
    candidates: Candidates
    is_match: np.ndarray
    weights: np.ndarray


def _candidates(task: Task, *tables: list[dict[str, str]]) -> tuple[Candidates, np.ndarray]:
    chosen = choose(list(map(batch.as_sheet, tables)), (), (), ())
    return batch.find_candidates(task, chosen)[1], chosen.places


def _example(candidates: Candidates, is_match: np.ndarray, weights: np.ndarray) -> Example:
    return Example(candidates, is_match, weights / (is_match.sum() + 10))


def deduped(weight: float, table: Labelled) -> Iterator[Example]:
    found, places = _candidates(Task.DEDUPE, table.dicts())
    truth = np.unique(list(map(str, table.truth)), return_inverse=True)[1]
    of_first, of_last = np.zeros((2, found.rows), np.int64)
    of_first[places[::-1]], of_last[places] = truth[::-1], truth
    is_match = of_first[found.first] == of_last[found.second]
    planted = places[[isinstance(thing, tuning.Planted) for thing in table.truth]]
    is_planted = np.isin(found.first, planted) | np.isin(found.second, planted)
    weights = weight * np.where(is_planted, COST_OF_PLANTED, 1)
    yield _example(found, is_match, weights)

    # One at a time, a row meets only those that came before it.
    arrival = np.random.default_rng(0).permutation(found.rows)
    ends = found.first, found.second
    later, earlier = np.where(arrival[found.first] > arrival[found.second], ends, ends[::-1])
    online = found._replace(task=Task.ONLINE, first=later, second=earlier)
    yield _example(online, is_match, weights / 2)


def linked(task: Task, weight: float, sides: Sides) -> Example:
    found, places = _candidates(task, sides.left, sides.right)
    links = {frozenset((places[a], places[len(sides.left) + b])) for a, b in sides.links}
    is_match = np.array(
        [frozenset(pair) in links for pair in zip(found.first, found.second, strict=True)], bool
    )
    return _example(found, is_match, np.full(len(is_match), weight))


def examples() -> Iterator[Example]:
    for _, *table in tuning.to_dedupe():
        yield from deduped(*table)
    for task, tables in (Task.LINK, tuning.to_link()), (Task.LINK_MANY, tuning.to_link_many()):
        yield from (linked(task, weight, sides) for _, weight, sides in tables if sides.left and sides.right)


class Design(NamedTuple):
    """What the constants are multiplied by, in some pairs and in the cells that both of their rows have."""

    of_pairs: np.ndarray
    of_cells: np.ndarray
    cells: np.ndarray  # how many each pair has
    levels: np.ndarray
    scale: np.ndarray
    surprise: np.ndarray


def design(learning: Learning, chosen: np.ndarray) -> tuple[dict[str, int], Design]:
    """Return also each constant's name, and how many numbers it has."""
    weights, compared = learning.model, learning.candidates.compared.where(chosen)
    levels, surprise, present = compared.levels, weights.surprise(compared), compared.levels > 0
    of_cells = {name: value[np.arange(levels.shape[1]), levels] for name, value in weights.of_levels()}
    of_cells |= dict(weights.of_cells(compared, surprise))
    leads = (model.Leads(a[chosen], b[chosen]) for a, b in (learning.by_cosine, learning.by_odds))
    task = np.eye(len(Task))[learning.candidates.task]
    of_pairs = {name: np.outer(x, task) for name, x in weights.of_rows(compared, surprise, *leads)}
    return dict.fromkeys(of_cells, LEVELS) | dict.fromkeys(of_pairs, len(Task)), Design(
        np.hstack(list(of_pairs.values()), dtype=np.float32),
        np.stack([value[present] for value in of_cells.values()], dtype=np.float32).T,
        present.sum(axis=1),
        *(each[present] for each in (levels, weights.scale(compared), surprise)),
    )


def regression(given: Design, y: np.ndarray, weights: np.ndarray, penalty: np.ndarray) -> np.ndarray:
    """Gauss-Newton steps. A cell that is held at its surprise does not move with the constants."""
    owners, width = np.repeat(np.arange(len(y)), given.cells), given.of_cells.shape[1] * LEVELS
    fitted = np.zeros(len(penalty))
    for step in range(STEPS):
        terms = np.einsum("cf,fc->c", given.of_cells, fitted[:width].reshape(-1, LEVELS)[:, given.levels])
        excess = (terms - given.surprise) / SOFTNESS
        terms -= SOFTNESS * np.logaddexp(0, excess)
        p = expit(np.bincount(owners, terms * given.scale, len(y)) + given.of_pairs @ fitted[width:])
        slopes = (given.scale * expit(-excess)).astype(np.float32)
        summing = csr_array(
            (slopes, (owners * LEVELS + given.levels, np.arange(len(owners)))), (len(y) * LEVELS, len(owners))
        )
        of_cells = (summing @ given.of_cells).reshape(len(y), LEVELS, -1).swapaxes(1, 2).reshape(len(y), -1)
        x = np.hstack((of_cells, given.of_pairs))
        explained = np.where(y, p, 1 - p)
        trusted = weights * (explained / (explained + NOISE) if step > STEPS / 2 else 1)
        gradient = (trusted * (y - p)).astype(np.float32) @ x - penalty @ fitted
        x *= np.sqrt(trusted * p * (1 - p), dtype=np.float32)[:, None]
        fitted += STRIDE * np.linalg.solve(x.T @ x + penalty, gradient)
    return fitted


def shrinkage(sizes: dict[str, int]) -> np.ndarray:
    """Besides being small, a constant should be like its fellows for the other levels or tasks."""
    blocks = [(np.eye(n) - 0.8 / n) * (0.1 if name in ("level", "pair") else 1) for name, n in sizes.items()]
    return SHRINKAGE * block_diag(*blocks)


def fit(tables: Sequence[Example]) -> list[Constants]:
    chance, rounds = np.random.default_rng(0), []
    learnings = [Learning(table.candidates) for table in tables]
    doubts = [table.candidates.compared.cosine**3 + 0.3 * table.is_match for table in tables]
    for _ in range(ROUNDS):
        designs, y, weights = [], [], []
        for table, learning, doubt in zip(tables, learnings, doubts, strict=True):
            # Plain cases teach little, so few of them are drawn, and each stands for many.
            share = np.minimum(doubt * PAIRS_A_TABLE / (doubt.sum() + 1e-9), 1)
            chosen = np.flatnonzero(chance.random(len(share)) < share)
            sizes, drawn = design(learning, chosen)
            designs.append(drawn)
            y.append(table.is_match[chosen])
            weights.append(table.weights[chosen] / share[chosen])
        given = Design(*map(np.concatenate, zip(*designs, strict=True)))
        fitted = regression(given, np.concatenate(y), np.concatenate(weights), shrinkage(sizes))
        parts = np.split(fitted.round(2), np.cumsum(list(sizes.values()))[:-1])
        rounds.append({name: part.tolist() for name, part in zip(sizes, parts, strict=True)})
        odds = [learning.advance(rounds[-1]).odds for learning in learnings]
        doubts = [
            np.sqrt(expit(np.where(t.is_match, -o, o))) + 0.01 for t, o in zip(tables, odds, strict=True)
        ]
    return rounds


def write(rounds: list[Constants]) -> None:
    lines = (
        ",\n".join(f'    "{name}": {json.dumps(part)}' for name, part in each.items()) for each in rounds
    )
    text = ",\n".join(f"  {{\n{each}\n  }}" for each in lines)
    Path(model.__file__).with_name("constants.json").write_text(f"[\n{text}\n]\n")


if __name__ == "__main__":
    write(fit(list(examples())))
