"""Bags as robots record them: several robots, several sensors on a topic, and nothing of use."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pst_perception.clouds.wire import SECOND
from pst_perception.errors import PstError
from pst_perception.io.bags import Bag, write_bag
from pst_perception.io.replay import replay
from pst_perception.sim.street import CLASSES
from pst_perception.stream.health import OK, WARN
from pst_perception.stream.sensors import MAX_SENSORS, Sensors
from pst_perception.tasks.training import train

from helpers import (
    OPTICAL,
    START,
    cloud_bag,
    cut_out,
    drive,
    events,
    feed,
    new_stream,
    odometry,
    predictions,
    pst,
    stamped,
    transform,
)

MOUNT = (0, 0, 1), (-0.5, 0.5, -0.5, 0.5)


def recorded(path, records):
    """From times of recording, topics and messages."""
    with write_bag(path) as write:
        for time, topic, message in sorted(records, key=lambda record: record[0]):
            write(topic, time, message)
    return Bag(path)


def on(topic, clouds):
    return [(cloud.stamp, topic, cloud.to_message()) for cloud in clouds]


def poses_of_clouds(bag, topic, **settings):
    stream = new_stream(find_people=False, **settings)
    return np.array([stream.intake.newest.pose for _ in replay(bag, topic, stream)])


def test_each_robot_of_a_bag_has_its_own_tf(tmp_path):
    clouds = stamped(cut_out()[:4])
    records = on("/robot1/points", clouds) + on("/points", clouds)
    for robot in (1, 2):
        records.append((START - 1, f"/robot{robot}/tf_static", transform("r/base_link", OPTICAL, 0, *MOUNT)))
        for stamp in range(START - robot * SECOND // 50, START + SECOND, SECOND // 30):
            records.append((stamp, f"/robot{robot}/tf", transform("r/odom", "r/base_link", stamp, (robot, 0, 0))))
    bag = recorded(tmp_path / "bag", records)
    assert_allclose(poses_of_clouds(bag, "/robot1/points")[:, 0, 3], 1)
    assert_allclose(poses_of_clouds(bag, "/points", tf_topic="/robot2/tf")[:, 0, 3], 2)
    assert_allclose(poses_of_clouds(bag, "/points", fixed_frame="none")[:, 0, 3], 0)
    with pytest.raises(PstError, match=r"There is tf on: /robot1/tf, /robot2/tf\. Set the parameter tf_topic"):
        poses_of_clouds(bag, "/points")


def test_with_odom_topic_no_pose_comes_from_tfs_odometry(tmp_path):
    clouds = stamped(cut_out()[:8])
    records = [(START - 2, "/tf_static", transform("base_link", OPTICAL, 0, *MOUNT)), *on("/points", clouds)]
    records += [(c.stamp - 1, "/tf", transform("odom", "base_link", c.stamp, (5, 0, 0))) for c in clouds]
    records += [(c.stamp + 1, "/odom", odometry("odom", "base_link", c.stamp, (1, 0, 0))) for c in clouds]
    assert_allclose(poses_of_clouds(recorded(tmp_path / "bag", records), "/points", odom_topic="odom")[:, 0, 3], 1)


def test_a_mount_on_tf_once_a_second(tmp_path):
    stamps = range(START - 3 * SECOND // 2, START + 6 * SECOND, SECOND)
    records = [(stamp, "/tf", transform("base_link", OPTICAL, stamp, *MOUNT)) for stamp in stamps]
    stream = new_stream()
    bag = recorded(tmp_path / "bag", records + on("/points", stamped(cut_out())))
    assert events(replay(bag, "/points", stream)) == ["side_kick"]
    assert stream.health.counts["used"] == len(cut_out())


def test_two_frames_on_a_topic_are_two_streams(tmp_path):
    """The second sensor has a clock of its own, and stops early."""
    front = stamped(cut_out())
    rear = stamped(cut_out("bend")[:30], start=5 * START, frame_id="rear_optical")
    records = on("/points", front) + [(one.stamp - 4 * START + 1, "/points", one.to_message()) for one in rear]
    stream = new_stream()
    steps = list(replay(recorded(tmp_path / "bag", records), "/points", stream))
    for track, clouds in enumerate((front, rear), 1):
        own = predictions(step for step in steps if step.frame_id == clouds[0].frame_id)
        alone = predictions(feed(new_stream(), clouds))
        assert_allclose([one.scores for one in own], [one.scores for one in alone], atol=1e-5)
        assert {one.person.track for one in own} == {track}
    assert [track for step in steps for track in step.lost] == [2, 1]
    assert stream.health.report(1)[:2] == (OK, "running")


def test_ever_new_frames_take_bounded_memory():
    sensors = Sensors(new_stream(find_people=False))
    for number, cloud in enumerate(stamped(cut_out()[:12])):
        sensors.process([sensors.first.intake.admit(replace(cloud, frame_id=f"optical_{number}"), 0)])
    assert len(sensors.streams) == MAX_SENSORS
    assert f"more than {MAX_SENSORS} frame_ids" in sensors.first.health.report(1)[1]


def beside_a_bag(frames):
    return [cloud for pair in zip(stamped(frames), stamped(frames, start=5 * START), strict=True) for cloud in pair]


@pytest.mark.parametrize(
    ("stamp", "cause"), [(beside_a_bag, "bag plays beside"), (lambda frames: stamped(frames, 1.9), "max_gap = 0.5 s")]
)
def test_endless_restarts_give_their_cause_and_no_label(stamp, cause):
    stream = new_stream()
    assert not predictions(step for cloud in stamp(cut_out()[20:26]) for step in stream.push(cloud))
    level, summary, _ = stream.health.report(1)
    assert level == WARN
    assert cause in summary
    assert events(feed(stream, stamped(cut_out(), start=9 * START))) == ["side_kick"]
    assert stream.health.report(1)[0] == OK


@pytest.mark.parametrize(
    ("thinning", "rate", "cause"), [(100, 15, "none has min_points = 100 points"), (1, 1.9, "keeps starting afresh")]
)
def test_pst_run_fails_on_a_bag_of_no_use(tmp_path, thinning, rate, cause):
    bag = cloud_bag(tmp_path / "bag", stamped((frame[::thinning] for frame in cut_out()[:6]), rate))
    with pytest.raises(PstError, match=cause):
        pst("run", bag, "--jsonl", tmp_path / "out.jsonl")
    assert list(tmp_path.iterdir()) == [bag]


def test_pst_run_reads_the_topic_parameter(tmp_path):
    recorded(tmp_path / "bag", on("/front", stamped(cut_out()[:2])) + on("/rear", stamped(cut_out()[:3])))
    assert "3 clouds" in pst("run", tmp_path / "bag", "-p", "topic:=/rear")


def test_recorded_results_are_not_taken_for_the_sensor(tmp_path):
    clouds = stamped(cut_out()[:1])
    assert Bag(cloud_bag(tmp_path / "all", clouds, ["/lidar", "/pst/labeled_points"])).sensor_topic() == "/lidar"
    results = Bag(cloud_bag(tmp_path / "results", clouds, ["/pst/flow"]))
    assert results.sensor_topic("/pst/flow") == "/pst/flow"
    with pytest.raises(PstError, match="only results"):
        results.sensor_topic()


@pytest.mark.parametrize("recipe", ["lidar-seg", "lidar-seg-window"])
def test_training_refuses_two_sensors_on_a_topic(tmp_path, recipe):
    clouds = [replace(cloud, frame_id=f"lidar_{number % 2}") for number, (cloud, _) in enumerate(drive())]
    changes = {"classes": CLASSES, "epochs": 1, "refit_epochs": 0, "epoch_steps": 1}
    with pytest.raises(PstError, match="each sensor on its own topic"):
        train(recipe, [cloud_bag(tmp_path / "bag", clouds)], tmp_path / "run", changes=changes)
