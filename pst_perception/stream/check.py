"""Checking a model on its GPU against the CPU, before a stream trusts it."""

from copy import deepcopy

import torch

from pst_perception.errors import PstError
from pst_perception.nn.graphs import Graphed
from pst_perception.stream.model import AnyModel

MAX_ERROR = 0.02  # Of the outputs' size. TF32 has 10 bits.


@torch.inference_mode()
def check_against_cpu(model: AnyModel) -> float:
    """Replay the network's graph on other inputs than it was captured with. Returns the relative error."""
    generator = torch.Generator().manual_seed(0)
    graphed = Graphed(model.network, model.device)
    graphed(*model.info.random_inputs(generator))
    inputs = model.info.random_inputs(generator)
    got = graphed(*inputs).cpu()
    expected = deepcopy(model.network).cpu()(*inputs)
    error = float((got - expected).norm() / expected.norm())
    if not error < MAX_ERROR:
        raise PstError(
            f"on this GPU, '{model.name}' differs from the CPU by {error:.1%}. Set device to cpu, and please report "
            "that with the result of `make gpu-check`."
        )
    return error
