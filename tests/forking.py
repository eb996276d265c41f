"""Runs assertions in a forked child."""

import multiprocessing
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor


def in_child(function: Callable[[], object]) -> None:
    process = multiprocessing.get_context("fork").Process(target=function, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0


def in_children_while(activity: Callable[[], object], function: Callable[[], object], forks: int) -> None:
    """Fork several times while another thread repeats the activity."""
    stop = threading.Event()

    def repeat() -> None:
        while not stop.is_set():
            activity()

    with ThreadPoolExecutor(1) as pool:
        background = pool.submit(repeat)
        try:
            for _ in range(forks):
                in_child(function)
        finally:
            stop.set()
        background.result()
