"""What `urlseen serve` was told."""

from dataclasses import dataclass
from pathlib import Path

from urlseen.core.catalog import Caps
from urlseen.core.settings import Options


@dataclass(frozen=True)
class Config:
    store: str
    settings: Options
    caps: Caps
    host: str
    port: int
    workers: int
    token: str | None
    worker_token: str | None
    no_token: bool
    allow_hosts: tuple[str, ...]
    snapshot_dir: Path
    snapshot_every: float | None
    snapshot_keep: int
