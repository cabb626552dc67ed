"""A TCP relay in front of a real server, which can delay requests and lose replies."""

import contextlib
import socket
import socketserver
import threading
import time


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, port, delay_seconds=0.0):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.upstream_port = port
        self.delay_seconds = delay_seconds
        self.port = self.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"
        # The server acts on this many requests, whose callers then only see the connection close.
        self.replies_to_lose = 0
        self.requests = 0
        self.connections = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close_connections(self):
        for connection in self.connections[:]:
            _hang_up(connection)

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()
        self.close_connections()


class LossyProxy(Proxy):
    """Loses the reply to one request, chosen by its number."""

    lose_at = None

    @property
    def replies_to_lose(self):
        return int(self.requests == self.lose_at)

    @replies_to_lose.setter
    def replies_to_lose(self, count):
        pass


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        self.server.connections.append(self.request)
        self.awaits_reply = False
        address = ("127.0.0.1", self.server.upstream_port)
        with contextlib.suppress(OSError), socket.create_connection(address) as upstream:
            for end in (self.request, upstream):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self.relay_replies, args=(upstream,), daemon=True).start()
            while data := self.request.recv(1 << 20):
                if not self.awaits_reply:
                    self.awaits_reply = True
                    self.server.requests += 1
                    time.sleep(self.server.delay_seconds)
                upstream.sendall(data)
            _hang_up(upstream)

    def relay_replies(self, upstream):
        with contextlib.suppress(OSError):
            while data := upstream.recv(1 << 20):
                if self.server.replies_to_lose:
                    self.server.replies_to_lose -= 1
                    break
                self.awaits_reply = False
                self.request.sendall(data)
        _hang_up(self.request)


def _hang_up(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
