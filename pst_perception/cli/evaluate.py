from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pst_perception.cli import options as o
from pst_perception.errors import PstError
from pst_perception.files import check_output

if TYPE_CHECKING:
    from pst_perception.data.bags import Bag
    from pst_perception.evaluation.action import Outcome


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
    from pst_perception import datasets
    from pst_perception.data.bags import Bag
    from pst_perception.datasets import rooms
    from pst_perception.evaluation.report import write_page
    from pst_perception.evaluation.tables import run_figures, tables

    html = report / "index.html" if report else None
    for path, other in ((json_file, html), (html, json_file)):
        if path:
            check_output(path, force, [data, labels, other, *o.input_files(model, params_file, param)])
    in_rooms = rooms.is_dataset(data)
    bag = None if in_rooms or datasets.has_videos(data) or datasets.has_drives(data) else Bag(data)
    parameters = o.read_parameters(params_file, param)
    loaded = o.open_model(model, parameters)
    task = loaded.info.task
    if in_rooms and task != "action":
        raise PstError(f"{data} holds rooms, which score a person detector: pass --model people")
    if labels and not (bag and task == "action"):
        raise PstError("--labels is for actions in bags: data sets and scans bring their own truth")
    if scene is not o.Scene.clean and (bag or in_rooms or task != "action"):
        raise PstError("--scene is for data sets of videos")
    if poses is False or (poses is None and task == "flow" and "fixed_frame" not in parameters):
        parameters["fixed_frame"] = "none"
    stream = o.open_stream(loaded, device, parameters)
    stream.health.memory = None
    outcome, pictures = None, list[bytes]()
    if in_rooms:
        figures = _rooms(stream, data)
    elif task == "action":
        figures, outcome = _actions(stream, bag or data, topic, labels, split.value, protocol.value, scene.value)
    else:
        figures, pictures = _points(stream, bag or data, topic, split.value, bool(html))
    figures = run_figures(stream) | figures
    for table in tables(figures):
        o.show(table)
    o.write_json(json_file, figures)
    if html:
        name = data.resolve().name + ("" if scene is o.Scene.clean else f" (simulated scene: {scene.value})")
        write_page(html, f"{stream.model.name} on {name}", tables(figures)[::-1], figures, outcome, pictures)
        o.out.print(f"Wrote {html}")


def _rooms(stream: Any, folder: Path) -> dict[str, Any]:
    from pst_perception.data.replay import feed
    from pst_perception.datasets.rooms import find_rooms
    from pst_perception.evaluation.people import score_room

    scores = {}
    with o.progress() as progress:
        for room in find_rooms(folder):
            scans = progress.track(room.scans(), len(room.images), description=room.folder.name)
            scores[room.folder.resolve().name] = score_room(room, feed(scans, stream))
    return {"task": "people", "people_model": stream.settings.people_model, "rooms": scores}


def _actions(
    stream: Any, data: Bag | Path, topic: str | None, labels: Path | None, split: str, protocol: str, scene: Any
) -> tuple[dict[str, Any], Outcome]:
    from pst_perception import datasets
    from pst_perception.data import scenes
    from pst_perception.data.labels import respell
    from pst_perception.data.replay import feed, replay
    from pst_perception.data.truth import bag_spans
    from pst_perception.evaluation import action
    from pst_perception.stream.specs import BACKGROUND

    if isinstance(data, Path):
        spans, videos = list[action.Span](), datasets.find_videos(data, split, protocol)[1]
        if videos[0].ordered:
            raise PstError("Moving MNIST is no sensor's stream. Train and score it with `pst sweep moving-mnist`.")
        action.check_labels([action.Span(0, 0, video.label) for video in videos], stream.model.info.classes)
        steps = feed(action.clouds_of(scenes.play(videos, scene), spans), stream)
    else:
        topic = data.cloud_topic(topic)
        spans = respell(bag_spans([data], topic, [labels] if labels else [])[0], stream.model.info.classes + BACKGROUND)
        action.check_labels(spans, stream.model.info.classes)
        steps = replay(data, topic, stream)
    with o.progress() as progress:
        outcome = action.Outcome.collect(progress.track(steps, description="Frames"))
    return action.score(outcome, spans, stream), outcome


def _points(
    stream: Any, data: Bag | Path, topic: str | None, split: str, draw: bool
) -> tuple[dict[str, Any], list[bytes]]:
    from pst_perception import datasets
    from pst_perception.data.replay import feed, replay
    from pst_perception.data.truth import bag_classes
    from pst_perception.evaluation.points import FlowScore, SegmentationScore
    from pst_perception.pictures.draw import png
    from pst_perception.pictures.scans import scan_figure

    classes, flow = stream.model.info.classes, stream.model.info.task == "flow"
    if isinstance(data, Path):
        names, drives = datasets.find_drives(data, split, classes, flow)
        steps = feed((scan for drive in drives for scan in drive.scans()), stream)
    else:
        names, steps = bag_classes(data), replay(data, data.cloud_topic(topic), stream)
    score, shown = FlowScore() if flow else SegmentationScore(classes, names), list[Any]()
    with o.progress() as progress:
        for step in progress.track(steps, description="Scans"):
            shown[1:] = [(step, score.add(step))]
    titled = zip(shown if draw else [], ("The first result", "The last result"), strict=False)
    return score.figures(), [png(scan_figure(step, classes, truth, title)) for (step, truth), title in titled]
