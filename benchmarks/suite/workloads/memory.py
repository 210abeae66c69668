"""The memory that a call needs."""

import ctypes
import os
import re
import sys
from pathlib import Path

CLEAR_REFS = Path("/proc/self/clear_refs")


def with_extra_memory(call):
    """The call's result, and the rise in peak resident bytes during it (None off Linux)."""
    if sys.platform != "linux" or not os.access(CLEAR_REFS, os.W_OK):
        return call(), None
    # Freed memory that is still resident could be reused unseen, so glibc is asked to return it.
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
    CLEAR_REFS.write_text("5")  # resets the peak
    before = _status("VmRSS")
    result = call()
    return result, _status("VmHWM") - before


def _status(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])
