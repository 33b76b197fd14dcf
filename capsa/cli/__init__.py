"""The `capsa` command. Commands only parse, call the library and format."""

import atexit
import gc
import io
import os
import sys


def main() -> None:
    # numpy would start a thread per core, for matrices that are never large enough to share out.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Looking for plugins reads every package's metadata, and a plugin would see users' text.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # Imports make many objects that never become garbage: do not keep scanning them, nor at exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    from capsa.cli.app import build_app

    build_app(sys.argv[1:])(prog_name="capsa")
