"""The event detector, on written-out runs of predictions: a letter for each window, or a dot for none."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pst_perception.clouds.wire import SECOND
from pst_perception.people.person import Person
from pst_perception.stream.events import STEADY_PAUSE, STEADY_SHORTEST, EventDetector
from pst_perception.stream.results import Prediction

from helpers import UPRIGHT

PERIOD = SECOND // 10
WINDOW = 15 * PERIOD
SCORES = {"a": (0.9, 0.1), "b": (0.1, 0.9), "?": (0.55, 0.45), ".": (0.5, 0.5)}
SCORES |= {"F": (0.97, 0.03), "l": (0.85, 0.15), "f": (0.75, 0.25)}  # A sure fall, a likely one and a doubtful one
SOMEONE = Person(1, np.zeros(3), np.ones(3))


def detect(run, classes="ab", sinking=0.0, person=SOMEONE, **options):
    """The person sinks by `sinking` metres from window to window."""
    detector, events = EventDetector(classes, WINDOW / SECOND, **options), []
    for number, sign in enumerate(run):
        stamp, scores, activity = number * PERIOD, np.array(SCORES[sign]), float(sign != ".")
        label = "idle" if sign == "." else classes[scores.argmax()]
        window = (UPRIGHT - [0, 0, sinking * number],)
        prediction = Prediction(
            stamp, stamp - WINDOW, person, label, scores.max(), scores, activity, np.empty(0), window
        )
        events += detector.update(prediction, 0.6)
    return events + detector.finish((len(run) - 1) * PERIOD, 0.6)


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        ("..........", ""),
        ("..aaaaaa....", "a"),
        ("..aaa.......", ""),  # A flicker
        ("..a.a.a.a....", ""),  # Its gaps don't count.
        ("aaa.......", "a"),  # It began before the first window was full.
        ("aa........", ""),
        ("......aa", "a"),  # The track ended, so this may be no flicker.
        ("..aaa.aaa....", "a"),  # Too short for a pause
        ("aaaaaa....aaaaaa....", "aa"),
        ("a" * 80 + "....", "a"),
        ("a" * 16 + "b" * 16 + "....", "ab"),
        ("a" * 16 + "b" * 7 + "....", "a"),  # What trails an action
        ("aabaaaba....", "a"),
        ("????????....", ""),
    ],
)
def test_each_performance_is_one_event(run, expected):
    assert "".join(event.label for event in detect(run)) == expected


def test_an_event_has_its_mean_score_and_the_middles_of_its_first_and_last_window():
    (event,) = detect("..aaaaab....")
    assert (event.start, event.end) == (2 * PERIOD - WINDOW // 2, 7 * PERIOD - WINDOW // 2)
    assert event.stamp == 10 * PERIOD
    assert event.score == pytest.approx((5 * 0.9 + 0.1) / 6)


def test_the_rest_of_an_interrupted_action_is_no_event():
    assert [event.label for event in detect("aaaaaaaa....bbbbbb....", muted=True)] == ["b"]


def test_a_steady_action_goes_on_across_a_short_halt():
    assert len(detect("a" * 20 + "." * 13 + "a" * 20, pause=STEADY_PAUSE)) == 1
    assert len(detect("a" * 20 + "." * 17 + "a" * 20, pause=STEADY_PAUSE)) == 2


def test_a_step_or_two_is_no_steady_action():
    assert not detect(".." + "a" * 8 + "....", shortest=STEADY_SHORTEST)
    assert len(detect(".." + "a" * 12 + "....", shortest=STEADY_SHORTEST)) == 1


def test_a_window_that_is_shorter_than_the_shortest_episode_still_gives_events():
    assert len(detect(".." + "a" * 40 + "....", shortest=2 * WINDOW)) == 1


@given(st.lists(st.tuples(st.sampled_from("ab?."), st.integers(1, 20)), max_size=8))
def test_events_are_in_order_and_were_seen(stretches):
    run = "".join(sign * length for sign, length in stretches)
    events = detect(run)
    assert [event.stamp for event in events] == sorted(event.stamp for event in events)
    for event in events:
        assert event.start <= event.end <= event.stamp
        assert event.label in run[: event.stamp // PERIOD + 1]


def test_a_fall_is_announced_once_while_it_happens_and_only_if_it_is_sure():
    def stamps(run):
        return [event.stamp // PERIOD for event in detect(run, classes=("fall", "b"))]

    assert stamps(".." + "F" * 30 + "....") == [6]
    assert stamps("..llllllll....") == [6]
    assert stamps("..F.F.F.F....") == []
    assert stamps("..ffffffff....") == stamps("..FFF....") == []


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        ("..bbbll", ["fall"]),
        ("..bbbbF", ["b"]),
        ("..ff", ["fall"]),
        ("..??", []),
        ("..ll..", []),
        ("..FFFFFFF", ["fall"]),
    ],
)
def test_a_fall_is_announced_if_its_person_is_lost_in_it(run, expected):
    assert [event.label for event in detect(run, classes=("fall", "b"))] == expected


@pytest.mark.parametrize(("run", "falls"), [("l" * 20 + "....", 0), ("ll", 0), ("F" * 20 + "....", 1), ("FF", 1)])
def test_only_a_sure_fall_is_announced_of_someone_who_was_sinking_before_the_window(run, falls):
    assert len(detect("." * 9 + run, classes=("fall", "b"), sinking=0.03)) == falls


@pytest.mark.parametrize(("sign", "falls"), [("l", 0), ("F", 1)])
def test_only_a_sure_fall_is_announced_of_someone_who_stands(sign, falls):
    standing = replace(SOMEONE, points=UPRIGHT, joints=UPRIGHT)
    assert len(detect(".." + sign * 9 + "....", classes=("fall", "b"), person=standing)) == falls
