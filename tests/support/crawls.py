"""Real `scrapy crawl` processes."""

import json
import os
import subprocess
import sys
import uuid
from pathlib import Path

ROOT = Path(__file__).parent.parent.parent
SCHEDULER = {"SCHEDULER": "urlseen.scrapy.Scheduler"}
DUPEFILTER = {"DUPEFILTER_CLASS": "urlseen.scrapy.DupeFilter"}


class Crawl:
    """Upper-case options are Scrapy's settings, and the others are the spider's arguments."""

    def __init__(self, folder, spider, command=("crawl",), program=None, env=None, **options):
        self._files = {name: folder / f"{uuid.uuid4().hex}.{name}" for name in ("jl", "stats", "log")}
        self._files["jl"].touch()
        program = ["-c", program] if program else ["-m", "scrapy"]
        command = [sys.executable, *program, *command, spider, "-o", self._files["jl"]]
        for name, value in {"STATS_FILE": self._files["stats"], **options}.items():
            text = json.dumps(value) if isinstance(value, dict) else value
            command += ["-s" if name.isupper() else "-a", f"{name}={text}"]
        with self._files["log"].open("w") as log:
            environment = {**os.environ, **(env or {}), "SCRAPY_SETTINGS_MODULE": "tests.support.spiders"}
            paths = [environment.get("PYTHONPATH"), str(ROOT)]
            environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
            self.process = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder, env=environment)

    def wait(self):
        try:
            self.process.wait(90)
        except subprocess.TimeoutExpired:
            raise AssertionError(self.log) from None
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    @property
    def log(self):
        return self._files["log"].read_text()

    @property
    def stats(self):
        assert self._files["stats"].exists(), self.log
        return json.loads(self._files["stats"].read_text())

    @property
    def items(self):
        return [json.loads(line) for line in self._files["jl"].read_text().splitlines()]

    @property
    def paths(self):
        return sorted(item["path"] for item in self.items)
