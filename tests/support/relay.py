"""A loopback address in front of a test's server, which can move to another or hold back what a client sends."""

import socket
import threading
from contextlib import suppress


class Relay:
    def __init__(self, server, *, hides_crashes=False):
        self._hides_crashes = hides_crashes  # from a connection that is silent
        self.port = server.port  # where new connections lead
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = server.url.replace(f":{server.port}/", f":{self._listener.getsockname()[1]}/")
        self._sockets, self._word, self.held = {self._listener}, None, []
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for each in [*self._sockets]:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def hold(self, word):
        """The next connection to send this goes silent, and the server is not told when it is closed."""
        self._word = word

    def deliver(self):
        """Pass on what was held, and wait until the server has dealt with it."""
        far, data, answered = self.held.pop()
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
                self._sockets |= {near, far}
                threading.Thread(target=self._connect, args=(near, far), daemon=True).start()

    def _connect(self, near, far):
        answered = threading.Event()
        with near, far, suppress(OSError):
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            requests = threading.Thread(target=self._requests, args=(near, far, answered), daemon=True)
            requests.start()
            self._replies(near, far, answered)
            requests.join()
        self._sockets -= {near, far}

    def _requests(self, near, far, answered):
        with suppress(OSError):
            while data := near.recv(1 << 16):
                answered.clear()
                if self._word is not None and self._word in data:
                    self._word = None
                    self.held.append((far, data, answered))
                    with suppress(OSError):
                        while near.recv(1 << 16):
                            pass
                    return
                far.sendall(data)
        with suppress(OSError):
            far.shutdown(socket.SHUT_RDWR)

    def _replies(self, near, far, answered):
        with suppress(OSError):
            while data := far.recv(1 << 16):
                answered.set()
                near.sendall(data)
        with suppress(OSError):
            if not (self._hides_crashes and any(far is held for held, _, _ in self.held)):
                near.shutdown(socket.SHUT_RDWR)
        answered.set()
