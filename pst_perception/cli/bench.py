from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from pst_perception.cli import options as o
from pst_perception.files import check_output


class Group(str, Enum):
    sampling = "sampling"
    inference = "inference"
    training = "training"
    nodes = "nodes"
    commands = "commands"
    scaling = "scaling"
    soak = "soak"


def bench(
    groups: Annotated[list[Group] | None, typer.Argument(show_default="all but soak, which needs ROS 2")] = None,
    videos: Annotated[Path | None, typer.Option(help="MSR-Action3D. Without it, people are simulated.")] = None,
    scans: Annotated[Path | None, typer.Option(help="SemanticKITTI. Without it, scans are simulated.")] = None,
    reference: Annotated[
        Path | None, typer.Option(help="A built checkout of the PSTNet authors' code, as the baseline.")
    ] = None,
    json_file: o.JsonOption = None,
    chart: Annotated[Path | None, typer.Option(help="Draw the rows into this PNG file.")] = None,
    seconds: Annotated[float, typer.Option(min=0, help="How long each row is measured.")] = 2,
    minutes: Annotated[float, typer.Option(min=0, help="How long the soak lasts.")] = 10,
    threads: Annotated[int, typer.Option(min=1, help="CPU cores.")] = 2,
    device: o.DeviceOption = o.Device.auto,
    force: o.ForceOption = False,
) -> None:
    """Measure speed, each row beside its peer."""
    from pst_perception.bench import kernels, networks, streams
    from pst_perception.bench.setting import Row, Setting
    from pst_perception.evaluation.tables import Table, show
    from pst_perception.ops.cpu import set_threads
    from pst_perception.ops.device import choose_device
    from pst_perception.pictures.charts import bench_chart
    from pst_perception.pictures.draw import save_png

    for path, other in ((json_file, chart), (chart, json_file)):
        if path:
            check_output(path, force, [videos, scans, reference, other])
    set_threads(threads)
    setting = Setting(choose_device(device.value), videos, scans, reference, seconds)
    rows = list[Row]()
    for group in groups or list(Group)[:-1]:
        o.err.print(f"Measuring: {group.value}")
        if group is Group.soak:
            from pst_perception.ros.soak import soak

            rows += soak(setting, minutes)
        else:
            module = next(one for one in (kernels, networks, streams) if hasattr(one, group.value))
            rows += getattr(module, group.value)(setting)

    facts = setting.describe()
    keys = ("median_ms", "p99_ms", "peer_median_ms", "peer_p99_ms", "speed_up")
    title = f"{facts['gpu'] or facts['cpu']}; {facts['people']} people, {facts['scans']} scans"
    cells = [
        [
            row["name"],
            *(show(row.get(key), ".4g") for key in keys),
            "; ".join(filter(None, map(row.get, ("peer", "note")))),
        ]
        for row in rows
    ]
    o.show(Table(title, ["Milliseconds", "Median", "p99", "Peer", "p99", "Faster ×", "Peer; note"], cells))
    o.write_json(json_file, facts | {"rows": rows})
    if chart:
        save_png(bench_chart(rows, title), chart)
