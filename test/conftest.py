import os
import subprocess
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from pst_perception import ops
from pst_perception.ops.cpu import set_threads
from pst_perception.ops.device import cuda_problem

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
SLOW_FILES = ("test_packaging.py", "test_pictures.py", "test_training.py")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        is_ros = item.path.parent.name == "ros"
        if is_ros:
            item.add_marker(pytest.mark.xdist_group("ros"))
        if is_ros or "data" in item.fixturenames or "train" in item.name or item.path.name in SLOW_FILES:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def data():
    if not (folder := os.environ.get("PST_TEST_DATA")) or not Path(folder).is_dir():
        pytest.skip("PST_TEST_DATA names no folder of recordings")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def kitti(data, tmp_path_factory):
    """SemanticKITTI's sequence 08."""
    folder = tmp_path_factory.mktemp("kitti")
    subprocess.run(["tar", "xf", data / "semantickitti/08.tar.xz", "-C", folder], check=True)
    return folder


@pytest.fixture(autouse=True)
def threads():
    """Commands set how many cores they use and whether TF32, and rounding depends on both."""
    count = torch.get_num_threads()
    yield
    set_threads(count)
    torch.backends.cuda.matmul.allow_tf32 = False


@pytest.fixture(params=["cpu", "cuda"])
def where(request):
    if request.param == "cuda" and (problem := cuda_problem()):
        pytest.skip(problem)
    return request.param


@pytest.fixture(params=["twin", "cpu", "cuda"])
def device(request):
    """The device of each back end in turn, with that back end in use."""
    if request.param == "cuda" and (problem := cuda_problem()):
        pytest.skip(problem)
    with ops.use_twin() if request.param == "twin" else nullcontext():
        yield "cuda" if request.param == "cuda" else "cpu"
