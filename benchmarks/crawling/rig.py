"""The site, and the crawlers as processes."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.crawls import ROOT
from tests.support.processes import Server
from tests.support.proxy import Proxy
from tests.support.redis_servers import Redis
from tests.support.sites import Answer, Site

MANUAL = Path(os.environ.get("URLSEEN_BENCH_SITE", "/usr/share/doc/python3.11/html"))
SPIDER = Path(__file__).with_name("spider.py")
LEASE_SECONDS = 15

BUILT_IN = "Scrapy's own scheduler"
JOBDIR = "Scrapy with `JOBDIR`"
SCRAPY_REDIS = "scrapy-redis"
SCHEDULER = "Scrapy with urlseen's scheduler"
DEMO = "the demo crawler"


def manual():
    pages = {
        f"/{path.relative_to(MANUAL)}": Answer(body=path.read_bytes()) for path in MANUAL.rglob("*.html")
    }
    if not pages:
        sys.exit("Install Debian's python3.11-doc, or set URLSEEN_BENCH_SITE to a folder with an index.html.")
    return pages


class Rig(contextlib.ExitStack):
    """One crawl: a fresh site, and a fresh store for its crawler."""

    def __init__(self, pages, crawler, store="folder", delay_seconds=0, hosts=1):
        super().__init__()
        self._crawler = crawler
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._output = self._folder / "pages.jsonl"
        self.sites = [self.enter_context(Site(pages, f"127.0.0.{n + 1}")) for n in range(hosts)]
        self.site = self.sites[0]
        self.server = None
        if store == "Redis" or crawler == SCRAPY_REDIS:
            remote = redis = self.enter_context(Redis())
        if crawler in (SCHEDULER, DEMO):
            address = redis.url if store == "Redis" else self._folder / "store"
            remote = self.server = self.enter_context(Server("--store", address))
        if crawler not in (BUILT_IN, JOBDIR):
            self._port = (
                self.enter_context(Proxy(remote.port, delay_seconds)).port if delay_seconds else remote.port
            )

    def start(self, **settings):
        command = [sys.executable, "-m", *(self._demo() if self._crawler == DEMO else self._scrapy(settings))]
        process = subprocess.Popen(
            list(map(str, command)), cwd=ROOT, stdout=subprocess.DEVNULL, start_new_session=True
        )
        self.callback(kill, process)
        return process

    def stored_paths(self):
        return {url.removeprefix(self.site.url) for url in self.stored_urls()}

    def stored_urls(self):
        visits = map(json.loads, self._output.read_text().splitlines())
        urls = (visit["url"].partition("#")[0] for visit in visits if visit["status"] == 200)
        return {url for url in urls if url.endswith(".html")}

    def _demo(self):
        flags = ["--server", f"http://127.0.0.1:{self._port}", "--filter", "manual", "--output", self._output]
        return ["crawler_demo", self.site.url + "/index.html", *flags, "--lease-seconds", LEASE_SECONDS]

    def _scrapy(self, overrides):
        settings = {
            "ITEM_PIPELINES": '{"benchmarks.crawling.spider.Store": 1}',
            "LOG_LEVEL": "ERROR",
            "TELNETCONSOLE_ENABLED": False,
            "REMOTE_CONTROL_ENABLED": False,
            "HTTPPROXY_ENABLED": False,
        }
        if self._crawler == JOBDIR:
            settings["JOBDIR"] = self._folder / "job"
        elif self._crawler == SCRAPY_REDIS:
            settings["SCHEDULER"] = "scrapy_redis.scheduler.Scheduler"
            settings["DUPEFILTER_CLASS"] = "scrapy_redis.dupefilter.RFPDupeFilter"
            settings["SCHEDULER_PERSIST"] = True
            settings["REDIS_URL"] = f"redis://127.0.0.1:{self._port}"
        elif self._crawler == SCHEDULER:
            settings["SCHEDULER"] = "urlseen.scrapy.Scheduler"
            settings["URLSEEN_SERVER"] = f"http://127.0.0.1:{self._port}"
            settings["URLSEEN_LEASE_SECONDS"] = LEASE_SECONDS
        flags = [f"-s{name}={value}" for name, value in (settings | overrides).items()]
        sites = " ".join(site.url for site in self.sites)
        return ["scrapy", "runspider", SPIDER, f"-asites={sites}", f"-aoutput={self._output}", *flags]


def kill(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
