"""Blocking HTTP through urllib3, with one time limit for a whole request."""

import http.client
import io
import socket
import ssl
import time
from typing import Any

import urllib3

from urlseen.api.client.protocol import Reply, Request, Service

_IDLE_CONNECTIONS = 256


class Connections:
    def __init__(self, service: Service) -> None:
        self._pool: urllib3.HTTPConnectionPool
        if service.uses_tls:
            context = ssl.create_default_context()
            self._pool = _TlsPool(service.host, service.port, maxsize=_IDLE_CONNECTIONS, ssl_context=context)
        else:
            self._pool = _Pool(service.host, service.port, maxsize=_IDLE_CONNECTIONS)

    def ask(self, request: Request) -> Reply | OSError:
        try:
            response = self._pool.urlopen(
                request.method,
                request.target,
                request.body,
                request.headers,
                retries=False,
                redirect=False,
                assert_same_host=False,
                timeout=urllib3.Timeout(total=request.timeout_seconds),
            )
        except urllib3.exceptions.HTTPError as error:
            return _cause(error)
        return Reply(response.status, response.data)


def _cause(error: Exception) -> OSError:
    """Return the system's error that urllib3 has wrapped."""
    for cause in (*error.args, error.__cause__):
        if isinstance(cause, OSError):
            return cause
    if isinstance(error, urllib3.exceptions.TimeoutError):
        return TimeoutError()
    if any(isinstance(cause, http.client.IncompleteRead) for cause in error.args):
        return ConnectionResetError("the connection was closed")
    return OSError(f"its reply is not HTTP ({str(error)[:200]})")


class _Deadline(io.RawIOBase):
    """urllib3 limits each read alone, so a reply that trickles in would never time out."""

    def __init__(self, reader: io.RawIOBase, connection: socket.socket) -> None:
        self._reader, self._connection = reader, connection
        # urllib3 has set the time-out to what is left of the request's total.
        self._deadline = time.monotonic() + (connection.gettimeout() or 0)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        self._connection.settimeout(left)
        return self._reader.readinto(buffer)

    def close(self) -> None:
        self._reader.close()
        super().close()


class _Response(http.client.HTTPResponse):
    def __init__(self, connection: socket.socket, *arguments: Any, **options: Any) -> None:
        super().__init__(connection, *arguments, **options)
        self.fp = io.BufferedReader(_Deadline(self.fp.detach(), connection))


class _Pool(urllib3.HTTPConnectionPool):
    class ConnectionCls(urllib3.connection.HTTPConnection):
        response_class = _Response


class _TlsPool(urllib3.HTTPSConnectionPool):
    class ConnectionCls(urllib3.connection.HTTPSConnection):
        response_class = _Response
