"""The ground truth of bags."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pst_perception.clouds import wire
from pst_perception.errors import PstError
from pst_perception.io import messages
from pst_perception.io.labels import SAME_READING_S, SLACK, Span, fit_spans, read_labels
from pst_perception.io.recording import Recording
from pst_perception.io.stamps import cloud_stamps


def bag_spans(bags: Sequence[Recording], topic: str | None, labels: Sequence[Path]) -> list[list[Span]]:
    """Each bag's actions: from a labels file of its own, from one for all bags, or else from its truth topic."""
    if not labels:
        for bag in bags:
            if messages.TRUTH_TOPIC not in bag.topics:
                raise PstError(f"{bag.path} has no {messages.TRUTH_TOPIC} topic. Give its labels with --labels.")
        return [[messages.truth_span(record.raw) for record in bag.read([messages.TRUTH_TOPIC])] for bag in bags]
    if len(labels) not in (1, len(bags)):
        raise PstError(f"there are {len(labels)} labels files for {len(bags)} bags. Give one for each, in order.")
    files = [read_labels(path) for path in labels]
    stamps = [cloud_stamps(bag, bag.sensor_topic(topic)) for bag in bags]
    ranges = [(float(own.min()), float(own.max())) for own in stamps]
    if len(files) == len(bags):
        placed = [fit_spans(spans, *limits) for spans, limits in zip(files, ranges, strict=True)]
    else:
        placed = _share_out(files[0], ranges)
    for bag, spans, own in zip(bags, placed, stamps, strict=True):
        for span in spans:
            _check_recorded_once(span, own, bag)
    return placed


def _check_recorded_once(span: Span, stamps: np.ndarray, bag: Recording) -> None:
    """After a jump of the sensor's clock, a time within the bag's range may have no cloud, or two."""
    near = stamps[(span.start - SLACK <= stamps) & (stamps <= span.end + SLACK)]
    if not len(near):
        before = stamps[stamps < span.start].max()
        after = stamps[stamps > span.end].min()
        raise PstError(
            f"{span.origin}: {bag.path} has no cloud in this span, as its stamps jump from {before:.3f} to "
            f"{after:.3f}. Remove the span, or give stamps in columns named start_stamp and end_stamp."
        )
    if (np.diff(near) < -SLACK).any():
        raise PstError(
            f"{span.origin}: the stamps of {bag.path} jump back, and pass this span twice. "
            "Remove the span, or cut the bag at the jump."
        )


def _share_out(spans: list[Span], ranges: list[tuple[float, float]]) -> list[list[Span]]:
    """Each span goes to the bag whose stamps hold it."""
    first_stamps = [first for first, _ in ranges]
    longest = max(last - first for first, last in ranges)
    may_be_elapsed = spans[-1].end <= longest + SLACK and min(first_stamps) > SAME_READING_S
    if spans[0].clock == "elapsed" or (spans[0].clock == "either" and may_be_elapsed):
        raise PstError(
            f"{spans[0].origin}: the times seem to count from a first cloud. Give --labels once for each bag. "
            "A file for several bags must have stamps; if it has, name its columns start_stamp and end_stamp."
        )
    shared: list[list[Span]] = [[] for _ in ranges]
    for span in spans:
        homes = [i for i, (first, last) in enumerate(ranges) if first - SLACK <= span.start <= span.end <= last + SLACK]
        if len(homes) != 1:
            raise PstError(
                f"{span.origin}: {span.start} to {span.end} lies in {len(homes)} of the bags. A file for several "
                "bags must have stamps; or give --labels once for each bag."
            )
        shared[homes[0]].append(span)
    return shared


def bag_classes(bag: Recording) -> tuple[str, ...]:
    """The names of the numbers in its clouds' `label` field, if the bag has them."""
    records = bag.read([messages.TRUTH_CLASSES]) if messages.TRUTH_CLASSES in bag.topics else ()
    return next((tuple(wire.decode(record.raw, messages.LABEL_INFO).classes) for record in records), ())
