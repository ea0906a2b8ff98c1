"""A bag as a contact sheet, and as an animation with its results."""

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
COLUMNS = 10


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
        tiles.append((stamp / SECOND - first, view.image(points)))
    rows = -(-len(tiles) // COLUMNS)
    figure = Figure((1.5 * COLUMNS, 1.35 * rows + 0.4))
    figure.suptitle(f"Seconds from the first cloud, whose stamp is {first:.3f}", y=1 - 0.1 / figure.get_figheight())
    height = 1.35 / figure.get_figheight()
    for (row, column), (time, image) in zip(product(range(rows), range(COLUMNS)), tiles, strict=False):
        axes = figure.add_axes((column / COLUMNS, (rows - row - 1) * height, 0.98 / COLUMNS, 0.82 * height))
        axes.imshow(image)
        axes.set_title(f"{time:.2f}", fontsize=10, pad=2)
        axes.set_axis_off()
    return figure


def box(view: draw.FrontView, centre: np.ndarray, size: np.ndarray) -> np.ndarray:
    return view.project(centre + np.outer([-0.5, 0.5], abs(size) * [0, 1, 1]))


def action_frames(taken: Iterable[Shot], steps: Iterable[Step], first: float) -> Iterator[Figure]:
    steps, step, view = iter(steps), None, None
    labels: dict[int, str] = {}
    for stamp, points, turn in taken:
        while (step is None or step.stamp < stamp) and (following := next(steps, None)):
            step = following
            labels |= {one.person.track: f"{one.label} {one.score:.2f}" for one in step.predictions}
        view = view or draw.FrontView.of(points, 480)
        people = step.people if step else []
        boxes = [(box(view, turn @ one.center, turn @ one.size), labels.get(one.track, "…")) for one in people]
        yield draw.annotated(view.image(points), f"{stamp / SECOND - first:.1f} s", boxes)
