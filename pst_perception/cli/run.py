import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

from pst_perception.cli import options as o
from pst_perception.errors import PstError
from pst_perception.files import check_output, replacing


def run(
    bag: o.BagArgument,
    model: o.ModelOption = None,
    topic: o.TopicOption = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the results as a ROS 2 bag.")] = None,
    jsonl: Annotated[Path | None, typer.Option(help="Write one line of JSON for each result.")] = None,
    device: o.DeviceOption = o.Device.auto,
    params_file: o.ParamsFileOption = None,
    param: o.ParamOption = None,
    force: o.ForceOption = False,
) -> None:
    """Replay a bag through a model, as fast as it goes, and print what it finds."""
    from pst_perception.clouds.wire import CLOUD
    from pst_perception.data.bags import Bag
    from pst_perception.data.replay import record_results, replay

    source = Bag(bag)
    for path, other in ((output, jsonl), (jsonl, output)):
        if path:
            check_output(path, force, [source.path, other, *o.input_files(model, params_file, param)])
    parameters = o.read_parameters(params_file, param)
    if topic is None and parameters.get("topic") in source.of_kind(CLOUD):
        topic = parameters["topic"]
    topic = source.cloud_topic(topic)
    stream = o.open_stream(o.open_model(model, parameters), device, parameters)
    steps, results = replay(source, topic, stream), 0
    with ExitStack() as stack:
        lines = None
        if jsonl:
            lines = stack.enter_context(stack.enter_context(replacing(jsonl)).open("w", encoding="utf-8"))
        if output:
            steps = stack.enter_context(record_results(steps, output, topic, stream))
        for step in steps:
            for line in _lines(step, stream.model.info.classes):
                results += 1
                if lines:
                    print(json.dumps(line, ensure_ascii=False), file=lines)
        if not results and stream.health.restart_problem:
            raise PstError(f"the clouds on {topic} gave no result, as {stream.health.restart_problem}")
    counts = stream.health.counts
    fates = ", ".join(f"{counts[fate]} {fate}" for fate in ("used", "skipped", "dropped", "refused"))
    why = "" if results else f": {stream.health.status}"
    o.out.print(f"{counts['received']} clouds ({fates}) gave {results} results{why}.", soft_wrap=True)


def _lines(step: Any, classes: Sequence[str]) -> Iterator[dict[str, Any]]:
    """A step's results, for --jsonl. What is news in it is printed."""
    import numpy as np

    from pst_perception.clouds.wire import SECOND
    from pst_perception.stream.results import Step

    stamp = step.stamp / SECOND
    if isinstance(step, Step):
        for one in step.predictions:
            scores = dict(zip(classes, one.scores.tolist(), strict=True))
            yield {"stamp": stamp, "track": one.person.track, "label": one.label, "score": one.score, "scores": scores}
        for event in step.events:
            times = f"{event.start / SECOND:.2f} to {event.end / SECOND:.2f} s"
            o.out.print(f"{times}  track {event.person.track}  {event.label}  {event.score:.2f}")
    elif step.flow is None:
        counts = dict(zip(classes, np.bincount(step.labels, minlength=len(classes)).tolist(), strict=False))
        o.out.print(f"{stamp:.2f} s  " + "  ".join(f"{name} {count}" for name, count in counts.items()), soft_wrap=True)
        yield {"stamp": stamp, "points": len(step.labels), "labels": counts}
    else:
        median = np.nanmedian(step.flow, axis=0).tolist()
        o.out.print(f"{stamp:.2f} s  median flow " + " ".join(f"{part:+.2f}" for part in median) + " m")
        yield {"stamp": stamp, "points": len(step.flow), "median_flow": median}
