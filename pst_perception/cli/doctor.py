"""`pst doctor`. It runs where things are broken, so whatever a check raises is a line of its report."""

import os
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module, metadata
from importlib.util import find_spec

import typer

from pst_perception.cli import options as o
from pst_perception.errors import PstError, one_line, pip_command

# By module: the name that pip knows
LIBRARIES = {
    "torch": "torch",
    "numba": "numba",
    "numpy": "numpy",
    "scipy": "scipy",
    "sklearn": "scikit-learn",
    "rosbags": "rosbags",
    "mcap": "mcap",
    "zstandard": "zstandard",
    "safetensors": "safetensors",
    "pydantic": "pydantic",
    "matplotlib": "matplotlib",
    "jinja2": "jinja2",
    "tensorboard": "tensorboard",
    "trimesh": "trimesh",
    "pypcd4": "pypcd4",
}
COVERAGE_FOR_NUMBA = "coverage>=7.6.1"


def doctor() -> None:
    """Report on ROS, torch, CuPy and the GPU, check the kernels, and say what to install."""
    _say("Python", f"{sys.version.split()[0]} at {sys.executable}")
    passed = [_check("ROS 2", _ros)]
    libraries = [_check(name, partial(_library, module, name)) for module, name in LIBRARIES.items()]
    passed += [*libraries, _check("CuPy", _cupy)]
    if all(libraries):
        passed.append(_check("CPU kernels", partial(_kernels, "cpu")))
        passed.append(_check("GPU", _gpu))
        passed.append(_check("Models", _models))
    raise typer.Exit(0 if all(passed) else 1)


def _say(subject: str, text: str) -> None:
    o.out.print(f"{subject:<14}{text}", soft_wrap=True)


def _check(subject: str, finding: Callable[[], str]) -> bool:
    try:
        _say(subject, finding())
    except PstError as error:
        _say(subject, str(error))
    except Exception as error:
        _say(subject, f"BROKEN ({one_line(error)}). See docs/install.md.")
    else:
        return True
    return False


def _library(module: str, name: str) -> str:
    if not find_spec(module):
        jetson = " On a Jetson, install NVIDIA's wheel instead." if module == "torch" else ""
        raise PstError(f"MISSING.{jetson} Run: {pip_command(name)}")
    try:
        import_module(module)
    except AttributeError as error:
        if "coverage" in str(error):
            raise PstError(f"BROKEN ({one_line(error)}). Run: {pip_command(COVERAGE_FOR_NUMBA)}") from None
        raise
    return metadata.version(name)


def _cupy() -> str:
    return import_module("cupy").__version__ if find_spec("cupy") else "not installed; only an NVIDIA GPU needs it"


def _kernels(device: str) -> str:
    import torch

    from pst_perception.ops.device import check_kernels

    if wrong := [name for name, right in check_kernels(torch.device(device)).items() if not right]:
        raise PstError(f"the kernels DIFFER from their twins: {', '.join(wrong)}")
    return "match their twins"


def _gpu() -> str:
    import torch

    from pst_perception.ops.device import cuda_problem

    if problem := cuda_problem():
        return f"not used: {problem}"
    return f"{torch.cuda.get_device_name()}; its kernels {_kernels('cuda')}"


def _models() -> str:
    from pst_perception.stream.model import SHIPPED, load_model

    try:
        return ", ".join(load_model(path.stem).name for path in sorted(SHIPPED.glob("*.safetensors")))
    except PstError as error:
        raise PstError(f"DAMAGED: {error}") from None


def _ros() -> str:
    if not find_spec("rclpy"):
        return "not found. The nodes need it: source your ROS 2, or run `make setup`. Bags work without it."
    import_module("rclpy.node")  # This fails if ROS was built for another Python.
    found = os.environ.get("ROS_DISTRO", "rclpy is there")
    if not find_spec("pst_perception.msg"):
        return f"{found}, but this package's messages aren't. Run `colcon build` and source install/setup.bash."
    return found if find_spec("launch_ros") else f"{found}, without `ros2 launch`: start the nodes' executables."
