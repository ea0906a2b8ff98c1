"""Recordings and messages for the tests."""

import io
import json
from dataclasses import replace
from functools import cache

import numpy as np
from PIL import Image
from typer.testing import CliRunner

from pst_perception.cli.main import app
from pst_perception.clouds import wire
from pst_perception.clouds.camera import Intrinsics
from pst_perception.clouds.cloud import Cloud
from pst_perception.datasets import nyu
from pst_perception.io.bags import write_bag
from pst_perception.people.skeleton import JOINTS
from pst_perception.sim import street
from pst_perception.sim.body import Body, place
from pst_perception.sim.room import Room
from pst_perception.sim.scripted import joints, perform, stand, walk
from pst_perception.sim.signals import give_signal
from pst_perception.stream.action import ActionStream
from pst_perception.stream.model import load_model
from pst_perception.stream.settings import ActionSettings

OPTICAL = "camera_optical_frame"
START = 100 * wire.SECOND
ROOM = Room.plain()
NOBODY = np.empty((0, 4))
model = cache(load_model)


def acting(action, rate=15, before=1.0, after=2.0, seed=5, height=1.75):
    """Spheres (T, S, 4) of a simulated person at the origin."""
    rng = np.random.default_rng(seed)
    poses = np.concatenate([stand(before, rate, rng), perform(action, rate, rng), stand(after, rate, rng)])
    return Body(height).spheres(joints(poses))


@cache
def cut_out(action="side_kick", rate=15, seed=5, height=1.75):
    """Frames (N, 3), in optical axes, of a simulated person with no background."""
    nowhere = replace(ROOM, things=())
    clouds = [
        nowhere.see(one, i)
        for i, one in enumerate(place(acting(action, rate, seed=seed, height=height), ROOM.spot, np.pi))
    ]
    return [cloud[np.isfinite(cloud[..., 2])] for cloud in clouds]


@cache
def drive(count=4, speed=8.0, columns=500):
    """Simulated LiDAR scans of 64 beams, with their truth and poses."""
    return list(street.drive(count, speed, columns=columns))


UPRIGHT = joints(stand(1, 1, np.random.default_rng(0)))[0]


def signalling(name, seed=0, rate=15):
    """Spheres (T, S, 4) of a simulated person at the origin, who stands, gives a hand signal and stands again."""
    skeletons = np.pad(
        give_signal(name, UPRIGHT, rate, np.random.default_rng(seed)), ((18, 24), (0, 0), (0, 0)), "edge"
    )
    return Body(palms_out=name == "stop").spheres(skeletons)


def in_room(*people, room=ROOM, start=START):
    """The clouds of people, each of spheres (T, S, 4). Who finishes first stands still."""
    frames = (np.concatenate([one[min(i, len(one) - 1)] for one in people]) for i in range(max(map(len, people))))
    return stamped((room.see(frame, i) for i, frame in enumerate(frames)), start=start)


def utd_takes(data, action):
    """Each of the four people's frames."""
    camera = Intrinsics(285, 285, 160, 120)
    paths = sorted((data / "utd_mhad").glob(f"a{action}_s*.npz"))
    assert len(paths) == 4
    clouds = ([camera.back_project(depth / 1000) for depth in np.load(path)["depth"]] for path in paths)
    return [[xyz[xyz[..., 2] > 0] for xyz in frames] for frames in clouds]


