"""Starts the workers, shows their progress, and replaces any that is killed."""

import multiprocessing
import signal
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from tqdm import tqdm

from crawler_demo.report import Report
from crawler_demo.settings import Settings
from crawler_demo.worker import work
from urlseen import UrlseenError

# Time for a worker to give its claims back. If it cannot, their leases run out.
STOP_SECONDS = 3


def run_workers(settings: Settings, report: Report) -> bool:
    """Return whether the crawl came to its end."""
    workers: dict[Connection, tuple[int, BaseProcess]] = {}

    def start(number: int) -> None:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=work, args=(settings, theirs))
        process.start()
        theirs.close()
        workers[ours] = number, process

    def reap(pipe: Connection) -> None:
        number, process = workers.pop(pipe)
        process.join()
        if process.exitcode and process.exitcode < 0:
            tqdm.write(f"Worker {number} was killed; another takes its place.")
            start(number)
        elif process.exitcode:
            raise UrlseenError(f"Worker {number} failed.")

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        for number in range(settings.workers):
            start(number)
        with tqdm(desc="Crawling", unit=" URLs", total=len(settings.start_urls), disable=None) as progress:
            while workers:
                for pipe in wait(workers):
                    assert isinstance(pipe, Connection)
                    try:
                        message = pipe.recv()
                    except (EOFError, OSError):
                        reap(pipe)
                        continue
                    if isinstance(message, UrlseenError):
                        raise message
                    report.add(message)
                    progress.total += message.new_links + (message.redirect is not None)
                    progress.set_postfix_str(
                        f"{report.counts['links already seen']:,} links seen before", False
                    )
                    progress.update()
    except KeyboardInterrupt:
        return False
    finally:
        for pipe in workers:
            pipe.close()
        for _, process in workers.values():
            process.join(STOP_SECONDS)
            process.kill()
    return True
