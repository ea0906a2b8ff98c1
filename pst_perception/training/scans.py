"""Scans as the trainer holds them: from data sets and from bags."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from rich.progress import Progress

from pst_perception import datasets
from pst_perception.clouds.cloud import NO_LABEL, NO_OBJECT
from pst_perception.clouds.sampling import sample_order
from pst_perception.datasets.common import Drive
from pst_perception.errors import PstError
from pst_perception.io.bags import Bag
from pst_perception.io.replay import feed, replay
from pst_perception.io.truth import bag_classes
from pst_perception.stream.frames import Reading
from pst_perception.stream.reading import ReadingStep, ReadingStream
from pst_perception.stream.scans import scan_features
from pst_perception.stream.settings import InputSettings
from pst_perception.stream.specs import PointInfo
from pst_perception.training.recipe import PointRecipe
from pst_perception.training.run import Run, TrainingData
from pst_perception.training.store import FrameStore, Item, fingerprint

SPARE = 4  # A scan keeps this many times the points of a window's frame, to draw from.
STORED_NO_LABEL, STORED_NO_OBJECT = -1, -2
Truth = Callable[[PointInfo, Reading, np.ndarray, np.ndarray | None], np.ndarray]
Items = Callable[[Iterable[ReadingStep], str, PointInfo], Iterator[Item]]  # Of a drive's steps and its name


def read_scans(
    recipe: PointRecipe, data: TrainingData, run: Run, learns_classes: bool, items: Items
) -> tuple[PointInfo, FrameStore]:
    """From data sets or from bags."""
    data.refuse_labels()
    if videos := datasets.find_folder(data.paths, datasets.has_videos):
        raise PstError(f"{videos} holds videos, but {recipe.model.task} needs scans")
    sources: list[Drive | tuple[Bag, str]] = []
    files = []
    namings = set()
    for path in data.paths:
        if datasets.has_drives(path):
            classes, drives = datasets.find_drives(path, "train", recipe.classes, flow=not learns_classes)
            sources += drives
            files += [file for drive in drives for file in drive.files]
        else:
            bag = Bag(path, run.progress)
            classes = recipe.classes or bag_classes(bag)
            sources.append((bag, bag.sensor_topic(data.topic)))
            files.append(bag.path)
        namings.add(classes if learns_classes else ())
    if len(namings) != 1:
        raise PstError("the data must be scans that name their classes alike. For bags, set `classes`.")
    (classes,) = namings
    if learns_classes and not classes:
        raise PstError("the data don't name their labels. List the names in the configuration, as `classes`.")
    info = PointInfo(**dict(recipe.model), classes=classes)
    inputs = info.model_dump(include={"task", "classes", "fields", "shape_features", "voxels", "points", "rate"})
    key = fingerprint(files, data.topic, data.settings, inputs)
    return info, FrameStore(
        run.cache, key, lambda: _prepare(sources, info, data.settings, items, run.progress), run.device
    )


def hold_out(store: FrameStore, drives: Sequence[str] | None) -> list[int]:
    """By default, the last fifth of the scans."""
    if drives is None:
        return list(range(len(store.items) - len(store.items) // 5, len(store.items)))
    present = {item["drive"] for item in store.items}
    if missing := set(drives) - present:
        raise PstError(f"validation_drives has '{missing.pop()}', but the data have: {', '.join(sorted(present))}")
    return [row for row, item in enumerate(store.items) if item["drive"] in drives]


def stored_labels(reading: Reading, order: np.ndarray | slice, classes: Sequence[str]) -> np.ndarray:
    labels = reading.cloud.field("label")[reading.kept[order]].astype(float)
    labels[labels == NO_LABEL] = STORED_NO_LABEL
    labels[labels == NO_OBJECT] = STORED_NO_OBJECT
    if labels.max() >= len(classes):
        raise PstError(f"a cloud has the label {labels.max():.0f}, but there are {len(classes)} classes")
    return labels


def _prepare(
    sources: Sequence[Drive | tuple[Bag, str]],
    info: PointInfo,
    settings: InputSettings,
    items: Items,
    progress: Progress,
) -> Iterator[Item]:
    """From drives, or from bags with their cloud topics. They are read as a node reads them."""
    for source in sources:
        stream = ReadingStream(info.rate, settings)
        if isinstance(source, Drive):
            name = source.name
            steps = feed(progress.track(source.scans(), description=name), stream)
        else:
            name = source[0].path.stem
            steps = replay(*source, stream)
        yield from items(_of_one_sensor(steps), name, info)
        if refused := stream.health.counts["refused"]:
            raise PstError(f"{name} has {refused} clouds that can't be used: {stream.health.last_refusal}")


def _of_one_sensor(steps: Iterable[ReadingStep]) -> Iterator[ReadingStep]:
    frame_id = None
    for step in steps:
        if not step.fresh and step.reading.frame.frame_id != frame_id:
            raise PstError("the topic has clouds of several frame_ids. To train, record each sensor on its own topic.")
        frame_id = step.reading.frame.frame_id
        yield step


def sampled_items(steps: Iterable[ReadingStep], name: str, info: PointInfo, truth: Truth) -> Iterator[Item]:
    """A point's row is x, y and z about the sensor in the fixed frame's axes, the model's fields, and the truth."""
    poses: list[np.ndarray] = []  # Since the last fresh start
    for reading, fresh in steps:
        if fresh:
            poses = []
        order = sample_order(reading.count, SPARE * info.points, len(poses))
        columns = (
            reading.points[order] @ reading.pose[:3, :3].T,
            scan_features(info, reading, order),
            truth(info, reading, order, poses[-1] if poses else None),
        )
        poses.append(reading.pose)
        facts = {
            "drive": name,
            "position": len(poses) - 1,
            "origin": (reading.pose[:3, 3] - poses[0][:3, 3]).tolist(),
            "heading": reading.heading,
            "posed": reading.frame.pose is not None,
        }
        yield facts, np.column_stack(columns)[None]
