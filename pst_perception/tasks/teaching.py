"""What `pst teach` does."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from rich.progress import Progress

from pst_perception.errors import PstError
from pst_perception.io.bags import Bag
from pst_perception.io.labels import respell
from pst_perception.io.truth import bag_spans
from pst_perception.stream.specs import BACKGROUND, ActionInfo
from pst_perception.tasks.running import Setup
from pst_perception.training import takes, teaching


def teach(
    bags: Sequence[str | Path],
    labels: Sequence[str | Path] = (),
    model: str | Path = "everyday",
    *,
    remove: Sequence[str] = (),
    mirror: bool = True,
    topic: str | None = None,
    settings: Mapping[str, object] | None = None,
    progress: Progress | None = None,
) -> teaching.Lesson:
    """`model` with the bags' labelled gestures, and without the classes to `remove`. Save the lesson's `model`."""
    if not bags and (labels or not remove):
        raise PstError("give a bag with its --labels, or a class to --remove")
    setup = Setup.load(model, settings)
    if not isinstance(setup.model.info, ActionInfo):
        raise PstError(f"'{model}' is no action model")
    recordings = [Bag(path, progress) for path in bags]
    spans = bag_spans(recordings, topic, [Path(path) for path in labels])
    spelling = [*BACKGROUND, *setup.model.info.classes, *(span.label for own in spans for span in own)]
    exemplars = []
    for bag, own in zip(recordings, spans, strict=True):
        stream = setup.open_stream()
        performed = list(takes.from_bag(bag, bag.sensor_topic(topic), respell(own, spelling), stream))
        exemplars += teaching.embed_takes(stream.model, performed, mirror)
    setup.model.network.cpu()
    return teaching.teach(setup.model, exemplars, remove)
