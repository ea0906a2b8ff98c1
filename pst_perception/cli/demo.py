from pathlib import Path
from typing import Annotated

import typer

from pst_perception.cli import options as o
from pst_perception.files import check_output


def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="The animation, a GIF.")] = Path("demo.gif"),
    device: o.DeviceOption = o.Device.auto,
    force: o.ForceOption = False,
) -> None:
    """Stream a simulated person to the real node, on this machine only, and show what it recognises."""
    from pst_perception.cli.animation import animate
    from pst_perception.ros.demo import run_demo

    check_output(output, force)
    shots, right, performed = [], 0, 0
    for take in run_demo(device.value):
        if not performed:
            o.out.print(f"\n{'Performed (simulated)':<26}Recognised")
        heard = ", ".join(f"{label} ({score:.2f})" for label, score in take.events) or "nothing"
        o.out.print(f"{take.action:<26}{heard}")
        shots += take.shots
        right, performed = right + ([label for label, _ in take.events] == [take.action]), performed + 1
    animate(shots, output)
    o.out.print(f"\n{right} of {performed} right. Wrote {output}")
    raise typer.Exit(0 if right else 1)
