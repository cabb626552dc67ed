"""Receipts in a folder: shared by processes, and distrusted after a power cut."""

import shutil
import time

import pytest

from tests.support.urls import urls
from urlseen import Client, Filter
from urlseen.stores import mapped_receipts

OLD, CUT = urls(2)
KEY = {"Idempotency-Key": "key"}


def test_another_process_finds_receipts_in_every_segment(tmp_path):
    with Filter(tmp_path, capacity=100_000) as one, Filter(tmp_path) as other:
        for number, url in enumerate(many := urls(12_000)):
            assert (one, other)[number % 2].seen_many([url], idempotency_key=url) == [False]
        assert len(list(tmp_path.glob("*.receipts"))) > 1
        assert not any(other.seen_many([url], idempotency_key=url)[0] for url in many[::50])
        assert one.seen_many([many[0]], idempotency_key="another") == [True]


def test_old_receipts_give_their_room_back(tmp_path, monkeypatch):
    with Filter(tmp_path, capacity=10) as seen:
        seen.seen_many([OLD], idempotency_key="key")
        monkeypatch.setattr(mapped_receipts, "_now", lambda: int(time.time() * 1000) + 16 * 60_000)
        seen.sync()
        assert not list(tmp_path.glob("*.receipts"))
        assert seen.seen_many([OLD], idempotency_key="key") == [True]


@pytest.mark.parametrize("loss", ["the last pages", "the file"])
def test_after_a_power_cut_a_retry_whose_receipt_was_lost_hears_new(serve, tmp_path, loss):
    server = serve("--store", live := tmp_path / "live", "--capacity", 100)
    server.post("/seen", {"url": OLD}, {"Idempotency-Key": "earlier"})
    shutil.copytree(live, disk := tmp_path / "disk")
    assert server.post("/seen", {"url": CUT}, KEY) == {"seen": False}
    shutil.copy(live / "default.bloom", disk)
    for path in disk.glob("*.receipts") if loss == "the file" else ():
        path.unlink()
    for _ in range(2):
        restarted = serve("--store", disk)
        assert restarted.post("/seen", {"url": CUT}, KEY) == {"seen": False}
        assert restarted.post("/seen", {"url": CUT}) == {"seen": True}
        with Client(restarted.url) as client:
            assert client.seen_many([OLD, CUT]) == [True, True]
        restarted.stop()


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_without_a_power_cut_nothing_is_doubted(serve, tmp_path, end):
    server = serve("--store", folder := tmp_path / "live", "--capacity", 100)
    server.post("/seen", {"url": OLD}, KEY)
    getattr(server, end)()
    if end == "stop":
        folder = shutil.copytree(folder, tmp_path / "elsewhere")
    server = serve("--store", folder)
    assert server.post("/seen", {"url": OLD}, KEY) == {"seen": False}
    assert server.post("/seen", {"url": OLD}, {"Idempotency-Key": "fresh"}) == {"seen": True}
