"""A bag as contact sheets, and as an animation with its results."""

from collections.abc import Iterable, Iterator
from itertools import product

import numpy as np
from matplotlib.figure import Figure

from pst_perception.clouds.cloud import Cloud
from pst_perception.clouds.wire import SECOND
from pst_perception.data.bags import Bag
from pst_perception.errors import PstError
from pst_perception.pictures import draw
from pst_perception.stream.intake import Frame, Intake
from pst_perception.stream.pacing import Slot
from pst_perception.stream.results import Step

Shot = tuple[int, np.ndarray, np.ndarray]  # A stamp, the points with x ahead and z up, and the rotation to those axes
SHEET_INCHES, CAPTION_INCHES = 15, 0.24


def shots(bag: Bag, topic: str, intake: Intake, start: float, end: float, every: float) -> Iterator[Shot]:
    """A cloud for each `every` seconds between two stamps."""
    due = start
    for record in bag.read([topic]):
        try:
            cloud = Cloud.from_bytes(record.raw)
            stamp = cloud.stamp or record.time
            if due - 1e-3 <= stamp / SECOND <= end:
                points, _, _, pose = intake.read(Frame(cloud, Slot(0, 0), 0), 80_000)
                due += every * (1 + (stamp / SECOND + 1e-3 - due) // every)
                yield stamp, points @ pose[:3, :3].T, pose[:3, :3]
        except PstError as error:
            intake.health.refuse(error)
    if due == start:
        raise PstError(f"{bag.path} has no usable cloud in that time")


def contact_sheet(taken: Iterable[Shot], first: float) -> Figure:
    """`first` is the bag's first stamp."""
    tiles, view = [], None
    for stamp, points, _ in taken:
        view = view or draw.FrontView.of(points, 160)
        tiles.append((f"{stamp / SECOND - first:.2f}", view.image(points)))
    return _sheet(tiles, first, columns=10)


def people_sheet(taken: Iterable[Shot], steps: Iterable[Step], first: float) -> Figure:
    """A contact sheet with each person's points in their track's colour."""
    tiles, view = [], None
    for (stamp, points, turn), step, _ in _with_results(taken, steps):
        view = view or draw.FrontView.of(points, 320)
        tracks = ", ".join(str(one.track) for one in sorted(step.people, key=lambda one: -(turn @ one.center)[1]))
        title = f"{stamp / SECOND - first:.2f}   tracks: {tracks or 'none'}"
        tiles.append((title, view.masks(points, _masks(step, turn))))
    return _sheet(tiles, first, columns=5)


def _sheet(tiles: list[tuple[str, np.ndarray]], first: float, columns: int) -> Figure:
    rows, tile_height = -(-len(tiles) // columns), 0.75 * SHEET_INCHES / columns + CAPTION_INCHES
    figure = Figure((SHEET_INCHES, tile_height * rows + 0.4))
    figure.suptitle(f"Seconds from the first cloud, whose stamp is {first:.3f}", y=1 - 0.1 / figure.get_figheight())
    height, caption = tile_height / figure.get_figheight(), CAPTION_INCHES / figure.get_figheight()
    for (row, column), (title, image) in zip(product(range(rows), range(columns)), tiles, strict=False):
        axes = figure.add_axes((column / columns, (rows - row - 1) * height, 0.98 / columns, height - caption))
        axes.imshow(image)
        axes.set_title(title, fontsize=10, pad=2)
        axes.set_axis_off()
    return figure


def box(view: draw.FrontView, centre: np.ndarray, size: np.ndarray) -> np.ndarray:
    return view.project(centre + np.outer([-0.5, 0.5], abs(size) * [0, 1, 1]))


def action_frames(taken: Iterable[Shot], steps: Iterable[Step], first: float) -> Iterator[Figure]:
    view = None
    for (stamp, points, turn), step, labels in _with_results(taken, steps):
        view = view or draw.FrontView.of(points, 480)
        boxes = [
            (box(view, turn @ one.center, turn @ one.size), f"{one.track}: {labels.get(one.track, '…')}")
            for one in step.people
        ]
        yield draw.annotated(view.masks(points, _masks(step, turn)), f"{stamp / SECOND - first:.1f} s", boxes)


def _with_results(taken: Iterable[Shot], steps: Iterable[Step]) -> Iterator[tuple[Shot, Step, dict[int, str]]]:
    """Each shot, with the first step that isn't older and each track's latest label."""
    steps, step = iter(steps), Step(-1, "", np.zeros(3))
    labels: dict[int, str] = {}
    for shot in taken:
        while step.stamp < shot[0] and (following := next(steps, None)):
            step = following
            labels |= {one.person.track: f"{one.label} {one.score:.2f}" for one in step.predictions}
        yield shot, step, labels


def _masks(step: Step, turn: np.ndarray) -> dict[int, np.ndarray]:
    return {one.track: one.cloud_points @ turn.T for one in step.people}
