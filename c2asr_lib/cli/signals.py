"""Ctrl-C and SIGTERM as a request to save and stop. Only the command line takes signals; the library never does."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ..errors import Interrupted, Paused

_LEFT_ALONE = (signal.SIG_IGN, None)  # None: a handler that Python did not set, and could not put back


@contextmanager
def stop_on_signals() -> Iterator[Callable[[], bool]]:
    """Gives a run its `stop`. Until the run first asks it there is nothing to save, so a signal acts at once."""
    received: list[int] = []
    training = False

    def stop() -> bool:
        nonlocal training
        training = True
        return bool(received)

    def handle(number: int, frame: object) -> None:
        # SIGTERM often arrives twice, from a parent and by the process group. Only a person presses Ctrl-C again.
        if not training or (received and number == signal.SIGINT):
            raise Interrupted("interrupted", number)
        if not received:
            with suppress(OSError):  # not `print`, which the signal may have come in the middle of
                os.write(2, b"\nSaving a checkpoint. Press Ctrl-C to stop at once, and lose the work since the last.\n")
        received.append(number)

    # A shell starts a background job with Ctrl-C ignored, and so it stays.
    taken = [number for number in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(number) not in _LEFT_ALONE]
    on_main_thread = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handle) for number in taken if on_main_thread}
    try:
        yield stop
    except Paused as pause:
        raise Interrupted(str(pause), received[0]) from None
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
