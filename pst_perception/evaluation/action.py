"""Scoring an action stream against labelled spans."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pst_perception import datasets
from pst_perception.clouds.cloud import Cloud
from pst_perception.clouds.wire import SECOND
from pst_perception.errors import PstError
from pst_perception.evaluation.scores import NO_RESULT, Score, ScoringData
from pst_perception.evaluation.tables import Figures, Table, show
from pst_perception.io.labels import Span, respell
from pst_perception.io.replay import feed, replay
from pst_perception.io.truth import bag_spans
from pst_perception.sim import scenes
from pst_perception.stream.base import ModelStream
from pst_perception.stream.results import Event, Person, Prediction, Step
from pst_perception.stream.specs import BACKGROUND

NO_EMBEDDING = np.empty(0)


def _box(person: Person) -> Person:
    """Without the points, which would fill the memory on a long recording."""
    return Person(person.track, person.center, person.size)


@dataclass
class Outcome:
    """All that a stream said about a recording."""

    predictions: list[Prediction] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    stamps: list[float] = field(default_factory=list)

    @classmethod
    def collect(cls, steps: Iterable[Step]) -> "Outcome":
        outcome = cls()
        for step in steps:
            outcome.predictions += (
                replace(one, person=_box(one.person), embedding=NO_EMBEDDING, window=()) for one in step.predictions
            )
            outcome.events += step.events
            outcome.stamps.append(step.stamp / SECOND)
        return outcome

    def minutes(self, max_gap: float) -> float:
        """How long the stream ran, without its breaks."""
        gaps = np.diff(self.stamps)
        return float(gaps[(gaps > 0) & (gaps <= max_gap)].sum()) / 60


def clouds_of(items: Iterable[Cloud | Span], spans: list[Span]) -> Iterator[Cloud]:
    """A scene's clouds. Its spans are added to `spans` as they pass."""
    for item in items:
        if isinstance(item, Span):
            spans.append(item)
        else:
            yield item


def check_labels(spans: Sequence[Span], classes: Sequence[str]) -> None:
    for span in spans:
        if span.label not in (*classes, *BACKGROUND):
            where = f"{span.origin}: " if span.origin else ""
            raise PstError(f"{where}the model has no class '{span.label}'. It has: {', '.join(classes)}")


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def score_actions(stream: ModelStream[Step], data: ScoringData) -> Score:
    classes = stream.model.info.classes
    spans: list[Span] = []
    if bag := data.bag:
        data.refuse_scene()
        topic = bag.sensor_topic(data.topic)
        spans = respell(bag_spans([bag], topic, [data.labels] if data.labels else [])[0], classes + BACKGROUND)
        check_labels(spans, classes)
        steps = replay(bag, topic, stream)
    else:
        data.refuse_labels()
        _, videos = datasets.find_videos(data.path, data.split, data.protocol)
        if videos[0].ordered:
            raise PstError("Moving MNIST is no sensor's stream. Train and score it with `pst sweep moving-mnist`.")
        check_labels([Span(0, 0, video.label) for video in videos], classes)
        clouds = clouds_of(scenes.play(videos, data.scene), spans)
        steps = feed(data.progress.track(clouds, description="Frames"), stream)
    outcome = Outcome.collect(steps)
    figures = score(outcome, spans, stream)
    return Score(figures, *_tables(figures), outcome)


def score(outcome: Outcome, spans: Sequence[Span], stream: ModelStream[Step]) -> Figures:
    """The figures of `pst eval`. A window belongs to the span in which its middle lies."""
    classes = stream.model.info.classes
    check_labels(spans, classes)
    spans = [span for span in spans if span.label in classes]
    middles = np.array([(one.window_start + one.stamp) / 2 / SECOND for one in outcome.predictions])
    confusion = np.zeros((len(classes), len(classes) + 1), int)
    windows = np.zeros((len(classes), 2), int)  # Right, and all
    videos = []
    for span in spans:
        inside = (outcome.predictions[i] for i in np.flatnonzero((middles >= span.start) & (middles <= span.end)))
        scores = np.array([one.scores for one in inside if span.is_about(one.person)]).reshape(-1, len(classes))
        truth = classes.index(span.label)
        guess = scores.mean(0).argmax() if len(scores) else len(classes)
        confusion[truth, guess] += 1
        windows[truth] += np.count_nonzero(scores.argmax(1) == truth), len(scores)
        predicted = (*classes, NO_RESULT)[guess]
        videos.append({"start": span.start, "end": span.end, "label": span.label, "predicted": predicted})
    per_class = {
        name: {
            "videos": int(confusion[i].sum()),
            "right": int(confusion[i, i]),
            "recall": _ratio(confusion[i, i], confusion[i].sum()),
            "precision": _ratio(confusion[i, i], confusion[:, i].sum()),
            "window_accuracy": _ratio(*windows[i]),
        }
        for i, name in enumerate(classes)
    }
    return {
        "videos": len(spans),
        "videos_right": int(confusion.trace()),
        "video_accuracy": _ratio(confusion.trace(), len(spans)),
        "windows": int(windows[:, 1].sum()),
        "window_accuracy": _ratio(*windows.sum(0)),
        "events": score_events(outcome.events, spans, outcome.minutes(stream.settings.max_gap)),
        "classes": per_class,
        "confusion": {"columns": [*classes, NO_RESULT], "rows": confusion.tolist()},
        "spans": videos,
    }


def score_events(events: Sequence[Event], spans: Sequence[Span], minutes: float) -> Figures:
    """An event is right if it overlaps a span of its class that no earlier event has claimed."""
    unclaimed = dict(enumerate(spans))
    delays = []
    for event in events:
        for number, span in unclaimed.items():
            overlaps = event.start / SECOND <= span.end and event.end / SECOND >= span.start
            if overlaps and event.label == span.label and span.is_about(event.person):
                delays.append(event.stamp / SECOND - unclaimed.pop(number).end)
                break
    right = len(delays)
    return {
        "count": len(events),
        "false": len(events) - right,
        "precision": _ratio(right, len(events)),
        "recall": _ratio(right, len(spans)),
        "f1": _ratio(2 * right, len(events) + len(spans)),
        "median_delay_s": float(np.median(delays)) if delays else None,
        "minutes": minutes,
        "false_per_minute": _ratio(len(events) - right, minutes),
    }


def _tables(figures: Figures) -> tuple[Table, dict[str, str]]:
    events = figures["events"]
    keys = ("recall", "precision", "window_accuracy")
    classes = [
        [name, f"{one['right']} of {one['videos']}", *(show(one[key]) for key in keys)]
        for name, one in figures["classes"].items()
        if one["videos"] or one["precision"] is not None
    ]
    false = f"{show(events['false_per_minute'], '.2f')} ({events['false']} in {events['minutes']:.1f} min)"
    return Table("Classes", ["Class", "Videos right", "Recall", "Precision", "Windows right"], classes), {
        "Video accuracy": f"{show(figures['video_accuracy'])} ({figures['videos_right']} of {figures['videos']})",
        "Window accuracy": f"{show(figures['window_accuracy'])} of {figures['windows']}",
        "Event precision / recall": f"{show(events['precision'])} / {show(events['recall'])}",
        "Event F1": show(events["f1"], ".3f"),
        "Median event delay after the span's end": f"{show(events['median_delay_s'], '+.2f')} s",
        "False events a minute": false,
    }
