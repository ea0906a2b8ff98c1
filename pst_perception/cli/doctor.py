import os
import sys
from importlib import import_module, metadata
from importlib.util import find_spec

import typer

from pst_perception.cli import options as o
from pst_perception.errors import PstError

LIBRARIES = (
    "torch",
    "numba",
    "numpy",
    "scipy",
    "rosbags",
    "mcap",
    "safetensors",
    "pydantic",
    "matplotlib",
    "jinja2",
    "tensorboard",
    "trimesh",
)


def doctor() -> None:
    """Report on ROS, torch, CuPy and the GPU, check the kernels, and say what to install."""

    def say(subject: str, text: str) -> None:
        o.out.print(f"{subject:<14}{text}", soft_wrap=True)

    say("Python", f"{sys.version.split()[0]} at {sys.executable}")
    say("ROS 2", _ros())
    healthy = True
    for name in LIBRARIES:
        try:
            import_module(name)
            say(name, metadata.version(name))
        except ImportError as error:
            healthy = False
            say(name, f"MISSING ({error}). Run: {sys.executable} -m pip install {name}")
    if not healthy:
        raise typer.Exit(1)

    import torch

    from pst_perception.ops.device import check_kernels, cuda_problem
    from pst_perception.stream.model import SHIPPED, load_model

    problem = cuda_problem()
    say("CuPy", _cupy())
    say("GPU", f"not used: {problem}" if problem else torch.cuda.get_device_name())
    for device in ("cpu",) if problem else ("cpu", "cuda"):
        wrong = [name for name, right in check_kernels(torch.device(device)).items() if not right]
        healthy &= not wrong
        say(
            f"{device.upper()} kernels",
            f"DIFFER from their twins: {', '.join(wrong)}" if wrong else "match their twins",
        )
    try:
        say("Models", ", ".join(load_model(path.stem).name for path in sorted(SHIPPED.glob("*.safetensors"))))
    except PstError as error:
        healthy = False
        say("Models", f"DAMAGED: {error}")
    raise typer.Exit(0 if healthy else 1)


def _cupy() -> str:
    try:
        return import_module("cupy").__version__
    except ImportError:
        return "not installed; only an NVIDIA GPU needs it"


def _ros() -> str:
    if not find_spec("rclpy"):
        return "not found. The nodes need it: source your ROS 2, or run `make setup`. Bags work without it."
    found = os.environ.get("ROS_DISTRO", "rclpy is there")
    if not find_spec("pst_perception.msg"):
        return f"{found}, but this package's messages aren't. Run `colcon build` and source install/setup.bash."
    return found if find_spec("launch_ros") else f"{found}, without `ros2 launch`: start the nodes' executables."
