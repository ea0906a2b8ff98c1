import json
from pathlib import Path
from typing import Annotated

import typer
from rich import box
from rich.table import Column, Table

from pst_perception.cli import options as o
from pst_perception.errors import PstError
from pst_perception.files import check_output, replacing


def evaluate(
    data: Annotated[Path, typer.Argument(help="A labelled bag, or a folder of MSR-Action3D videos.")],
    model: o.ModelOption = None,
    labels: Annotated[Path | None, typer.Option(help="A CSV file with a bag's start,end,label.")] = None,
    json_file: Annotated[Path | None, typer.Option("--json", help="Write the figures as JSON.")] = None,
    report: Annotated[Path | None, typer.Option(help="Write index.html into this folder.")] = None,
    topic: o.TopicOption = None,
    split: o.SplitOption = o.Split.test,
    scene: o.SceneOption = o.Scene.clean,
    device: o.DeviceOption = o.Device.auto,
    params_file: o.ParamsFileOption = None,
    param: o.ParamOption = None,
    force: o.ForceOption = False,
) -> None:
    """Score a model: accuracy, events and latency."""
    from pst_perception.data import messages, msr, scenes
    from pst_perception.data.bags import Bag
    from pst_perception.data.labels import Span, fit_spans, read_labels
    from pst_perception.data.replay import replay
    from pst_perception.evaluation import action
    from pst_perception.evaluation.report import page, tables

    html = report / "index.html" if report else None
    for path, other in ((json_file, html), (html, json_file)):
        if path:
            check_output(path, force, [data, labels, other, params_file, Path(model) if model else None])
    bag = None if msr.is_dataset(data) else Bag(data)
    spans: list[Span] = []
    if bag:
        topic = bag.cloud_topic(topic)
        if scene is not o.Scene.clean:
            raise PstError("--scene is for data sets, not for bags")
        if labels:
            spans = read_labels(labels)
        elif messages.TRUTH_TOPIC in bag.topics:
            spans = [messages.truth_span(record.raw) for record in bag.read([messages.TRUTH_TOPIC])]
        else:
            raise PstError(f"{data} has no {messages.TRUTH_TOPIC} topic. Give its labels with --labels.")
    elif labels:
        raise PstError("--labels is for bags: a data set has its own")

    stream = o.open_stream(model, device, o.read_parameters(params_file, param))
    stream.health.memory = None
    action.check_labels(spans, stream.model.info.classes)
    if bag and topic:
        steps = replay(bag, topic, stream)
    else:
        steps = action.run_scene(scenes.play(msr.find_videos(data, split.value), scene.value), stream, spans)
    with o.progress() as progress:
        outcome = action.Outcome.collect(progress.track(steps, description="Frames"))
    if labels:
        spans = fit_spans(spans, min(outcome.stamps), max(outcome.stamps))
    figures = action.score(outcome, spans, stream)

    for title, header, rows in tables(figures):
        columns = (Column(name, justify="right" if number else "left") for number, name in enumerate(header))
        table = Table(*columns, title=title, box=box.SIMPLE_HEAD)
        for row in rows:
            table.add_row(*row)
        if rows:
            o.out.print(table)
    if json_file:
        with replacing(json_file) as scratch:
            scratch.write_text(json.dumps(figures, indent=2, ensure_ascii=False), encoding="utf-8")
    if html:
        name = data.resolve().name + ("" if scene is o.Scene.clean else f" (simulated scene: {scene.value})")
        with replacing(html) as scratch:
            scratch.write_text(page(figures, outcome, name), encoding="utf-8")
        o.out.print(f"Wrote {html}")
