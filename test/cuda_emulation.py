"""The real text of the .cu files, compiled with g++ against cuda_emulation.h, behind the real launch code."""

import ctypes
import subprocess
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from pst_perception import ops
from pst_perception.ops import cuda
from pst_perception.ops.cuda import kernels
from pst_perception.ops.cuda.launch import as_c_value

FLAGS = "-std=c++17 -O1 -shared -fPIC -ffp-contract=off -fno-strict-aliasing -U_FORTIFY_SOURCE -fcf-protection=none -w"
CHECKS = "-fsanitize=bounds,shift,alignment -fsanitize-undefined-trap-on-error"
CARD = SimpleNamespace(multi_processor_count=2, max_threads_per_multi_processor=1024)
ENTRY = """
namespace variant{number} {{ {source} }}
extern "C" const char* run{number}(unsigned* shape, emulation::Argument* arguments, int count, bool upper) {{
  auto kernel = [] {{ emulation::call(variant{number}::{name}); }};
  return emulation::launch(kernel, {{shape[0], shape[1]}}, {{shape[2], shape[3]}}, arguments, count, upper);
}}
"""


class KernelError(Exception):
    pass


@cache
def compiled(architecture, sources):
    """`sources` are pairs of a text and the name of a kernel in it."""
    code = "".join(ENTRY.format(number=i, source=f"\n{text}\n", name=name) for i, (text, name) in enumerate(sources))
    header = Path(__file__).with_suffix(".h")
    with TemporaryDirectory() as folder:
        command = ["g++", *f"{FLAGS} {CHECKS} -D__CUDA_ARCH__={architecture}".split(), "-include", header]
        subprocess.run([*command, "-o", f"{folder}/kernels.so", "-xc++", "-"], input=code, text=True, check=True)
        return ctypes.CDLL(f"{folder}/kernels.so")


def run(library, number, grid, block, arguments, upper=True):
    rows = []
    for argument in arguments:
        value = as_c_value(argument)
        size = argument.nbytes if isinstance(argument, torch.Tensor) else 0
        rows.append((int.from_bytes(value.tobytes(), "little"), value.nbytes, size))
    shape, table = np.uint32([*(*grid, 1)[:2], *(*block, 1)[:2]]), np.array(rows, np.uint64)
    entry = library[f"run{number}"]
    entry.restype = ctypes.c_char_p
    if problem := entry(shape.ctypes, table.ctypes, len(rows), upper):
        raise KernelError(problem.decode())


@contextmanager
def emulated(architecture):
    """CPU tensors go to the CUDA back end. One architecture guards the tensors' ends, and the other their starts."""
    library = compiled(architecture, tuple((kernel.source, kernel.name) for kernel in kernels.ALL))

    def launch(kernel, grid, block, *arguments):
        run(library, kernels.ALL.index(kernel), grid, block, arguments, upper=architecture >= 800)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ops, "_kernels", lambda on_gpu: cuda)
        patch.setattr(cuda, "launch", launch)
        patch.setattr(cuda, "_card", lambda tensor: CARD)
        yield
