"""Ctrl-C and SIGTERM as a request to save and stop. Only the command line takes signals; the library never does."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ..errors import Interrupted, Paused


@contextmanager
def stop_on_signals() -> Iterator[Callable[[], bool]]:
    """Yields a run's `stop` function. Before the run first calls it, a signal ends the command without saving."""
    received: list[int] = []
    training = False

    def stop() -> bool:
        nonlocal training
        training = True
        return bool(received)

    def handle(number: int, frame: object) -> None:
        # A second Ctrl-C stops at once. A second SIGTERM does not, because a parent often forwards its own.
        if not training or (received and number == signal.SIGINT):
            raise Interrupted("interrupted", number)
        if not received:
            with suppress(OSError):  # the signal may have interrupted a `print`, so we cannot call that
                os.write(2, b"\nSaving a checkpoint. Press Ctrl-C to stop at once, and lose the work since the last.\n")
        received.append(number)

    # A shell starts a background job with Ctrl-C ignored, and we leave it ignored.
    taken = [number for number in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(number) != signal.SIG_IGN]
    previous = {number: signal.signal(number, handle) for number in taken}
    try:
        yield stop
    except Paused as pause:
        raise Interrupted(str(pause), received[0]) from None
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
