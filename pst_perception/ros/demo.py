"""The demos: a simulated sensor publishes over DDS to the real node."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from time import monotonic, time_ns

import numpy as np
from sensor_msgs.msg import PointCloud2
from tf2_msgs.msg import TFMessage

from pst_perception.clouds import wire
from pst_perception.clouds.cloud import Cloud
from pst_perception.io import messages
from pst_perception.ros.client import Client, running_node
from pst_perception.ros.transport import ros_session, stay_on_this_host
from pst_perception.sim import street
from pst_perception.sim.body import Body, place
from pst_perception.sim.room import Room
from pst_perception.sim.scenes import FRAME_ID
from pst_perception.sim.scripted import joints, perform, stand
from pst_perception.stream.results import SegmentationStep

# What the person on the left and the one on the right perform at once
ACTIONS = (("two_hand_wave", "side_kick"), ("bend", "high_arm_wave"), ("jogging", "golf_swing"))
BODIES = Body(1.8, 1.1, clothes=0.015), Body(1.62, 0.95, hair_length=0.2)
ASIDE_M = 0.85
BEFORE_S, TAKE_S = 1.0, 5.5  # Standing before an action, and a whole take
TOPIC = "/demo/points"
RATE = 30
SHOT_EVERY = 4


@dataclass
class Shot:
    xyz: np.ndarray
    results: list[tuple[np.ndarray, str]]  # A box (2, 3), as centre and size, and its label


@dataclass
class Take:
    actions: tuple[str, str]
    shots: list[Shot] = field(default_factory=list)
    events: tuple[list[tuple[str, float]], ...] = field(default_factory=lambda: ([], []))  # Labels and scores


def run_actions(device: str) -> Iterator[Take]:
    stay_on_this_host()
    rng = np.random.default_rng(2026)
    room = Room.cluttered()
    spots = room.spot + np.array([[0, ASIDE_M], [0, -ASIDE_M]])
    with ros_session([]), running_node("action", topic=TOPIC, device=device, input_timeout=60.0) as client:
        room.see(np.empty((0, 4)), 0)  # Compiles the simulator while the node starts.
        publisher = client.connect(PointCloud2, TOPIC)
        origin = time_ns()
        sent = 0
        due = monotonic()
        for actions in ACTIONS:
            take = Take(actions)
            people = [_acting(*parts, rng) for parts in zip(BODIES, actions, spots, strict=True)]
            for frame in np.concatenate(people, 1):
                xyz = room.see(frame, sent)
                stamp = origin + sent * wire.SECOND // RATE
                publisher.publish(wire.encode(Cloud.from_xyz(xyz, stamp, FRAME_ID).to_message()))
                sent = sent + 1
                due = max(due + 1 / RATE, monotonic())
                client.spin(due - monotonic())
                _keep_pace(client, origin, stamp)
                if sent % SHOT_EVERY == 0:
                    take.shots.append(_shot(client, xyz))
            heard = client.heard["action_event"]
            for event in heard:
                take.events[int(event.center.x > 0)].append((event.label, event.score))
            heard.clear()
            yield take


def _acting(body: Body, action: str, spot: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The spheres of one take, facing the camera."""
    poses = np.concatenate([stand(BEFORE_S, RATE, rng), perform(action, RATE, rng), stand(TAKE_S, RATE, rng)])
    return place(body.spheres(joints(poses[: round(TAKE_S * RATE)])), spot, np.arctan2(-spot[1], -spot[0]))


def _keep_pace(client: Client, origin: int, stamp: int) -> None:
    """On a slow machine the show slows down, and no frame is dropped."""
    people = client.heard["people"]
    client.wait(
        lambda: stamp - (wire.nanoseconds(people[-1].header.stamp) if people else origin) < 0.15 * wire.SECOND,
        "the node's results",
    )


def _shot(client: Client, xyz: np.ndarray) -> Shot:
    newest = {one.track: one for one in client.heard["action"][-len(BODIES) :]}
    results = [
        (np.array([[part.x, part.y, part.z] for part in (one.center, one.size)]), f"{one.label} {one.score:.2f}")
        for one in newest.values()
    ]
    return Shot(xyz, results)


def run_drive(device: str, scans: int = 20) -> Iterator[SegmentationStep]:
    """Each simulated scan, with the labels that the node gave it. The node gets only x, y and z, and tf."""
    stay_on_this_host()
    with (
        ros_session([]),
        running_node(
            "segmentation", topic=TOPIC, device=device, fixed_frame="odom", pose_timeout=5.0, input_timeout=60.0
        ) as client,
    ):
        client.listen(PointCloud2, "/pst/labeled_points")
        poses = client.node.create_publisher(TFMessage, "/tf", 10)
        clouds = client.connect(PointCloud2, TOPIC)
        for cloud, pose in street.drive(scans):
            assert pose is not None
            poses.publish(wire.encode(messages.transform("odom", cloud.frame_id, cloud.stamp, pose)))
            xyz = cloud.xyz().reshape(*cloud.points.shape, 3)
            clouds.publish(wire.encode(Cloud.from_xyz(xyz, cloud.stamp, cloud.frame_id).to_message()))
            client.wait(lambda: client.heard["labeled_points"], "a labelled cloud")
            labelled = Cloud.from_message(client.heard["labeled_points"].pop())
            yield SegmentationStep(cloud, labelled.xyz(), labelled.field("label"), labelled.field("confidence"))
