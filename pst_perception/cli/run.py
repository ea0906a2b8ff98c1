import json
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from pst_perception.cli import options as o
from pst_perception.errors import PstError
from pst_perception.files import check_output, replacing


def run(
    bag: o.RecordingArgument,
    model: o.ModelOption = None,
    topic: o.TopicOption = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the results as a ROS 2 bag.")] = None,
    jsonl: Annotated[Path | None, typer.Option(help="Write one line of JSON for each result.")] = None,
    rate: o.RateOption = None,
    intrinsics: o.IntrinsicsOption = None,
    device: o.DeviceOption = o.Device.auto,
    params_file: o.ParamsFileOption = None,
    param: o.ParamOption = None,
    force: o.ForceOption = False,
) -> None:
    """Replay a bag through a model, as fast as it goes, and print what it finds."""
    from pst_perception.clouds.wire import SENSOR_KINDS
    from pst_perception.io.replay import replay
    from pst_perception.io.results_bag import results_bag
    from pst_perception.tasks.running import Setup

    progress = o.progress()
    source = o.open_recording(bag, rate, intrinsics, progress)
    for path, other in ((output, jsonl), (jsonl, output)):
        if path:
            check_output(path, force, [source.path, other, *o.input_files(model, params_file, param)])
    parameters = o.node_parameters(params_file, param, device)
    if topic is None and parameters.get("topic") in source.of_kind(*SENSOR_KINDS):
        topic = str(parameters["topic"])
    topic = source.sensor_topic(topic)
    setup = Setup.load(model, parameters)
    stream = setup.open_stream()
    results = 0
    with progress, ExitStack() as stack:
        file = jsonl and stack.enter_context(stack.enter_context(replacing(jsonl)).open("w", encoding="utf-8"))
        record = output and stack.enter_context(results_bag(output, setup.task.outputs, topic, stream))
        for step in replay(source, topic, stream):
            if record:
                record(step)
            for line in setup.task.lines(step, stream.model.info.classes):
                results += line.record is not None
                if line.text:
                    o.out.print(line.text, soft_wrap=True)
                if line.record and file:
                    print(json.dumps(line.record, ensure_ascii=False), file=file)
        if not results and stream.health.restart_problem:
            raise PstError(f"the clouds on {topic} gave no result, as {stream.health.restart_problem}")
    counts = stream.health.counts
    fates = ", ".join(f"{counts[fate]} {fate}" for fate in ("used", "skipped", "dropped", "refused"))
    why = "" if results else f": {stream.health.status}"
    o.out.print(f"{counts['received']} clouds ({fates}) gave {results} results{why}.", soft_wrap=True)
