from enum import Enum
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer

from pst_perception.cli import options as o
from pst_perception.errors import PstError
from pst_perception.files import check_output


class Show(str, Enum):
    sheet = "sheet"
    people = "people"
    animation = "animation"
    activations = "activations"
    tsne = "tsne"


# The most pictures, and the usual seconds between them
PICTURES = {Show.sheet: (300, 0.5), Show.people: (100, 1.0)}
ANIMATION = 900, 2 / 15


def view(
    bag: o.BagArgument,
    show: Annotated[
        Show,
        typer.Option(
            help="A contact sheet with times; one with each person's points; an animation with the model's results; "
            "each layer's activations for the surest result; or a t-SNE of the labelled spans' features."
        ),
    ] = Show.sheet,
    output: Annotated[Path | None, typer.Option("--output", "-o", show_default="SHOW.png or animation.gif")] = None,
    start: Annotated[float, typer.Option(min=0, help="Seconds from the first cloud.")] = 0,
    end: Annotated[float | None, typer.Option(min=0, help="Likewise.")] = None,
    every: Annotated[float | None, typer.Option(min=0.01, help="Seconds between pictures.")] = None,
    model: o.ModelOption = None,
    labels: Annotated[Path | None, typer.Option(help="For tsne: a CSV file with the bag's start,end,label.")] = None,
    topic: o.TopicOption = None,
    device: o.DeviceOption = o.Device.auto,
    params_file: o.ParamsFileOption = None,
    param: o.ParamOption = None,
    force: o.ForceOption = False,
) -> None:
    """Draw a recording."""
    from pst_perception.clouds.wire import SECOND
    from pst_perception.data.bags import Bag
    from pst_perception.data.replay import replay
    from pst_perception.data.stamps import stamp_range
    from pst_perception.pictures import draw, features, recordings
    from pst_perception.pictures.scans import scan_figure

    source, output = Bag(bag), output or Path(f"{show.value}.{'gif' if show is Show.animation else 'png'}")
    topic = source.cloud_topic(topic)
    check_output(output, force, [source.path, labels, *o.input_files(model, params_file, param)])
    first, last = stamp_range(source, topic)
    begin, stop = first + start, last if end is None else min(first + end, last)
    if begin > stop:
        raise PstError(f"nothing lies between --start and --end: the bag lasts {last - first:.2f} s")
    most, usual = PICTURES.get(show, ANIMATION)
    if every and (stop - begin) / every > most:
        raise PstError(f"that would be more than {most} pictures. Raise --every, or narrow --start and --end.")
    every = every or max(usual, (stop - begin) / most)

    parameters = o.read_parameters(params_file, param)
    stream = o.open_stream(o.open_model(model, parameters), device, parameters)
    action = stream.model.info.task == "action"
    if show in (Show.people, Show.activations, Show.tsne) and not action:
        raise PstError(f"--show {show.value} is for action models")
    shots = recordings.shots(source, topic, stream, begin, stop, every)
    steps = recordings.between(replay(source, topic, stream), begin, stop)
    if show is Show.sheet:
        draw.save_png(recordings.contact_sheet(shots, first), output)
    elif show is Show.people:
        draw.save_png(recordings.people_sheet(shots, steps, first), output)
    elif show is Show.animation and action:
        draw.save_gif(recordings.action_frames(shots, steps, first), output, every)
    elif show is Show.animation:
        skip, classes = max(round(every * stream.model.info.rate), 1), stream.model.info.classes
        chosen = islice(steps, 0, None, skip)
        figures = (scan_figure(step, classes, title=f"{step.stamp / SECOND - first:.1f} s") for step in chosen)
        draw.save_gif(figures, output, skip / stream.model.info.rate)
    elif show is Show.activations:
        predictions = (one for step in steps for one in step.predictions)
        if not (surest := max(predictions, key=lambda one: one.scores.max(), default=None)):
            raise PstError(f"the model gave no result: {stream.health.status}")
        draw.save_png(features.activation_figure(stream.model, surest), output)
    else:
        draw.save_png(features.embedding_figure(*_span_features(source, topic, labels, stream, steps)), output)
    o.out.print(f"Wrote {output}", soft_wrap=True)


def _span_features(bag: Any, topic: str, labels: Path | None, stream: Any, steps: Any) -> tuple[Any, list[str]]:
    """Each span's features, from the window nearest to its middle, and its label."""
    import numpy as np
    import torch

    from pst_perception.clouds.wire import SECOND
    from pst_perception.data.truth import bag_spans

    (spans,), nearest = bag_spans([bag], topic, [labels] if labels else []), dict[int, Any]()
    for one in (one for step in steps for one in step.predictions):
        time = (one.window_start + one.stamp) / 2 / SECOND
        for number, span in enumerate(spans):
            if span.start <= time <= span.end and span.is_about(one.person.center):
                offer = abs(2 * time - span.start - span.end), one.window
                nearest[number] = min(nearest.get(number, offer), offer, key=lambda pair: pair[0])
    if len(nearest) < 4:
        raise PstError(f"a t-SNE needs 4 labelled spans with a result, and there are {len(nearest)}")
    with torch.inference_mode():
        clips = (torch.from_numpy(np.stack(window))[None].to(stream.model.device) for _, window in nearest.values())
        features = torch.cat([stream.model.network.embed(clip) for clip in clips]).cpu().numpy()
    return features, [spans[number].label for number in nearest]
