"""Jobs for the runner's tests. Workers import them by name."""

import os
import signal
from pathlib import Path


def square(number, log, die_once=False):
    """Notes each call in `log`. With `die_once`, the first call kills its own worker."""
    marker = Path(f"{log}-died")
    if die_once and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    if Path(f"{log}-stop-{number}").exists():
        raise KeyboardInterrupt
    with open(f"{log}-calls", "a") as file:
        file.write(f"{number}\n")
    return number**2