def simulated_scenery(folder):
    """A folder of rooms and one of motion, in the layouts of NYU Depth v2 and of recorded motion."""
    rooms, clips, rng = folder / "rooms", folder / "motion", np.random.default_rng(0)
    rooms.mkdir(exist_ok=True)
    clips.mkdir(exist_ok=True)
    room = Room.cluttered()
    room = replace(room, camera=replace(room.camera, angles=(0, 15, 0), zoom=nyu.CAMERA.fx / 320))
    xyz = np.nan_to_num(room.see(NOBODY, 0))
    on_floor = (xyz[..., 2] > 0) & (xyz @ room.camera.pose[2, :3] < 0.02 - room.camera.position[2])
    depth, labels = (xyz[..., 2] * nyu.STEPS_A_METRE).round(), np.where(on_floor, nyu.FLOOR, nyu.WALL)
    np.savez(rooms / nyu.FILE_NAME, depth=np.uint8([depth] * 2), labels=np.uint8([labels] * 2))
    walks = np.concatenate([joints(walk(np.ones(30), 15, rng)) for _ in range(3)])
    facts = {"label": ["walk"] * 3, "subject": ["1"] * 3, "rate": [15] * 3, "joint_names": JOINTS}
    np.savez(clips / "walks.npz", joints=np.int16(1000 * walks), starts=[0, 30, 60, 90], **facts)
    return rooms, clips


def evaluate(tmp_path, *arguments):
    pst("eval", *arguments, "--json", tmp_path / "figures.json", "--force", "--device", "cpu")
    return json.loads((tmp_path / "figures.json").read_text())


def stamped(frames, rate=15, start=START, frame_id=OPTICAL):
    return [Cloud.from_xyz(xyz, start + round(i * wire.SECOND / rate), frame_id) for i, xyz in enumerate(frames)]


def serialised(cloud):
    return wire.encode(cloud.to_message())


def new_stream(**settings):
    return ActionStream(model(), ActionSettings(**settings))


def feed(stream, clouds):
    return list(stream.run(clouds))


def predictions(steps):
    return [one for step in steps for one in step.predictions]


def events(steps):
    return [event.label for step in steps for event in step.events]


def transform(parent, child, stamp, translation=(0, 0, 0), rotation=(0, 0, 0, 1)):
    motion = wire.new(
        "geometry_msgs/Transform", translation=wire.vector(translation), rotation=wire.quaternion(rotation)
    )
    header = wire.header(stamp, parent)
    one = wire.new("geometry_msgs/TransformStamped", header=header, child_frame_id=child, transform=motion)
    return wire.new(wire.TF, transforms=[one])


def odometry(parent, child, stamp, translation=(0, 0, 0), rotation=(0, 0, 0, 1)):
    pose = wire.new("geometry_msgs/PoseWithCovariance", pose=wire.pose(translation, rotation))
    return wire.new(wire.ODOMETRY, header=wire.header(stamp, parent), child_frame_id=child, pose=pose)


def depth_image(depth, stamp=START, encoding="16UC1", padding=0):
    """An Image of the pixels `depth`, in their own type and byte order."""
    rows = np.pad(depth.view(np.uint8).reshape(len(depth), -1), ((0, 0), (0, padding)), constant_values=7)
    layout = {"height": len(depth), "width": depth.shape[1], "step": rows.shape[1], "encoding": encoding}
    big_endian = int(depth.dtype.byteorder == ">")
    return wire.new(
        wire.IMAGE, header=wire.header(stamp, OPTICAL), is_bigendian=big_endian, data=rows.ravel(), **layout
    )


def camera_info(stamp=START, **changes):
    """That of ROOM's camera."""
    return replace(ROOM.camera.intrinsics.to_message(stamp, OPTICAL, 240, 320), **changes)


@cache
def depth_frames(action="side_kick"):
    """Millimetres (240, 320) of a simulated person in ROOM."""
    shots = (ROOM.see(one, i) for i, one in enumerate(place(acting(action), ROOM.spot, np.pi)))
    return [np.round(np.nan_to_num(xyz[..., 2]) * 1000).astype(np.uint16) for xyz in shots]


def png_bytes(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def cloud_bag(path, clouds, topics=("/points",)):
    with write_bag(path) as write:
        for cloud in clouds:
            for topic in topics:
                write(topic, cloud.stamp, cloud.to_message())
    return path


def pst(*arguments):
    """Run a command in this process and return what it prints."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output
