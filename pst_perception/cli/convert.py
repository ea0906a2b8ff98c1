from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from pst_perception.cli import options as o
from pst_perception.errors import PstError
from pst_perception.files import check_output

CAMERA_TOPIC = "/camera/depth/color/points"
SCAN_TOPIC = "/points"
Records = Iterator[tuple[str, int, Any]]


def convert(
    dataset: Annotated[Path, typer.Argument(help="A data set's or a room's folder.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The bag's folder.")],
    split: o.SplitOption = o.Split.test,
    protocol: o.ProtocolOption = o.Protocol.subject_60,
    scene: o.SceneOption = o.Scene.clean,
    standard_classes: Annotated[bool, typer.Option("--19", help="SemanticKITTI's 19 classes, not our seven.")] = False,
    force: o.ForceOption = False,
) -> None:
    """Write a data set as a ROS 2 bag with its ground truth."""
    from pst_perception import datasets
    from pst_perception.datasets import rooms
    from pst_perception.io import messages
    from pst_perception.io.bags import write_bag

    check_output(output, force, [dataset])
    if not (rooms.is_dataset(dataset) or datasets.has_drives(dataset)):
        records = _videos(datasets.find_videos(dataset, split.value, protocol.value)[1], scene.value)
    elif scene is not o.Scene.clean:
        raise PstError("--scene is for data sets of videos")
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


def _videos(videos: list[Any], scene: Any) -> Records:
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


def _scans(classes: tuple[str, ...], recordings: list[Any], topic: str) -> Records:
    from pst_perception.io import messages

    for number, (cloud, pose) in enumerate(scan for one in recordings for scan in one.scans()):
        if classes and not number:
            yield messages.TRUTH_CLASSES, cloud.stamp, messages.label_info("ground truth", classes)
        if pose is not None:
            yield "/tf", cloud.stamp - 1, messages.transform("odom", cloud.frame_id, cloud.stamp, pose)
        yield topic, cloud.stamp, cloud.to_message()
