from typing import Annotated

import typer

from pst_perception.cli import options as o


def play(
    bag: o.BagArgument,
    topic: o.TopicOption = None,
    node: Annotated[
        str | None,
        typer.Option(help="Wait for this node, such as /pst/action, and publish on the topic that it reads."),
    ] = None,
    rate: Annotated[float, typer.Option(min=0.001, help="Times the recorded speed.")] = 1.0,
    loop: Annotated[bool, typer.Option("--loop", help="Start again at the end.")] = False,
    wait: Annotated[float, typer.Option(min=0, help="Seconds to wait at most for a subscriber to the clouds.")] = 10,
) -> None:
    """Publish a bag's clouds or depth images, its poses and /clock."""
    from pst_perception.io.bags import Bag
    from pst_perception.ros import player

    player.play(Bag(bag), topic, node, rate, loop, wait)
