from enum import Enum
from pathlib import Path
from typing import Annotated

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
    bag: o.RecordingArgument,
    show: Annotated[
        Show,
        typer.Option(
            help="A contact sheet of each person, with times; one of the whole view, with each person's points; "
            "an animation with the model's results; each layer's activations for the surest result; or a t-SNE of "
            "the labelled spans' features."
        ),
    ] = Show.sheet,
    output: Annotated[Path | None, typer.Option("--output", "-o", show_default="SHOW.png or animation.gif")] = None,
    start: Annotated[float, typer.Option(min=0, help="Seconds from the first cloud.")] = 0,
    end: Annotated[float | None, typer.Option(min=0, help="Likewise.")] = None,
    every: Annotated[float | None, typer.Option(min=0.01, help="Seconds between pictures.")] = None,
    model: o.ModelOption = None,
    labels: Annotated[Path | None, typer.Option(help="For tsne: a CSV file with the bag's start,end,label.")] = None,
    topic: o.TopicOption = None,
    rate: o.RateOption = None,
    intrinsics: o.IntrinsicsOption = None,
    device: o.DeviceOption = o.Device.auto,
    params_file: o.ParamsFileOption = None,
    param: o.ParamOption = None,
    force: o.ForceOption = False,
) -> None:
    """Draw a recording."""
    from pst_perception.io.stamps import stamp_range
    from pst_perception.pictures.recordings import Excerpt
    from pst_perception.tasks.running import Setup

    progress = o.progress()
    source = o.open_recording(bag, rate, intrinsics, progress)
    output = output or Path(f"{show.value}.{'gif' if show is Show.animation else 'png'}")
    topic = source.sensor_topic(topic)
    check_output(output, force, [source.path, labels, *o.input_files(model, params_file, param)])
    with progress:
        first, last = stamp_range(source, topic)
    begin = first + start
    stop = last if end is None else min(first + end, last)
    if begin > stop:
        raise PstError(f"nothing lies between --start and --end: the bag lasts {last - first:.2f} s")
    most, usual = PICTURES.get(show, ANIMATION)
    if every and (stop - begin) / every > most:
        raise PstError(f"that would be more than {most} pictures. Raise --every, or narrow --start and --end.")
    every = every or max(usual, (stop - begin) / most)

    setup = Setup.load(model, o.node_parameters(params_file, param, device))
    pictures = setup.task.pictures()
    if show.value not in pictures:
        raise PstError(f"--show {show.value} is for action models. This one has: {', '.join(pictures)}")
    with progress:
        pictures[show.value](Excerpt(source, topic, setup.open_stream(), first, begin, stop, every, labels), output)
    o.out.print(f"Wrote {output}", soft_wrap=True)
