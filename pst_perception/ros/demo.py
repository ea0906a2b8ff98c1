"""The demos: a simulated sensor publishes over DDS to the real node."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from time import monotonic, time_ns

import numpy as np
from sensor_msgs.msg import PointCloud2
from tf2_msgs.msg import TFMessage

from pst_perception.clouds import wire
from pst_perception.clouds.cloud import Cloud
from pst_perception.data import messages
from pst_perception.data.scenes import FRAME_ID
from pst_perception.ros.client import Client, running_node
from pst_perception.ros.transport import ros_session, stay_on_this_host
from pst_perception.sim import street
from pst_perception.sim.person import Body, perform, place, stand
from pst_perception.sim.room import Room
from pst_perception.stream.results import PointStep

ACTIONS = ("two_hand_wave", "side_kick", "bend", "golf_swing", "high_arm_wave", "jogging")
TOPIC, RATE, SHOT_EVERY = "/demo/points", 30, 4


@dataclass
class Shot:
    action: str
    xyz: np.ndarray
    results: list[tuple[np.ndarray, str]]  # A box (2, 3), as centre and size, and its label


@dataclass
class Take:
    action: str
    shots: list[Shot] = field(default_factory=list)
    events: list[tuple[str, float]] = field(default_factory=list)


def run_actions(device: str) -> Iterator[Take]:
    stay_on_this_host()
    rng, room, body = np.random.default_rng(2026), Room.plain(), Body()
    with ros_session([]), running_node("action", topic=TOPIC, device=device, input_timeout=60.0) as client:
        room.see(np.empty((0, 4)), 0)  # Compiles the simulator while the node starts.
        publisher = client.connect(PointCloud2, TOPIC)
        origin, sent, due = time_ns(), 0, monotonic()
        for action in ACTIONS:
            take, parts = (
                Take(action),
                (stand(1.0, RATE, rng), perform(action, RATE, rng), stand(1.8, RATE, rng)),
            )
            captions = [name for name, part in zip(("–", action, "–"), parts, strict=True) for _ in part]
            spheres = place(body.spheres(np.concatenate(parts)), room.spot, np.pi + 0.2)
            for caption, frame in zip(captions, spheres, strict=True):
                xyz, stamp = room.see(frame, sent), origin + sent * wire.SECOND // RATE
                publisher.publish(wire.encode(Cloud.from_xyz(xyz, stamp, FRAME_ID).to_message()))
                sent, due = sent + 1, max(due + 1 / RATE, monotonic())
                client.spin(due - monotonic())
                _keep_pace(client, origin, stamp)
                if sent % SHOT_EVERY == 0:
                    take.shots.append(_shot(client, caption, xyz))
            take.events = [(event.label, event.score) for event in client.heard["action_event"]]
            client.heard["action_event"].clear()
            yield take


def _keep_pace(client: Client, origin: int, stamp: int) -> None:
    """On a slow machine the show slows down, and no frame is dropped."""
    people = client.heard["people"]
    client.wait(
        lambda: stamp - (wire.nanoseconds(people[-1].header.stamp) if people else origin) < 0.15 * wire.SECOND,
        "the node's results",
    )


def _shot(client: Client, caption: str, xyz: np.ndarray) -> Shot:
    results = [
        (np.array([[part.x, part.y, part.z] for part in (one.center, one.size)]), f"{one.label} {one.score:.2f}")
        for one in client.heard["action"][-1:]
    ]
    return Shot(caption, xyz, results)


def run_drive(device: str, scans: int = 20) -> Iterator[PointStep]:
    """Each simulated scan, with the labels that the node gave it. The node gets only x, y and z, and tf."""
    stay_on_this_host()
    with (
        ros_session([]),
        running_node(
            "segmentation", topic=TOPIC, device=device, fixed_frame="odom", pose_timeout=5.0, input_timeout=60.0
        ) as client,
    ):
        client.listen(PointCloud2, "/pst/labeled_points")
        poses, clouds = client.node.create_publisher(TFMessage, "/tf", 10), client.connect(PointCloud2, TOPIC)
        for cloud, pose in street.drive(scans):
            assert pose is not None
            poses.publish(wire.encode(messages.transform("odom", cloud.frame_id, cloud.stamp, pose)))
            xyz = cloud.xyz().reshape(*cloud.points.shape, 3)
            clouds.publish(wire.encode(Cloud.from_xyz(xyz, cloud.stamp, cloud.frame_id).to_message()))
            client.wait(lambda: client.heard["labeled_points"], "a labelled cloud")
            labelled = Cloud.from_message(client.heard["labeled_points"].pop())
            yield PointStep(cloud, labelled.xyz(), labelled.field("label"))
