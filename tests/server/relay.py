"""A loopback TCP relay that loses replies on demand."""

import socket
import socketserver
import threading
from contextlib import suppress


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), None)
        self.address, self._target = f"127.0.0.1:{self.server_address[1]}", ("127.0.0.1", int(target.split(":")[1]))
        self._trigger, self._sockets = None, []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def lose_replies(self, after=b""):
        """From the first request that holds these bytes on."""
        self._trigger = after

    def cut(self):
        """Break every connection. New ones work."""
        self._trigger = None
        for end in self._sockets[:]:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def finish_request(self, near, _):
        def forwards(request):
            if self._trigger is not None and self._trigger in request:
                deaf.set()
            return True

        deaf = threading.Event()
        with suppress(OSError), socket.create_connection(self._target) as far:
            self._sockets += [near, far]
            threading.Thread(target=_pump, args=(near, far, forwards), daemon=True).start()
            _pump(far, near, lambda reply: not deaf.is_set())

    def __exit__(self, *raised):
        self.shutdown()
        self.cut()
        super().__exit__(*raised)


def _pump(source, sink, forwards):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            if forwards(data):
                sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)
