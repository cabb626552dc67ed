"""The stages keep the pages that one index keeps, however the work is cut."""

import json

import pytest

from tests.support.processes import run
from tests.support.prose import edited, jaccard, prose
from tests.support.shards import clusters, clusters_of_one_index, line, planted


def write_shards(folder, texts, count):
    folder.mkdir()
    size = -(-len(texts) // count)
    for shard in range(count):
        lines = [line(n, text) for n, text in enumerate(texts) if n // size == shard]
        (folder / f"{shard}.jsonl").write_bytes(b"".join(lines))


@pytest.mark.parametrize("workers", [1, 3])
def test_any_number_of_workers_keeps_what_one_index_keeps(crawl, tmp_path, workers):
    flags = ["--output-dir", "out", "--clusters", "c", "--workers", workers]
    ran = run("pages", "dedupe", crawl.folder, *flags, cwd=tmp_path)
    kept = len({cluster for _, cluster in crawl.clusters})
    assert f"read: 3,000; dropped: {3000 - kept:,}; kept: {kept:,}; not compared: 0" in ran.stderr
    assert clusters(tmp_path / "c") == crawl.clusters
    assert crawl.written(tmp_path / "out") == crawl.kept
    assert {path.name for path in (tmp_path / "out").iterdir()} == crawl.kept.keys()


def test_workers_that_share_one_shard_keep_what_one_index_keeps(tmp_path):
    write_shards(tmp_path / "in", texts := planted(1500), 1)
    assert run("pages", "dedupe", "in", "--clusters", "c", "--workers", 3, cwd=tmp_path).returncode == 0
    assert clusters(tmp_path / "c") == clusters_of_one_index(texts)


@pytest.mark.parametrize(("seed", "threshold"), [(1, 0.5), (2, 0.8), (3, 0.9), (4, 1)])
def test_many_small_runs_and_batches_change_nothing(command, tmp_path, monkeypatch, seed, threshold):
    for name, size in {
        "work.PIECE_BYTES": 20_000,
        "reading.PIECE_BYTES": 5000,
        "runs._MIN_BLOCK_BYTES": 64,
        "matching._KEYS_PER_TASK": 3000,
        "deciding._NUMBERS_AT_ONCE": 100,
        "deciding._TRANSACTION_BYTES": 50_000,
    }.items():
        monkeypatch.setattr(f"urlseen.corpus.{name}", size)
    # A crowd that overflows its buckets, and the limit on candidates.
    crowd = [edited(prose(0, 120), 2, n) for n in range(200)]
    write_shards(tmp_path / "in", texts := planted(500, seed) + crowd + crowd[::7], 3)
    command("dedupe", "in", "--clusters", "c", "--threshold", str(threshold), "--workers", "1")
    assert clusters(tmp_path / "c") == clusters_of_one_index(texts, threshold=threshold)


def test_a_chain_does_not_drift(command, tmp_path):
    chain = [prose(1)]
    for step in range(40):
        chain.append(edited(chain[-1], 4, step))
    write_shards(tmp_path / "in", chain, 5)
    command("dedupe", "in", "--clusters", "c")
    found = [(int(id), int(cluster)) for id, cluster in clusters(tmp_path / "c")]
    assert all(jaccard(chain[id], chain[kept]) >= 0.8 and found[kept] == (kept, kept) for id, kept in found)
    assert 10 < len({kept for _, kept in found}) < 30


@pytest.mark.parametrize(
    "place", ["<aside>{}</aside>", "<footer>{}</footer>", "<div hidden>{}</div>", "<div>{}</div>"]
)
def test_pages_stay_apart_if_extraction_threw_their_articles_away(command, tmp_path, place):
    pages = [f"<main><p>{prose(0, 200)}</main>{place.format(prose(seed, 400))}" for seed in (1, 2, 1)]
    (tmp_path / "in").write_text("\n".join(json.dumps({"id": n, "html": x}) for n, x in enumerate(pages)))
    command("dedupe", "in", "--clusters", "c")
    assert clusters(tmp_path / "c") == [("0", "0"), ("1", "1"), ("2", "0")]


def test_what_was_not_compared_is_counted_by_cause(command, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.jsonl").write_bytes(line(1, "Too short") + line(2, None) + b"{\n")
    (tmp_path / "in/logo.png").write_bytes(b"\x89PNG")
    assert "No page could be compared" in command("dedupe", "in", "--output-dir", "out", status=1)
    assert not (tmp_path / "out").exists()
    (tmp_path / "in/b.jsonl").write_bytes(line(3, prose(1)) * 2)
    assert (
        "read: 6; dropped: 2; kept: 4; not compared: 4\n"
        "  bad lines, which are left out: 1\n"
        "  files that are neither pages nor shards: 1\n"
        "  pages with too little text: 1\n"
        "  rows without a text field: 1\n"
    ) in command("dedupe", "in", "--output-dir", "out", status=1)
