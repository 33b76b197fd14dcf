"""Run an object's methods in another process."""

import multiprocessing
import sys
import traceback
from contextlib import suppress

from capsa import CapsaError

# A fork starts warm, with every module imported.
_CONTEXT = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
_PATIENCE_SECONDS = 900


class Remote:
    """`Remote(Type, *arguments).method(...)` calls an instance that another process holds."""

    def __init__(self, build, *arguments):
        self._pipe, far_end = _CONTEXT.Pipe()
        self._process = _CONTEXT.Process(
            target=_serve, args=(far_end, build, arguments), daemon=True
        )
        self._process.start()
        far_end.close()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with suppress(OSError):
            self._pipe.send(None)
        self._process.join(0 if exception[0] else 10)
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def __getattr__(self, method):
        def call(*arguments, **options):
            self.begin(method, *arguments, **options)
            return self.result()

        return call

    def begin(self, method, *arguments, **options):
        self._pipe.send((method, arguments, options))

    def is_done(self, wait=0):
        return self._pipe.poll(wait)

    def result(self):
        assert self.is_done(_PATIENCE_SECONDS), "the other process does not answer"
        answer, error = self._pipe.recv()
        if error:
            raise error
        return answer


def _serve(pipe, build, arguments):
    held = build(*arguments)
    while message := pipe.recv():
        method, arguments, options = message
        try:
            pipe.send((getattr(held, method)(*arguments, **options), None))
        except CapsaError as error:
            error.add_note(traceback.format_exc())
            pipe.send((None, error))
        except Exception:
            pipe.send((None, AssertionError(traceback.format_exc())))
    held.close()
