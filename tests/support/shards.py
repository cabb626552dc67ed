"""Crawls as files, and what must be left of them."""

import csv
import gzip
import json
import random
import signal
import subprocess
from pathlib import Path

from tests.support.processes import URLSEEN
from tests.support.prose import edited, prose
from urlseen import Page
from urlseen.pages import PageIndex
from urlseen.stores.sqlite.index import SqliteIndex


def line(id, text):
    return json.dumps({"id": id, "text": text}).encode() + b"\n"


def record(kind, uri, block, *headers):
    head = ["WARC/1.0", f"WARC-Type: {kind}", f"WARC-Target-URI: http://example.test/{uri}", *headers]
    return "\r\n".join([*head, f"Content-Length: {len(block)}", "", ""]).encode() + block + b"\r\n\r\n"


def response(uri, body, *headers, status="200 OK", kind="text/html", warc=()):
    head = "\r\n".join([f"HTTP/1.1 {status}", f"Content-Type: {kind}", *headers, "", ""])
    return record("response", uri, head.encode() + body, *warc)


def chunked(body):
    pieces = [body[:20], body[20:], b""]
    return b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in pieces)


def clusters(path):
    with path.open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["id", "cluster", "similarity"]
    return [(id, cluster) for id, cluster, _ in rows]


def contents(folder):
    """Return the files below a folder that are not hidden, by their paths from it."""
    names = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {str(name): (folder / name).read_bytes() for name in names if "/." not in f"/{name}"}


def planted(count, seed=0):
    """Return texts of which half are edits of an earlier one, and so also form chains, in any order."""
    generator, texts = random.Random(seed), []
    for number in range(count):
        if texts and generator.random() < 0.5:
            texts.append(edited(generator.choice(texts), generator.randrange(4), number))
        else:
            texts.append(prose(f"{seed} {number}", 120))
    generator.shuffle(texts)
    return texts


def clusters_of_one_index(texts, **settings):
    index = PageIndex(SqliteIndex(None))
    index.configure(passages=False, **settings)
    verdicts = index.seen_many([Page(str(number), text) for number, text in enumerate(texts)])
    return [(str(n), verdict.match.id if verdict.seen else str(n)) for n, verdict in enumerate(verdicts)]


class Crawl:
    """A folder of gzipped shards, with the content that each must have once it is deduplicated."""

    def __init__(self, folder, shards, pages_each):
        texts = planted(shards * pages_each)
        self.folder, self.clusters, self.kept = folder, clusters_of_one_index(texts), {}
        folder.mkdir(exist_ok=True)
        for shard in range(shards):
            numbers, name = range(shard * pages_each, (shard + 1) * pages_each), f"{shard:02}.jsonl.gz"
            (folder / name).write_bytes(gzip.compress(b"".join(line(n, texts[n]) for n in numbers), 1))
            self.kept[name] = b"".join(line(n, texts[n]) for n in numbers if self.clusters[n][1] == str(n))

    @staticmethod
    def written(folder):
        return {name: gzip.decompress(content) for name, content in contents(folder).items()}


def start(*arguments, **options):
    """Start `urlseen pages …` as a terminal would: in a group of its own, and open to Ctrl-C."""
    return subprocess.Popen(
        [*URLSEEN, "pages", *map(str, arguments)],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **options,
    )


def finished_tasks(work, stage):
    return list(work.glob(f"*/{stage}-*.done/[0-9]*"))


def running_in_session(leader):
    """Return the processes that still run in the session of a process, by their ids."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            state, _, _, session = (folder / "stat").read_text().rpartition(")")[2].split()[:4]
        except OSError:
            continue
        if int(session) == leader.pid and state != "Z":
            found.append(int(folder.name))
    return found
