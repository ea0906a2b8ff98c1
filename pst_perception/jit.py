"""How Numba compiles the code that a node runs. All of it is compiled at the first start, so it must compile fast.

Allocating an array, an array expression or `parallel=True` each take longer to compile than a kernel's own loops.
So kernels are plain loops, their callers allocate for them, and threads come from `threads.in_parallel`.
"""

from functools import partial

from numba import njit

_plain = partial(njit, _nrt=False, error_model="numpy", no_cfunc_wrapper=True)
kernel = partial(_plain, cache=True, nogil=True)
helper = partial(_plain, no_cpython_wrapper=True, forceinline=True)  # Only kernels can call it.
