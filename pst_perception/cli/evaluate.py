from pathlib import Path
from typing import Annotated

import typer

from pst_perception.cli import options as o
from pst_perception.files import check_output


def evaluate(
    data: Annotated[Path, typer.Argument(help="A labelled bag, or a data set's or a room's folder.")],
    model: o.ModelOption = None,
    labels: Annotated[Path | None, typer.Option(help="A CSV file with a bag's start,end,label.")] = None,
    json_file: o.JsonOption = None,
    report: Annotated[Path | None, typer.Option(help="Write index.html into this folder.")] = None,
    topic: o.TopicOption = None,
    split: o.SplitOption = o.Split.test,
    protocol: o.ProtocolOption = o.Protocol.subject_60,
    scene: o.SceneOption = o.Scene.clean,
    poses: Annotated[
        bool | None, typer.Option(help="Whether poses are used.", show_default="yes, but no for flow")
    ] = None,
    device: o.DeviceOption = o.Device.auto,
    params_file: o.ParamsFileOption = None,
    param: o.ParamOption = None,
    force: o.ForceOption = False,
) -> None:
    """Score a model: accuracy and events, people found, IoU, or flow error; and latency."""
    from pst_perception.evaluation.report import write_page
    from pst_perception.pictures.draw import png
    from pst_perception.tasks.scoring import score

    html = report / "index.html" if report else None
    for path, other in ((json_file, html), (html, json_file)):
        if path:
            check_output(path, force, [data, labels, other, *o.input_files(model, params_file, param)])
    with o.progress() as progress:
        result = score(
            data,
            model,
            settings=o.node_parameters(params_file, param, device),
            labels=labels,
            topic=topic,
            split=split.value,
            protocol=protocol.value,
            scene=scene.value,
            poses=poses,
            progress=progress,
        )
    for table in result.tables:
        o.show(table)
    o.write_json(json_file, result.figures)
    if html:
        name = data.resolve().name + ("" if scene is o.Scene.clean else f" (simulated scene: {scene.value})")
        title = f"{result.figures['model']} on {name}"
        pictures = [png(draw()) for draw in result.pictures]
        write_page(html, title, result.tables[::-1], result.figures, result.outcome, pictures)
        o.out.print(f"Wrote {html}")
