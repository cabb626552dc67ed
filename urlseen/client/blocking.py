"""Carries out plans on blocking sockets."""

import contextlib
import os
import socket
import ssl
import threading
import time
import weakref
from collections import defaultdict, deque
from concurrent.futures import Future

import httptools

from urlseen.client.batches import Question, answer_together
from urlseen.client.protocol import Plan, Reply, Request, Service, T

READ_BYTES = 64 * 1024


class BlockingDriver:
    """Safe to share between threads, and to go on using in a forked child."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._tls = ssl.create_default_context() if service.uses_tls else None
        self._idle: deque[socket.socket] = deque()
        self._start_afresh()
        _drivers.add(self)

    def _start_afresh(self) -> None:
        self.close()
        self._gatherings: dict[str, _Gathering] = defaultdict(_Gathering)

    def run(self, plan: Plan[T]) -> T:
        with contextlib.closing(plan):
            try:
                step = next(plan)
                while True:
                    if isinstance(step, Request):
                        step = plan.send(self._exchange(step))
                    else:
                        time.sleep(step)
                        step = next(plan)
            except StopIteration as end:
                result: T = end.value
                return result

    def ask(self, route: str, url: str) -> bool:
        """Ask about one URL. Whichever thread's turn it is asks for all that are waiting."""
        gathering = self._gatherings[route]
        answer: Future[bool] = Future()
        try:
            if questions := gathering.join((url, answer)):
                self.run(answer_together(self._service, route, questions))
            return answer.result()
        finally:
            # If this thread was interrupted, no other may record the URL and discard its "new".
            answer.cancel()
            gathering.leave(answer)

    def close(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _exchange(self, request: Request) -> Reply | OSError:
        try:
            connection = self._connection(request.timeout_seconds)
        except OSError as error:
            return error
        reusable = False
        try:
            connection.sendall(_serialize(request))
            reader = _ReplyReader()
            reply = reader.read(connection)
            reusable = reader.keeps_alive
            return reply
        except OSError as error:
            # Whatever broke this connection has probably broken the idle ones.
            self.close()
            return error
        finally:
            if reusable:
                self._idle.append(connection)
            else:
                connection.close()

    def _connection(self, timeout_seconds: float) -> socket.socket:
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = socket.create_connection((self._service.host, self._service.port), timeout_seconds)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._tls:
                connection = self._tls.wrap_socket(connection, server_hostname=self._service.host)
        if connection.gettimeout() != timeout_seconds:
            connection.settimeout(timeout_seconds)
        return connection


class _Gathering:
    def __init__(self) -> None:
        self._waiting: list[Question] = []
        self._sender: object = None
        self._changed = threading.Condition()

    def join(self, question: Question) -> list[Question]:
        """Wait until another thread has answered the question, or return all that this one is to ask."""
        _, answer = question
        with self._changed:
            self._waiting.append(question)
            self._changed.wait_for(lambda: answer.done() or self._sender is None)
            if answer.done():
                return []
            self._sender, questions, self._waiting = answer, self._waiting, []
            return questions

    def leave(self, answer: object) -> None:
        with self._changed:
            if self._sender is answer:
                self._sender = None
                self._changed.notify_all()


def _serialize(request: Request) -> bytes:
    headers = "".join([f"{name}: {value}\r\n" for name, value in request.headers.items()])
    head = f"{request.method} {request.target} HTTP/1.1\r\n{headers}Content-Length: {len(request.body)}"
    return b"".join((head.encode("ascii"), b"\r\n\r\n", request.body))


class _ReplyReader:
    """Reads one reply with llhttp, at a third of the processor time of `http.client`."""

    def __init__(self) -> None:
        self.keeps_alive = False
        self._is_complete = False
        self._pieces: list[bytes] = []

    def read(self, connection: socket.socket) -> Reply:
        self._parser = httptools.HttpResponseParser(self)
        try:
            while not self._is_complete:
                received = connection.recv(READ_BYTES)
                if not received:
                    raise ConnectionResetError("the connection was closed")
                self._parser.feed_data(received)
            return Reply(self._parser.get_status_code(), b"".join(self._pieces))
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            raise OSError(f"its reply is not HTTP ({error})") from error
        finally:
            # The parser refers to this reader; left so, each reply would wait for the cycle collector.
            del self._parser

    def on_body(self, piece: bytes) -> None:
        self._pieces.append(piece)

    def on_message_complete(self) -> None:
        self._is_complete = self._parser.get_status_code() >= 200
        self.keeps_alive = self._parser.should_keep_alive()


_drivers: weakref.WeakSet[BlockingDriver] = weakref.WeakSet()


def _part_from_parent() -> None:
    # On a connection shared with its parent, a child would read the parent's answers.
    for driver in _drivers:
        driver._start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_part_from_parent)
