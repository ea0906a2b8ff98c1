from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pst_perception.cli import options as o
from pst_perception.errors import PstError
from pst_perception.files import check_output

if TYPE_CHECKING:
    from pst_perception.datasets.common import Drive, Video
    from pst_perception.datasets.rooms import Room
    from pst_perception.sim.scenes import Scene

CAMERA_TOPIC = "/camera/depth/color/points"
SCAN_TOPIC = "/points"
DEPTH_TOPIC = "/camera/depth/image_rect_raw/compressedDepth"
CAMERA_INFO_TOPIC = "/camera/depth/camera_info"
Records = Iterator[tuple[str, int, object]]


def convert(
    dataset: Annotated[Path, typer.Argument(help="A data set's or a room's folder.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The bag's folder.")],
    split: o.SplitOption = o.Split.test,
    protocol: o.ProtocolOption = o.Protocol.subject_60,
    scene: o.SceneOption = o.Scene.clean,
    standard_classes: Annotated[bool, typer.Option("--19", help="SemanticKITTI's 19 classes, not our seven.")] = False,
    images: Annotated[bool, typer.Option("--images", help="Write a room as depth images, not as clouds.")] = False,
    force: o.ForceOption = False,
) -> None:
    """Write a data set as a ROS 2 bag with its ground truth."""
    from pst_perception import datasets
    from pst_perception.datasets import rooms
    from pst_perception.io import messages
    from pst_perception.io.bags import write_bag

    check_output(output, force, [dataset])
    if images and not rooms.is_dataset(dataset):
        raise PstError("--images is for rooms")
    if not (rooms.is_dataset(dataset) or datasets.has_drives(dataset)):
        records = _videos(datasets.find_videos(dataset, split.value, protocol.value)[1], scene.value)
    elif scene is not o.Scene.clean:
        raise PstError("--scene is for data sets of videos")
    elif images:
        records = _depth_images(rooms.find_rooms(dataset))
    elif rooms.is_dataset(dataset):
        records = _scans((), rooms.find_rooms(dataset), CAMERA_TOPIC)
    else:
        wanted = list(datasets.semantic_kitti.NINETEEN) if standard_classes else []
        records = _scans(*datasets.find_drives(dataset, split.value, wanted, flow=True), SCAN_TOPIC)
    counts: dict[str, int] = {}
    with write_bag(output, [messages.TRUTH_CLASSES]) as write, o.progress() as progress:
        for topic, time, message in progress.track(records, description="Messages"):
            write(topic, time, message)
            counts[topic] = counts.get(topic, 0) + 1
    o.out.print(f"Wrote {output}: " + ", ".join(f"{n} on {topic}" for topic, n in counts.items()), soft_wrap=True)


def _videos(videos: list[Video], scene: Scene) -> Records:
    from pst_perception.clouds.wire import SECOND
    from pst_perception.io import messages
    from pst_perception.io.labels import Span
    from pst_perception.sim import scenes

    for item in scenes.play(videos, scene):
        if isinstance(item, Span):
            truth = messages.truth_message(item, scenes.FRAME_ID, CAMERA_TOPIC)
            yield messages.TRUTH_TOPIC, round(item.start * SECOND), truth
        else:
            yield CAMERA_TOPIC, item.stamp, item.to_message()


def _scans(classes: tuple[str, ...], recordings: Sequence[Drive | Room], topic: str) -> Records:
    from pst_perception.io import messages

    for number, (cloud, pose) in enumerate(scan for one in recordings for scan in one.scans()):
        if classes and not number:
            yield messages.TRUTH_CLASSES, cloud.stamp, messages.label_info("ground truth", classes)
        if pose is not None:
            yield "/tf", cloud.stamp - 1, messages.transform("odom", cloud.frame_id, cloud.stamp, pose)
        yield topic, cloud.stamp, cloud.to_message()


def _depth_images(rooms: list[Room]) -> Records:
    from pst_perception.clouds.depth import png_message
    from pst_perception.io import messages

    for room in rooms:
        camera = room.camera
        for frame, path in enumerate(room.images):
            stamp = room.stamp(frame)
            if room.poses is not None:
                yield "/tf", stamp - 1, messages.transform("odom", room.frame_id, stamp, room.poses[frame])
            info = camera.intrinsics.to_message(stamp, room.frame_id, camera.height, camera.width)
            yield CAMERA_INFO_TOPIC, stamp - 1, info
            yield DEPTH_TOPIC, stamp, png_message(path.read_bytes(), stamp, room.frame_id)
