"""A loopback address in front of a test's server, which can move to another or hold back what a client sends."""

import socket
import threading
from contextlib import suppress


class Relay:
    def __init__(self, server):
        self.port = server.port  # where new connections lead
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = server.url.replace(f":{server.port}/", f":{self._listener.getsockname()[1]}/")
        self._sockets, self._word, self._held = [self._listener], None, []
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def hold(self, word):
        """The next connection to send this goes silent, and the server is not told when it is closed."""
        self._word = word

    def deliver(self):
        """Pass on what was held, and wait until the server has dealt with it."""
        far, data, answered = self._held.pop()
        with suppress(OSError):
            far.sendall(data)
        assert answered.wait(30)

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                try:
                    far = socket.create_connection(("127.0.0.1", self.port))
                except OSError:
                    near.close()
                    continue
                self._sockets += near, far
                answered = threading.Event()
                for pipe in (self._requests, self._replies):
                    threading.Thread(target=pipe, args=(near, far, answered), daemon=True).start()

    def _requests(self, near, far, answered):
        with suppress(OSError):
            while data := near.recv(1 << 16):
                answered.clear()
                if self._word is not None and self._word in data:
                    self._word = None
                    self._held.append((far, data, answered))
                    return
                far.sendall(data)
            far.shutdown(socket.SHUT_RDWR)

    def _replies(self, near, far, answered):
        with suppress(OSError):
            while data := far.recv(1 << 16):
                answered.set()
                near.sendall(data)
            near.shutdown(socket.SHUT_RDWR)
        answered.set()
