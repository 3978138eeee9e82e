"""What the scenarios do differently with threads and signals."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

sleep = time.sleep


def together(calls):
    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(lambda call: call(), calls))


def interrupted(call):
    """Give call a function that presses Ctrl-C, and expect that to end it."""
    # A test that was started in the background has inherited an ignored SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    press = threading.Timer(0.02, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        call(lambda _: press.start())
