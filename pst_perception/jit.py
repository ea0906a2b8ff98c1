"""How Numba compiles the code that a node runs. All of it is compiled at the first start, so it must compile fast.

Allocating an array, an array expression or `parallel=True` each take longer to compile than a kernel's own loops.
So kernels are plain loops, their callers allocate for them, and threads come from `in_parallel`.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise

import torch
from numba import njit

THREAD_BYTES = 200_000  # Less work isn't worth waking a thread.

_plain = partial(njit, _nrt=False, error_model="numpy", no_cfunc_wrapper=True)
kernel = partial(_plain, cache=True, nogil=True)
helper = partial(_plain, no_cpython_wrapper=True, forceinline=True)  # Only kernels can call it.
_pool = ThreadPoolExecutor(thread_name_prefix="kernels")


def in_parallel(work: Callable[[int, int], None], jobs: int, size: int) -> None:
    """Share out the jobs from 0 as `work(start, stop)`, among torch's number of threads. `size` is in bytes."""
    threads = max(min(torch.get_num_threads(), jobs, size // THREAD_BYTES), 1)
    own, *others = pairwise(jobs * part // threads for part in range(threads + 1))
    running = [_pool.submit(work, *share) for share in others]
    work(*own)
    for one in running:
        one.result()
