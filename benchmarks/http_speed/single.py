"""One URL a request, beside an aiohttp handler that only parses the body and answers."""

import contextlib
import functools
import multiprocessing
import selectors
import socket
import time
from collections.abc import Callable, Iterator
from types import SimpleNamespace

import msgspec
import uvloop
from aiohttp import web

from benchmarks.harness import publish, spread, take_turns
from benchmarks.workload import batches, ratio
from tests.support.processes import Server

CONNECTIONS = 32
ROUNDS = 9
PEER = "bare aiohttp"


async def usual(request: web.Request) -> web.Response:
    return web.json_response({"seen": not (await request.json())["url"]})


async def tuned(request: web.Request) -> web.Response:
    body = msgspec.json.encode({"seen": not msgspec.json.decode(await request.read())["url"]})
    return web.Response(body=body, content_type="application/json")


@contextlib.contextmanager
def bare_server(handler: Callable, on_uvloop: bool = False) -> Iterator[SimpleNamespace]:
    app = web.Application()
    app.router.add_post("/seen", handler)
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def serve() -> None:
            loop = uvloop.new_event_loop() if on_uvloop else None
            web.run_app(app, sock=listener, access_log=None, print=None, loop=loop)

        process = multiprocessing.get_context("fork").Process(target=serve)
        process.start()
        try:
            yield SimpleNamespace(port=listener.getsockname()[1], process=process)
        finally:
            process.kill()
            process.join()


def request(path: str, body: object) -> bytes:
    text = msgspec.json.encode(body)
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(text)}\r\n\r\n".encode() + text


def receive(connection: socket.socket) -> None:
    """Read a short reply. Raw sockets, because an HTTP client would be slower than the servers."""
    reply = b""
    while not reply.endswith(b"}"):
        reply += (piece := connection.recv(4096))
        assert piece
    assert reply.startswith((b"HTTP/1.1 200", b"HTTP/1.1 400")), reply


def requests_a_second(port: int, connections: int, url_batches: Iterator[list[str]]) -> float:
    waiting = [request("/seen", {"url": url}) for url in next(url_batches)]
    count = len(waiting)
    with contextlib.ExitStack() as stack, selectors.DefaultSelector() as selector:
        sockets = [
            stack.enter_context(socket.create_connection(("127.0.0.1", port))) for _ in range(connections)
        ]
        start = time.perf_counter()
        for connection in sockets:
            selector.register(connection, selectors.EVENT_READ)
            connection.sendall(waiting.pop())
        while selector.get_map():
            for key, _ in selector.select():
                receive(key.fileobj)
                if waiting:
                    key.fileobj.sendall(waiting.pop())
                else:
                    selector.unregister(key.fileobj)
        return count / (time.perf_counter() - start)


def main(count: int = 5_000) -> None:
    with contextlib.ExitStack() as stack:
        ports = {
            PEER: stack.enter_context(bare_server(usual)).port,
            "the same with msgspec and uvloop": stack.enter_context(bare_server(tuned, True)).port,
            "urlseen": stack.enter_context(Server()).port,
            "urlseen, `--store memory`": stack.enter_context(Server("--store", "memory")).port,
        }
        columns = []
        for number, connections in enumerate((CONNECTIONS, 1)):
            share = ROUNDS * count
            contenders = {
                name: functools.partial(
                    requests_a_second, port, connections, batches(share, number * share, count)
                )
                for name, port in ports.items()
            }
            figures = take_turns(contenders, ROUNDS)
            columns += [
                map(spread, figures.values()),
                [f"{ratio(x, figures[PEER]):.0%}" for x in figures.values()],
            ]
    header = ["server", f"requests a second, {CONNECTIONS} connections", "of bare", "1 connection", "of bare"]
    publish("http-single", header, zip(ports, *columns, strict=True))
