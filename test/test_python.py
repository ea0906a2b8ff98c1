"""The Python interface, and its page."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from pst_perception.clouds.cloud import Cloud
from pst_perception.errors import PstError
from pst_perception.sim.street import CLASSES
from pst_perception.stream.tasks import open_stream

from helpers import OPTICAL, cloud_bag, cut_out, drive, events, model, stamped

PAGE = Path(__file__).resolve().parents[1] / "docs/python.md"
*EXAMPLES, ROS_EXAMPLE = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)


def test_the_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    clouds = stamped(cut_out())
    cloud_bag(tmp_path / "walk_by", clouds)
    cloud_bag(tmp_path / "labelled_drive", [scan.cloud for scan in drive(6)])
    Path("walk_by.csv").write_text("start,end,label\n1,2.5,side_kick\n")
    names = {"frames": [(cloud.xyz(), cloud.stamp) for cloud in clouds], "class_names": CLASSES}
    expected = "^1 side_kick 0", "'side_kick'", r"^10\d\.\d+ side_kick", r"right: 1\n.*\nmIoU: 0\."
    for example, printed in zip(EXAMPLES, expected, strict=True):
        exec(example, names)
        assert re.search(printed, capsys.readouterr().out)
    assert (tmp_path / "my_model/model.safetensors").exists()


def test_the_example_reads_a_labelled_cloud_with_sensor_msgs_py():
    pytest.importorskip("sensor_msgs_py")
    from rclpy.serialization import deserialize_message
    from sensor_msgs.msg import PointCloud2

    from pst_perception.clouds import wire
    from pst_perception.io.outputs import SEGMENTATION_OUTPUTS, Origin

    (step,) = open_stream(model("lidar-seg")).run([drive()[0].cloud])
    (message,) = SEGMENTATION_OUTPUTS[0].build(step, Origin("/points", model("lidar-seg")))
    exec(ROS_EXAMPLE, names := {})
    vehicles = names["on_labeled_points"](deserialize_message(wire.encode(message), PointCloud2))
    assert len(vehicles)
    np.testing.assert_array_equal(vehicles["x"], step.xyz[step.labels == 5, 0])


def test_run_keeps_the_event_that_only_the_end_settles():
    clouds, stream = stamped(cut_out()[12:40]), open_stream(model())
    assert not events(step for cloud in clouds for step in stream.push(cloud))
    assert events(open_stream(model()).run(clouds)) == ["side_kick"]


@pytest.mark.parametrize(("start", "period"), [(0, 1 / 15), (1.8e9, 1 / 15), (5, 1), (1000, 67), (0, 66_667)])
def test_stamps_in_another_unit_are_an_error(start, period):
    clouds = [Cloud.from_xyz(xyz, start + i * period, OPTICAL) for i, xyz in enumerate(cut_out()[:3])]
    with pytest.raises(PstError, match="nanoseconds"):
        list(open_stream(model()).run(clouds))


@pytest.mark.parametrize("kind", [float, np.int64])
def test_nanoseconds_may_be_of_any_type(kind):
    clouds = [Cloud.from_xyz(xyz, kind(i * 1e9 / 15), OPTICAL) for i, xyz in enumerate(cut_out())]
    steps = list(open_stream(model()).run(clouds))
    assert events(steps) == ["side_kick"]
    assert {type(step.stamp) for step in steps} == {int}


def test_a_wrong_setting_is_named():
    with pytest.raises(PstError, match="Did you mean 'min_score'"):
        open_stream(model(), {"minscore": 0.7})


def test_a_node_imports_no_heavy_library(tmp_path):
    pytest.importorskip("rclpy")
    script = "import sys, pst_perception.ros.node; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True, cwd=tmp_path)
    imported = set(modules.stdout.split())
    assert "pst_perception.tasks" in imported
    assert not imported & {"tensorboard", "sklearn", "matplotlib", "trimesh", "pst_perception.training"}
