"""A second core changes when a stage runs, and not its result."""

from threading import Event

import pytest
import torch
from numpy.testing import assert_allclose

from pst_perception.stream.tasks import open_stream
from pst_perception.threads import beside, overlapping_stages

from helpers import drive, model

CPU = torch.device("cpu")


def test_a_stage_runs_beside_its_caller_with_half_of_the_threads():
    started = Event()
    torch.set_num_threads(5)
    with overlapping_stages(CPU):
        stage = beside(lambda: started.set() or torch.get_num_threads())
        assert started.wait(60)
        assert (torch.get_num_threads(), stage()) == (3, 2)
    assert torch.get_num_threads() == 5


@pytest.mark.parametrize(("count", "device"), [(1, "cpu"), (2, "cuda")])
def test_with_one_thread_or_on_a_gpu_a_stage_waits_for_its_caller(count, device):
    calls = []
    torch.set_num_threads(count)
    with overlapping_stages(torch.device(device)):
        stage = beside(lambda: calls.append("stage"))
        calls.append(torch.get_num_threads())
        stage()
    assert calls == [count, "stage"]


def test_a_stages_error_reaches_its_caller_and_the_threads_come_back():
    torch.set_num_threads(2)
    with pytest.raises(ZeroDivisionError), overlapping_stages(CPU):
        beside(lambda: 1 / 0)()
    assert torch.get_num_threads() == 2


@pytest.mark.parametrize(("name", "field"), [("lidar-seg", "confidence"), ("lidar-flow", "flow")])
def test_a_lidar_model_gives_the_same_on_any_number_of_threads(name, field):
    results = []
    for threads in (1, 2, 4):
        torch.set_num_threads(threads)
        steps = open_stream(model(name)).run(scan.cloud for scan in drive(3))
        results.append([getattr(step, field) for step in steps])
    assert len(results[0]) >= 2
    assert_allclose(results[1:], [results[0]] * 2, atol=1e-4)
