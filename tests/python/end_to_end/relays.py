"""What may stand between a client and a real server, on loopback: an HTTP proxy, and a source of HTTP/2 faults."""

import collections
import contextlib
import math
import socket
import struct
import threading

DATA, RST_STREAM, WINDOW_UPDATE = 0, 3, 8
CANCEL, ENHANCE_YOUR_CALM = 8, 11
PREFACE_BYTES = 24


class Relay:
    """Listens at `target`, and runs `serve(client)` on a thread for each connection until its `with` block ends."""

    def __init__(self, server):
        host, _, port = server.rpartition(":")
        self._server = host, int(port)
        self._sockets = [socket.create_server(("127.0.0.1", 0))]
        self._sockets[0].setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 18)  # Or it may grow to many MiB.
        self.target = f"127.0.0.1:{self._sockets[0].getsockname()[1]}"

    def __enter__(self):
        self._start(self._accept)
        return self

    def __exit__(self, *exception):
        for each in self._sockets:
            with each, contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _start(self, work, *arguments):
        def until_disconnected():
            with contextlib.suppress(OSError, EOFError):
                work(*arguments)

        threading.Thread(target=until_disconnected, daemon=True).start()

    def _accept(self):
        while True:
            self._start(self.serve, self._own(self._sockets[0].accept()[0]))

    def _connect(self):
        return self._own(socket.create_connection(self._server))

    def _own(self, connection):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._sockets.append(connection)
        return connection


class ConnectProxy(Relay):
    """Tunnels every CONNECT to the one server, whatever host it names, or else answers with `refusal`."""

    def __init__(self, server, refusal=None):
        super().__init__(server)
        self._refusal = refusal
        self.requests = []

    def serve(self, client):
        request = b""
        while not request.endswith(b"\r\n\r\n"):
            request += _read(client, 1)
        self.requests.append(request.decode())
        client.sendall(f"HTTP/1.0 {self._refusal or '200 OK'}\r\n\r\n".encode())
        if not self._refusal:
            server = self._connect()
            self._start(_copy, server, client)
            _copy(client, server)


class FaultyLink(Relay):
    """Passes HTTP/2 frames on, but for its faults. They spare info and health calls, whose messages are empty.

    It resets the first `resets` RPCs, and any that carries over `most_bytes`, as gRPC does in a server that has too
    many bytes on their way in. `calls` counts the RPCs. With `clogs_after`, once an RPC has carried that many bytes,
    it invites any number more and reads none, so that the client's socket fills.
    """

    def __init__(self, server, resets=0, most_bytes=math.inf, clogs_after=math.inf):
        super().__init__(server)
        self._resets, self._most_bytes, self._clogs_after = resets, most_bytes, clogs_after
        self._lock = threading.Lock()  # Guards `calls`, and keeps the frames to a client whole.
        self.calls = 0

    def serve(self, client):
        server = self._connect()
        server.sendall(_read(client, PREFACE_BYTES))
        self._start(self._pass_replies, server, client)
        carried, reset = collections.Counter(), set()
        while True:
            kind, flags, stream, payload = _read_frame(client)
            if kind == DATA and stream not in reset and (stream in carried or any(payload)):
                with self._lock:
                    is_new = stream not in carried
                    self.calls += is_new
                    carried[stream] += len(payload)
                    if carried[stream] > self._clogs_after:
                        client.sendall(b"".join(_number_frame(WINDOW_UPDATE, each, 2**30) for each in (0, stream)))
                        return
                    if (is_new and self.calls <= self._resets) or carried[stream] > self._most_bytes:
                        reset.add(stream)
                        client.sendall(_number_frame(RST_STREAM, stream, ENHANCE_YOUR_CALM))
                        server.sendall(_number_frame(RST_STREAM, stream, CANCEL))
            # The server discards what follows a reset, but must count it towards the connection's window.
            server.sendall(_frame(kind, flags, stream, payload))

    def _pass_replies(self, server, client):
        while True:
            frame = _frame(*_read_frame(server))
            with self._lock:
                client.sendall(frame)


def _copy(source, sink):
    while data := source.recv(1 << 16):
        sink.sendall(data)
    sink.shutdown(socket.SHUT_WR)


def _read(source, size):
    data = b""
    while len(data) < size:
        if not (more := source.recv(size - len(data))):
            raise EOFError
        data += more
    return data


def _read_frame(source):
    size, kind, flags, stream = struct.unpack(">IBBI", b"\0" + _read(source, 9))
    return kind, flags, stream, _read(source, size)


def _frame(kind, flags, stream, payload):
    return struct.pack(">IBBI", len(payload), kind, flags, stream)[1:] + payload


def _number_frame(kind, stream, number):
    return _frame(kind, 0, stream, struct.pack(">I", number))
