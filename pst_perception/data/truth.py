"""The ground truth of bags."""

from collections.abc import Sequence
from pathlib import Path

from pst_perception.clouds import wire
from pst_perception.data import messages
from pst_perception.data.bags import Bag
from pst_perception.data.labels import SLACK, Span, fit_spans, read_labels
from pst_perception.data.replay import stamp_range
from pst_perception.errors import PstError


def bag_spans(bags: Sequence[Bag], topic: str | None, labels: Sequence[Path]) -> list[list[Span]]:
    """Each bag's actions: from a labels file of its own, from one for all bags, or else from its truth topic."""
    if not labels:
        for bag in bags:
            if messages.TRUTH_TOPIC not in bag.topics:
                raise PstError(f"{bag.path} has no {messages.TRUTH_TOPIC} topic. Give its labels with --labels.")
        return [[messages.truth_span(record.raw) for record in bag.read([messages.TRUTH_TOPIC])] for bag in bags]
    if len(labels) not in (1, len(bags)):
        raise PstError(f"there are {len(labels)} labels files for {len(bags)} bags. Give one for each, in order.")
    files = [read_labels(path) for path in labels]
    ranges = [stamp_range(bag, bag.cloud_topic(topic)) for bag in bags]
    if len(files) == len(bags):
        return [fit_spans(spans, *limits) for spans, limits in zip(files, ranges, strict=True)]
    shared: list[list[Span]] = [[] for _ in bags]
    for span in files[0]:
        homes = [i for i, (first, last) in enumerate(ranges) if first - SLACK <= span.start <= span.end <= last + SLACK]
        if len(homes) != 1:
            raise PstError(
                f"{span.origin}: {span.start} to {span.end} lies in {len(homes)} of the bags. A file for several "
                "bags must have stamps; or give --labels once for each bag."
            )
        shared[homes[0]].append(span)
    return shared


def bag_classes(bag: Bag) -> tuple[str, ...]:
    """The names of the numbers in its clouds' `label` field, if the bag has them."""
    records = bag.read([messages.TRUTH_CLASSES]) if messages.TRUTH_CLASSES in bag.topics else ()
    return next((tuple(wire.decode(record.raw, messages.LABEL_INFO).classes) for record in records), ())
