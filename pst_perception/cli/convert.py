from pathlib import Path
from typing import Annotated

import typer

from pst_perception.cli import options as o
from pst_perception.files import check_output

TOPIC = "/camera/depth/color/points"


def convert(
    dataset: Annotated[Path, typer.Argument(help="A folder of MSR-Action3D videos.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The bag's folder.")],
    split: o.SplitOption = o.Split.test,
    scene: o.SceneOption = o.Scene.clean,
    force: o.ForceOption = False,
) -> None:
    """Write a data set as a ROS 2 bag with its ground truth."""
    from pst_perception.clouds.wire import SECOND
    from pst_perception.data import messages, msr, scenes
    from pst_perception.data.bags import write_bag
    from pst_perception.data.labels import Span

    check_output(output, force, [dataset])
    videos = msr.find_videos(dataset, split.value)
    with write_bag(output) as write, o.progress() as progress:
        for item in progress.track(scenes.play(videos, scene.value), description="Messages"):
            if isinstance(item, Span):
                truth = messages.truth_message(item, scenes.FRAME_ID, TOPIC)
                write(messages.TRUTH_TOPIC, round(item.start * SECOND), truth)
            else:
                write(TOPIC, item.stamp, item.to_message())
    o.out.print(f"Wrote {len(videos)} videos to {output}, on {TOPIC} and {messages.TRUTH_TOPIC}.", soft_wrap=True)
