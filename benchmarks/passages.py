"""Winnowing: speed beside copydetect, and plagdet on the PAN 2013 text-alignment corpus."""

import io
import math
import statistics
import time
import zlib

from copydetect import CodeFingerprint

from benchmarks.harness import publish, spread, take_turns
from benchmarks.page_sets import rows
from urlseen.api.matches import Page
from urlseen.pages import compare
from urlseen.pages.winnowing import Winnowed

K, WINDOW = 25, 26
REWORDED = {"k": 14, "window": 4, "gap": 200, "min_length": 150}


def plagdet(pairs: list[tuple[list[tuple], list[tuple]]]) -> tuple[float, float, float, float]:
    """Return macro precision, recall, granularity and plagdet (Potthast et al., COLING 2010).

    Each pair holds the true cases and the detections, as (start, end, source start, source end).
    """

    def meeting(span: tuple, others: list[tuple]) -> list[tuple]:
        return [o for o in others if all(o[i] < span[i + 1] and span[i] < o[i + 1] for i in (0, 2))]

    def covered(span: tuple, others: list[tuple]) -> float:
        met = meeting(span, others)
        shared = sum(
            len({at for o in met for at in range(max(o[i], span[i]), min(o[i + 1], span[i + 1]))})
            for i in (0, 2)
        )
        return shared / (span[1] - span[0] + span[3] - span[2])

    precision = statistics.mean(covered(one, cases) for cases, found in pairs for one in found)
    recall = statistics.mean(covered(case, found) for cases, found in pairs for case in cases)
    pieces = [len(meeting(case, found)) for cases, found in pairs for case in cases]
    granularity = statistics.mean(filter(None, pieces))
    f1 = 2 * precision * recall / (precision + recall)
    return precision, recall, granularity, f1 / math.log2(1 + granularity)


def score(documents: dict[str, str], pairs: list[dict], setting: dict) -> tuple[float, float, float, float]:
    results = []
    for pair in pairs:
        page, source = (Page(pair[side], documents[pair[side]]) for side in ("susp", "src"))
        passages = compare(page, source, **setting).passages
        cases = [
            (
                case["this_offset"],
                case["this_offset"] + case["this_length"],
                case["source_offset"],
                case["source_offset"] + case["source_length"],
            )
            for case in pair["cases"]
        ]
        results.append((cases, [(p.start, p.end, p.source_start, p.source_end) for p in passages]))
    return plagdet(results)


def is_held_out(pair: dict) -> bool:
    """Half the suspicious documents played no part in choosing the setting for reworded text."""
    return zlib.crc32(pair["susp"].encode()) % 2 == 1


def quality(documents: dict[str, str], pairs: list[dict]) -> None:
    table = []
    for copies, kinds, setting, held_out in [
        ("verbatim", ["no-obfuscation"], {}, False),
        ("verbatim", ["no-obfuscation"], {"min_length": 100}, False),
        (
            "verbatim, and pairs without copies",
            ["no-obfuscation", "no-plagiarism"],
            {"min_length": 100},
            False,
        ),
        ("obfuscated", ["random-obfuscation"], {}, False),
        ("obfuscated", ["random-obfuscation"], REWORDED, True),
        ("obfuscated, and pairs without copies", ["random-obfuscation", "no-plagiarism"], REWORDED, True),
    ]:
        chosen = [pair for pair in pairs if pair["kind"] in kinds and (is_held_out(pair) or not held_out)]
        named = ", ".join(f"`{name}={value}`" for name, value in setting.items()) or "default"
        table.append([copies, named, len(chosen), *(f"{x:.3f}" for x in score(documents, chosen, setting))])
    publish("pan", ["copies", "setting", "pairs", "precision", "recall", "granularity", "plagdet"], table)


def speed(texts: list[str]) -> None:
    def rate(fingerprint) -> float:
        start = time.process_time()
        for text in texts:
            fingerprint(text)
        return sum(len(text.encode()) for text in texts) / 1e6 / (time.process_time() - start)

    def copydetect(text: str) -> object:
        return CodeFingerprint("page.txt", K, WINDOW, filter=False, fp=io.StringIO(text))

    figures = take_turns(
        {
            "urlseen": lambda: rate(lambda text: Winnowed(text, K, WINDOW)),
            "copydetect": lambda: rate(copydetect),
        }
    )
    peer = statistics.median(figures["copydetect"])
    table = [[name, spread(v, ".1f"), f"{statistics.median(v) / peer:.1f}×"] for name, v in figures.items()]
    publish("winnowing", ["", "MB/s", "against copydetect"], table)


def main() -> None:
    corpus = rows("pan13_passages")
    documents = {row["id"]: row["text"] for row in corpus if row["type"] == "doc"}
    quality(documents, [row for row in corpus if row["type"] == "pair"])
    speed(list(documents.values()))
