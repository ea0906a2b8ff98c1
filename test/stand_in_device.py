"""A device with memory of its own, on a machine that has none: it refuses what a GPU refuses, and counts the copies.

Its tensors are the CPU's, known by their storage, and they say that they are on `DEVICE`. An operator that has
CUDA kernels runs its CPU kernels.
"""

from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from weakref import WeakSet

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from pst_perception import ops
from pst_perception.ops import cpu

DEVICE = torch.device("xla")
CPU = torch.device("cpu")
READS = {"tolist", "item", "__int__", "__float__", "__bool__", "__index__", "equal"}
FROM_HOST_DATA = {"tensor", "as_tensor", "new_tensor"}
_storages = WeakSet()  # They outlast one use of the device, as cached tensors do.


class StandIn(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.uploads = []  # The bytes of each
        self.downloads = []

    def holds(self, value):
        return isinstance(value, Tensor) and value.untyped_storage() in _storages

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        name = function.__name__
        if name == "__get__" and self.holds(args[0]):
            return {"device": DEVICE, "is_cpu": False}.get(function.__self__.__name__, function(*args))
        if name in ("to", "cpu"):
            return self._move(args[0], *torch._C._nn._parse_to(*args[1:] or [CPU][: name == "cpu"], **kwargs)[:2])
        if name in ("numpy", "__array__") and self.holds(args[0]):
            assert kwargs.get("force"), "NumPy can't read a tensor on the device"
            return self._move(args[0].detach(), CPU, None).numpy()
        tensors = [one for one in tree_leaves((args, kwargs)) if isinstance(one, Tensor)]
        is_here = any(map(self.holds, tensors))
        if is_here:
            self._check_the_hosts(name, [one for one in tensors if one.dim() and not self.holds(one)], args)
        if kwargs.get("device") is not None:
            is_here = torch.device(kwargs.pop("device")) == DEVICE
        result = function(*args, **kwargs)
        if is_here and name in READS:
            self.downloads.append(args[0].nbytes)
        if is_here and name in FROM_HOST_DATA and not (name == "as_tensor" and self.holds(args[0])):
            return self._move(result, DEVICE, None)
        return self._kept(result) if is_here else result

    def kernel(self, function, *arguments):
        sides = {self.holds(one) for one in arguments if isinstance(one, Tensor)}
        assert len(sides) == 1, "a kernel mixes tensors of the host and of the device"
        with torch._C.DisableTorchFunction():
            result = function(*arguments)
        return self._kept(result) if True in sides else result

    def _kept(self, result):
        _storages.update(one.untyped_storage() for one in tree_leaves(result) if isinstance(one, Tensor))
        return result

    def _check_the_hosts(self, name, tensors, args):
        """Only indices may come from the host."""
        if name == "__getitem__" and self.holds(args[0]):
            self.uploads += [one.nbytes for one in tensors]
        elif name not in ("__set__", "_has_compatible_shallow_copy_type"):
            assert not tensors, f"{name} mixes tensors of the host and of the device"

    def _move(self, tensor, device, dtype):
        was_here = self.holds(tensor)
        is_here = was_here if device is None else device == DEVICE
        moved = tensor.to(dtype or tensor.dtype, copy=is_here != was_here)
        if is_here != was_here:
            (self.uploads if is_here else self.downloads).append(moved.nbytes)
        return self._kept(moved) if is_here else moved


@contextmanager
def stand_in():
    with StandIn() as device, pytest.MonkeyPatch.context() as patch:
        kernels = SimpleNamespace(**{name: partial(device.kernel, one) for name, one in vars(cpu).items()})
        patch.setattr(ops, "_kernels", lambda on_gpu: kernels)
        yield device
