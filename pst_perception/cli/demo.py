from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from pst_perception.cli import options as o
from pst_perception.files import check_output


class Task(str, Enum):
    action = "action"
    segmentation = "segmentation"


def demo(
    task: Annotated[Task, typer.Argument(help="Simulated people in a room, or a LiDAR drive.")] = Task.action,
    output: Annotated[Path, typer.Option("--output", "-o", help="The animation, a GIF.")] = Path("demo.gif"),
    device: o.DeviceOption = o.Device.auto,
    force: o.ForceOption = False,
) -> None:
    """Stream a simulated sensor to the real node, on this machine only, and show what it recognises."""
    check_output(output, force)
    (_actions if task is Task.action else _drive)(output, device.value)


def _actions(output: Path, device: str) -> None:
    import numpy as np

    from pst_perception.clouds.sampling import OPTICAL_TO_BODY
    from pst_perception.pictures import draw, recordings
    from pst_perception.ros.demo import RATE, SHOT_EVERY, run_actions

    shots = []
    right = 0
    performed = 0
    for take in run_actions(device):
        if not performed:
            o.out.print(f"\n{'Performed (simulated)':<26}Recognised")
        for side, action, events in zip(("left", "right"), take.actions, take.events, strict=True):
            heard = ", ".join(f"{label} ({score:.2f})" for label, score in events) or "nothing"
            o.out.print(f"{f'{side}: {action}':<26}{heard}")
            right += [label for label, _ in events] == [action]
            performed += 1
        shots += [(" and ".join(take.actions), shot) for shot in take.shots]

    def upright(xyz: np.ndarray) -> np.ndarray:
        return xyz.reshape(-1, 3) @ OPTICAL_TO_BODY.T

    view = draw.FrontView.of(upright(shots[0][1].xyz), 480)
    figures = (
        draw.annotated(
            view.image(upright(shot.xyz)),
            f"Simulated people, performing {caption}",
            [(recordings.box(view, *upright(box)), label) for box, label in shot.results],
        )
        for caption, shot in shots
    )
    draw.save_gif(figures, output, SHOT_EVERY / RATE)
    o.out.print(f"\n{right} of {performed} right. Wrote {output}")
    raise typer.Exit(0 if right else 1)


def _drive(output: Path, device: str) -> None:
    from pst_perception.evaluation.segmentation import SegmentationScore
    from pst_perception.evaluation.tables import Table, show
    from pst_perception.pictures.draw import save_gif
    from pst_perception.pictures.scans import segmentation_figure
    from pst_perception.ros.demo import run_drive
    from pst_perception.sim.street import CLASSES, RATE

    score = SegmentationScore(CLASSES, ())
    figures = (segmentation_figure(step, CLASSES, score.add(step), "A simulated drive") for step in run_drive(device))
    save_gif(figures, output, 1 / RATE)
    rows = [[name, show(one["iou"])] for name, one in score.figures()["classes"].items()]
    o.show(Table("Simulated street", ["Class", "IoU"], rows))
    o.out.print(f"{show(score.figures()['point_accuracy'])} of the points right. Wrote {output}")
