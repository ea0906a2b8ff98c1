import json
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from pst_perception.cli import options as o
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
    """Replay a bag through a model, as fast as it goes, and print the actions."""
    from pst_perception.clouds.wire import SECOND
    from pst_perception.data.bags import Bag
    from pst_perception.data.replay import record_results, replay

    source = Bag(bag)
    topic = source.cloud_topic(topic)
    for path, other in ((output, jsonl), (jsonl, output)):
        if path:
            check_output(path, force, [source.path, other, params_file, Path(model) if model else None])
    stream = o.open_stream(model, device, o.read_parameters(params_file, param))
    steps, results = replay(source, topic, stream), 0
    with ExitStack() as stack:
        lines = None
        if jsonl:
            lines = stack.enter_context(stack.enter_context(replacing(jsonl)).open("w", encoding="utf-8"))
        if output:
            steps = stack.enter_context(record_results(steps, output, topic, stream))
        for step in steps:
            results += len(step.predictions)
            for one in step.predictions if lines else ():
                scores = dict(zip(stream.model.info.classes, one.scores.tolist(), strict=True))
                line = {
                    "stamp": one.stamp / SECOND,
                    "track": one.person.track,
                    "label": one.label,
                    "score": one.score,
                }
                print(json.dumps(line | {"scores": scores}, ensure_ascii=False), file=lines)
            for event in step.events:
                times = f"{event.start / SECOND:.2f} to {event.end / SECOND:.2f} s"
                o.out.print(f"{times}  track {event.person.track}  {event.label}  {event.score:.2f}")
    counts = stream.health.counts
    fates = ", ".join(f"{counts[fate]} {fate}" for fate in ("used", "skipped", "dropped", "refused"))
    why = "" if results else f": {stream.health.status}"
    o.out.print(f"{counts['received']} clouds ({fates}) gave {results} results{why}.", soft_wrap=True)
