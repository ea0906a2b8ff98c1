"""examples/turn_to_waver.py, against the real node."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("pst_perception.msg", reason="needs ROS 2 and the built package")

from geometry_msgs.msg import Twist
from sensor_msgs.msg import PointCloud2

from pst_perception.clouds import wire
from pst_perception.sim.body import place

from helpers import ROOM, in_room, serialised, signalling
from ros_helpers import labels

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/turn_to_waver.py"


def test_it_turns_toward_the_waver_and_halts_on_stop(start):
    client = start(model="everyday")
    client.listen(Twist, "/cmd_vel")
    spheres = np.concatenate([signalling("wave"), signalling("stop")])
    clouds = in_room(place(spheres, ROOM.spot + np.array([0, 0.9]), np.pi + 0.3))
    with subprocess.Popen([sys.executable, EXAMPLE], cwd="/") as example:
        try:
            client.wait(lambda: client.node.count_subscribers("/pst/people") == 2, "the example", 60)
            publisher, people = client.connect(PointCloud2, "/points"), client.heard["people"]
            for cloud in clouds:
                publisher.publish(serialised(cloud))
                client.wait(lambda c=cloud: people and wire.nanoseconds(people[-1].header.stamp) == c.stamp, "a step")
                if "stop" in labels(client):
                    break
            client.spin(0.2)
            rates = [command.angular.z for command in client.heard["cmd_vel"]]
        finally:
            example.terminate()
    assert labels(client) == ["wave", "stop"]
    assert min(rates[:10]) > 0.3  # To the left
    assert rates[-1] == 0
    assert people[-1].people[0].posture == "standing"
