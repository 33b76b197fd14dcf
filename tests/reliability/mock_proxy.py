"""A SOCKS5 proxy on loopback that leads to one server, and counts the connections."""

import select
import socket
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

from tests.reliability.mock_hub import running


class _Handler(BaseRequestHandler):
    def handle(self):
        client = self.request

        def read(count):
            return client.recv(count, socket.MSG_WAITALL)

        read(read(2)[1])
        client.sendall(b"\x05\x00")
        is_name = read(4)[3] == 3
        read((read(1)[0] if is_name else 4) + 2)
        self.server.connections += 1
        with socket.create_connection(self.server.target) as target, suppress(OSError):
            client.sendall(b"\x05\x00\x00\x01" + bytes(6))
            other = {client: target, target: client}
            while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


def serving(target):
    server = ThreadingTCPServer(("127.0.0.1", 0), _Handler)
    server.daemon_threads = True
    server.target, server.connections = target, 0
    return running(server)
