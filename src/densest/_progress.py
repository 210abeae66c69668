"""Progress bars for long calls."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TextIO

from densest._base.calls import call_watcher
from densest._compiled import progress_listener
from densest._validation import parameters
from densest._validation.extras import needs_extra

REDRAW_SECONDS = 0.1
# After this long without a report, the call is in work whose length is not known.
SILENT_SECONDS = 1.0
MEASURED = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
UNMEASURED = "{desc}: running, {elapsed}"


@contextmanager
def progress(
    *, delay: float = 0.1, leave: bool = False, file: TextIO | None = None
) -> Iterator[None]:
    """Show a tqdm bar for each long fit or evaluation inside `with densest.progress():`.

    A call has one bar. Where it makes several passes over the data, the bar shows the current pass
    and its number; where their length is not known, it shows the time so far.
    Only calls made by the thread that entered the block are shown.

    Parameters
    ----------
    delay : float
        Calls that end within this many seconds show nothing.
    leave : bool
        Keep each finished bar on the screen.
    file : text stream, optional
        Where the bars go; by default, standard error.
    """
    with needs_extra("progress", "densest.progress"):
        from tqdm.auto import tqdm
    if not 0 <= parameters.number(delay, "delay") < threading.TIMEOUT_MAX:
        raise ValueError(f"delay must be a finite number of seconds, at least 0, not {delay}.")
    leave = parameters.flag(leave, "leave")
    open_bar = partial(tqdm, total=1, leave=leave, file=file, bar_format=UNMEASURED)
    token = call_watcher.set(partial(_watch, open_bar, delay))
    try:
        yield
    finally:
        call_watcher.reset(token)


@contextmanager
def _watch(open_bar: Any, delay: float, label: str) -> Iterator[None]:
    display = _Display(partial(open_bar, desc=label), delay)
    # Calls that this one makes belong to its bar.
    watcher, listener = call_watcher.set(None), progress_listener.set(display.report)
    try:
        display.start()
        yield
        display.has_succeeded = True
    finally:
        progress_listener.reset(listener)
        call_watcher.reset(watcher)
        display.has_ended.set()
        if display.is_alive():
            display.join()


class _Display(threading.Thread):
    """Draws one call's bar. A thread, since a fit made of many short loops reports nothing."""

    def __init__(self, open_bar: Any, delay: float) -> None:
        super().__init__(name="densest-progress", daemon=True)
        self.open_bar, self.delay = open_bar, delay
        self.has_ended = threading.Event()
        self.has_succeeded = False
        self.passes, self.fraction, self.reported_at = 0, 1.0, -float("inf")

    def report(self, fraction: float) -> None:
        self.passes += fraction <= self.fraction
        self.fraction, self.reported_at = fraction, time.monotonic()

    def run(self) -> None:
        if self.delay and self.has_ended.wait(self.delay):
            return
        with self.open_bar() as bar:
            while not self.has_ended.is_set():
                is_measured = time.monotonic() - self.reported_at < SILENT_SECONDS
                note = f"pass {self.passes}" if self.passes > 1 else ""
                _draw(bar, self.fraction if is_measured else None, note)
                self.has_ended.wait(REDRAW_SECONDS)
            if self.has_succeeded:
                _draw(bar, 1.0, "")


def _draw(bar: Any, fraction: float | None, note: str) -> None:
    bar.bar_format, bar.n = (UNMEASURED, 0) if fraction is None else (MEASURED, fraction)
    bar.set_postfix_str(note)
