"""A model hub on loopback, with a tiny model that goes through the real download and cache."""

import hashlib
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from capsa.retrieval.encoder import cache
from capsa.retrieval.encoder.models import GRANITE
from tests.support import WordEncoder

FILES = {"config.json": b"{}", "model.safetensors": b"weights " * 1000}
CHECKSUMS = {name: hashlib.sha256(content).hexdigest() for name, content in FILES.items()}


def load_tiny_model(name, revision, progress):
    def build(source):
        yield "graph", (source / "model.safetensors").read_bytes().upper()

    folder = cache.prepared(GRANITE, build, progress)
    assert (folder / "graph").read_bytes() == FILES["model.safetensors"].upper()
    return WordEncoder(name)


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self._answer()

    def do_GET(self):
        content = self._answer()
        if self.server.trouble == "cut off":
            content = content[: len(content) // 2]
        elif self.server.trouble == "altered":
            content = content.swapcase()
        self.wfile.write(content)

    def _answer(self):
        """Sends the headers. A hub that is unreachable hangs up without any."""
        name = self.path.rpartition("/")[2]
        if name not in FILES:
            self.send_error(404)
            return b""
        self.server.requests += 1
        if self.server.trouble == "unreachable":
            return b""
        self.send_response(503 if self.server.trouble == "overloaded" else 200)
        self.send_header("X-Repo-Commit", GRANITE.revision)
        self.send_header("ETag", CHECKSUMS[name])
        self.send_header("Content-Length", str(len(FILES[name])))
        self.end_headers()
        return FILES[name]

    def log_message(self, *arguments):
        pass


@contextmanager
def running(server):
    with server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


def serving():
    server = HTTPServer(("127.0.0.1", 0), _Handler)
    server.trouble, server.requests = None, 0
    server.url = f"http://127.0.0.1:{server.server_port}"
    return running(server)
