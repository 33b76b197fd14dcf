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
    # With no console at all, as in a scheduled job on Windows, there is nobody to tell.
    if sys.stdout is None and sys.stderr is not None:
        sys.exit(f"Standard output is closed. To discard it, redirect it to {os.devnull}.")
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    if sys.argv[1:2] == ["hook"]:
        # A prompt waits for it, and loading the other commands would take longer than all of it.
        from capsa.clients import hook

        hook.main(sys.argv[2:])
    from capsa.cli.app import build_app

    build_app(sys.argv[1:])(prog_name="capsa")
