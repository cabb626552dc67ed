"""Blocking HTTP/1.1 on kept connections, with one time limit for a request. llhttp reads the replies."""

import contextlib
import socket
import ssl
import time
import weakref
from typing import Any

import httptools

from urlseen.api.client.protocol import Reply, Request, Server

_IDLE_CONNECTIONS = 256
_READ_BYTES = 64 * 1024


class Connections:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._tls = ssl.create_default_context() if server.uses_tls else None
        self._idle: list[socket.socket] = []
        self._most_idle = _IDLE_CONNECTIONS
        weakref.finalize(self, _close_all, self._idle)

    def ask(self, request: Request) -> Reply | OSError:
        deadline, connection = time.monotonic() + request.timeout_seconds, None
        try:
            connection = self._take(request.timeout_seconds)
            reply = _exchange(connection, request, deadline)
            if reply.keeps_alive and len(self._idle) < self._most_idle:
                self._idle.append(connection)
                connection = None
            return Reply(reply.status, b"".join(reply.pieces))
        except OSError as error:
            if isinstance(error, ConnectionError):
                _close_all(self._idle)  # The others are as old, and each would cost a try.
            return error
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            return OSError(f"its reply is not HTTP ({error})")
        finally:
            if connection:
                connection.close()

    def close(self) -> None:
        """A connection that is in use is closed when its request ends."""
        self._most_idle = 0
        _close_all(self._idle)

    def _take(self, timeout_seconds: float) -> socket.socket:
        try:
            return self._idle.pop()
        except IndexError:
            connection = socket.create_connection((self._server.host, self._server.port), timeout_seconds)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return (
            self._tls.wrap_socket(connection, server_hostname=self._server.host) if self._tls else connection
        )


class _Incoming:
    """A reply, as the parser reports it."""

    def __init__(self) -> None:
        self.pieces: list[bytes] = []
        self.on_body = self.pieces.append
        self.status, self.keeps_alive, self.is_whole, self.has_length = 0, False, False, False
        self.parser: Any = httptools.HttpResponseParser(self)

    def on_header(self, name: bytes, value: bytes) -> None:
        self.has_length = self.has_length or name.lower() in (b"content-length", b"transfer-encoding")

    def on_headers_complete(self) -> None:
        self.status, self.keeps_alive = self.parser.get_status_code(), self.parser.should_keep_alive()

    def on_message_complete(self) -> None:
        self.is_whole = self.status >= 200


def _exchange(connection: socket.socket, request: Request, deadline: float) -> _Incoming:
    headers = "".join([f"{name}: {value}\r\n" for name, value in request.headers.items()])
    head = (
        f"{request.method} {request.target} HTTP/1.1\r\n{headers}Content-Length: {len(request.body)}\r\n\r\n"
    )
    reply, was_sent = _Incoming(), True
    connection.settimeout(request.timeout_seconds)
    try:
        connection.sendall(head.encode() + request.body)
    except (BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
        was_sent = False  # A proxy that refuses a body may say why, and hang up before it has all of it.
    while not reply.is_whole:
        if (left := deadline - time.monotonic()) <= 0:
            raise TimeoutError
        connection.settimeout(left)
        if data := connection.recv(_READ_BYTES):
            reply.parser.feed_data(data)
        elif reply.status >= 200 and not reply.has_length:
            break
        else:
            raise ConnectionResetError("the connection was closed")
    reply.keeps_alive &= was_sent and reply.is_whole
    reply.parser = None  # It refers back to the reply, and would wait for the garbage collector.
    return reply


def _close_all(connections: list[socket.socket]) -> None:
    with contextlib.suppress(IndexError):
        while True:
            connections.pop().close()
