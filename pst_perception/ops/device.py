"""Choosing between the GPU and the CPU, and checking the kernels on either."""

import logging
from contextlib import nullcontext
from typing import Literal

import torch

from pst_perception import ops
from pst_perception.errors import PstError, pip_command

Device = Literal["auto", "cuda", "cpu"]
CHECKED_MODES: tuple[tuple[ops.Combine, ops.Pool], ...] = ("sum", "max"), ("sum", "mean"), ("product", "max")
log = logging.getLogger(__name__)


def cuda_problem() -> str | None:
    """Why the CUDA kernels can't run here and what to install, or None if they can."""
    if torch.version.cuda is None:
        return f"torch {torch.__version__} has no CUDA support; for an NVIDIA GPU, install a CUDA build"
    if not torch.cuda.is_available():
        return f"torch finds no NVIDIA GPU with a driver for CUDA {torch.version.cuda}"
    try:
        ops.farthest_points(torch.zeros(1, 1, 3, device="cuda"), 1).cpu()
    except ImportError:
        package = f"cupy-cuda{torch.version.cuda.split('.')[0]}x"
        return f"CuPy can't be imported; run: {pip_command(package)}"
    except Exception as error:  # CuPy, NVRTC and the driver each raise their own.
        return f"the CUDA kernels don't run: {error}"
    return None


def choose_device(name: Device) -> torch.device:
    """`cuda` never falls back; `auto` logs what it chose and why.

    A GPU is used only once its kernels have matched their twins. Its matrix products then use TF32.
    """
    if name == "cpu":
        return torch.device("cpu")
    problem = cuda_problem()
    if not problem and (wrong := [op for op, right in check_kernels(torch.device("cuda")).items() if not right]):
        problem = f"on this GPU the kernels for {', '.join(wrong)} differ from their twins; please report that"
    if problem and name == "cuda":
        raise PstError(f"device 'cuda' can't be used: {problem}")
    if problem:
        log.info("Using the CPU: %s.", problem)
        return torch.device("cpu")
    log.info("Using the GPU, %s.", torch.cuda.get_device_name())
    torch.backends.cuda.matmul.allow_tf32 = True
    return torch.device("cuda")


def check_kernels(device: torch.device) -> dict[str, bool]:
    """Whether each operator's kernels agree with its twin on a seeded cloud."""
    torch.backends.cuda.matmul.allow_tf32 = False  # The twins must be exact.
    generator = torch.Generator().manual_seed(0)
    shapes = (3, 301, 3), (3, 20), (3, 301, 20)
    points, weight, features = (torch.rand(shape, generator=generator).to(device) for shape in shapes)
    anchors = points[:2, :50]
    tubes = torch.tensor([[0, 1], [1, 2]], dtype=torch.int32, device=device)
    times = torch.arange(301, dtype=torch.int32, device=device).repeat(3, 1) % 2
    radii = points.new_tensor([0.1, 0.2])
    large = torch.rand(1, 5000, 3, generator=generator).to(device)
    results = []
    for backend in (nullcontext(), ops.use_twin()):
        with backend:
            leaves = weight.clone().requires_grad_(), features.clone().requires_grad_()
            chosen = torch.cat([ops.farthest_points(cloud, 100) for cloud in (points, large)])
            balls = ops.ball_query(points, anchors, tubes, 0.15, 9)
            window = ops.window_query(points, times, points, times, radii, 8)
            pooled = torch.cat([ops.aggregate(points, anchors, tubes, balls, *leaves, *mode) for mode in CHECKED_MODES])
            interpolated = ops.interpolate(leaves[1][:2, :50], *ops.nearest_three(anchors, points[1:]))
            nearest = ops.nearest_three(large, points[:1])[0]
            grads = torch.cat(
                [grad.flatten() for grad in torch.autograd.grad(pooled.sum() + interpolated.sum(), leaves)]
            )
            ground = ops.follow_ground(large[0, :300].view(30, 30), features.flatten()[:930].view(31, 30), 0.1)
            pieces = ops.number_pieces(times.view(21, 43), points[..., 0].reshape(21, 43), 0.2, 0.1)
            results.append((chosen, balls, window, nearest, ground, pieces, pooled, interpolated, grads))
    names = (
        "farthest points",
        "ball query",
        "window query",
        "nearest three",
        "following the ground",
        "pieces of an image",
        "aggregation",
        "interpolation",
        "gradients",
    )
    return {
        name: torch.allclose(got.float(), expected.float(), atol=1e-4)
        for name, got, expected in zip(names, *results, strict=True)
    }
