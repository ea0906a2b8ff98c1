"""Using several cores: for one kernel's jobs, or for two stages of a frame."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from itertools import pairwise
from typing import TypeVar

import torch

Result = TypeVar("Result")
THREAD_BYTES = 200_000  # Less work isn't worth waking a thread.

_pool = ThreadPoolExecutor(thread_name_prefix="kernels")
_stage_pool = ThreadPoolExecutor(thread_name_prefix="stages")  # A stage may wait for kernels, so it has its own.
_spare_threads = ContextVar("spare_threads", default=0)


def in_parallel(work: Callable[[int, int], None], jobs: int, size: int) -> None:
    """Share out the jobs from 0 as `work(start, stop)`, among torch's number of threads. `size` is in bytes."""
    threads = max(min(torch.get_num_threads(), jobs, size // THREAD_BYTES), 1)
    own, *others = pairwise(jobs * part // threads for part in range(threads + 1))
    running = [_pool.submit(work, *share) for share in others]
    work(*own)
    for one in running:
        one.result()


@contextmanager
def overlapping_stages(device: torch.device) -> Iterator[None]:
    """On the CPU, keep half of torch's threads for what runs `beside`. Small operations lose by being shared out."""
    threads = torch.get_num_threads()
    spare = threads // 2 if device.type == "cpu" else 0
    token = _spare_threads.set(spare)
    torch.set_num_threads(threads - spare)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        _spare_threads.reset(token)


def has_spare_thread() -> bool:
    return _spare_threads.get() > 0


def beside(stage: Callable[[], Result]) -> Callable[[], Result]:
    """Call what is returned once, for the stage's result. Within `overlapping_stages`, the stage starts now."""
    if not has_spare_thread():
        return stage

    def run() -> Result:
        torch.set_num_threads(_spare_threads.get())
        return stage()

    return _stage_pool.submit(copy_context().run, run).result
