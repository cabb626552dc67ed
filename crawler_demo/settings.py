"""What every worker is told."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Settings:
    server: str
    token: str | None
    filter: str
    start_urls: list[str]
    workers: int
    per_host: int
    timeout_seconds: float
    max_bytes: int
    lease_seconds: float
    output: Path | None
