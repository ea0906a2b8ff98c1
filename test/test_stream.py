"""The action stream, on what sensors really send."""

import logging
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

from pst_perception.clouds.cloud import Cloud
from pst_perception.clouds.sampling import OPTICAL_TO_BODY
from pst_perception.clouds.wire import SECOND
from pst_perception.stream.action import ActionStream
from pst_perception.stream.activations import activations
from pst_perception.stream.pacing import Pacer, Slot
from pst_perception.stream.restarts import BRIEF
from pst_perception.stream.results import newest_only
from pst_perception.stream.settings import ActionSettings

from helpers import OPTICAL, START, cut_out, events, feed, model, new_stream, predictions, serialised, stamped

KICK = ["side_kick"]
WINDOW = model().info.window


def scores(steps):
    return np.array([one.scores for one in predictions(steps)])


def test_one_event_with_idle_around_it():
    steps = feed(new_stream(), stamped(cut_out()))
    assert events(steps) == KICK
    assert predictions(steps)[-1].label == "idle"
    assert len(predictions(steps)) == len(cut_out()) - WINDOW + 1
    assert_allclose(scores(steps).sum(1), 1, atol=1e-5)
    assert steps[-1].lost == [1]


def test_the_stream_equals_the_batch_network():
    steps = feed(new_stream(), stamped(cut_out()[:40]))
    with torch.no_grad():
        logits = model().network(torch.from_numpy(np.array([one.window for one in predictions(steps)])))
    assert len(logits) == 40 - WINDOW + 1
    assert_allclose(scores(steps), model().info.probabilities(logits)[0], atol=1e-4)


def test_a_batch_that_spans_a_restart_gives_the_same():
    clouds = stamped(cut_out()[10:45]) + stamped(cut_out("bend")[10:45], start=2 * START)
    stream = new_stream()
    batched = stream.process([stream.intake.admit(cloud, 0) for cloud in clouds]) + stream.finish()
    assert_allclose(scores(batched), scores(feed(new_stream(), clouds)), atol=1e-4)
    assert events(batched) == ["side_kick", "bend"]


def test_replays_repeat_and_a_batch_of_frames_gives_the_same():
    clouds, stream = stamped(cut_out()), new_stream()
    once = feed(new_stream(), clouds)
    assert_array_equal(scores(feed(new_stream(), map(serialised, clouds))), scores(once))
    batched = stream.process([stream.intake.admit(cloud, 0) for cloud in clouds])
    assert_allclose(scores(batched), scores(once), atol=1e-4)
    assert predictions(newest_only(batched)) == predictions(batched)[-1:]
    assert events(newest_only(batched)) == KICK


@pytest.mark.parametrize("length", [1, 10])
def test_a_short_recording_gets_one_result(length):
    clouds = stamped(cut_out()[20 : 20 + length])
    assert [one.stamp for one in predictions(feed(new_stream(), clouds))] == [clouds[-1].stamp]


@pytest.mark.parametrize("filler", [np.nan, 0])
def test_invalid_points_are_ignored(filler):
    frames = cut_out()[:30]
    padded = [np.insert(frame, np.arange(0, len(frame), 3), filler, axis=0) for frame in frames]
    assert_array_equal(scores(feed(new_stream(), stamped(padded))), scores(feed(new_stream(), stamped(frames))))


@pytest.mark.parametrize("change", [lambda xyz: xyz[::7], lambda xyz: np.repeat(xyz, 3, 0)], ids=["few", "duplicates"])
def test_other_point_counts(change):
    assert events(feed(new_stream(), stamped(map(change, cut_out())))) == KICK


@pytest.mark.parametrize("count", [0, 40])
@pytest.mark.parametrize("find_people", [True, False])
def test_an_empty_or_sparse_cloud_gets_no_label(count, find_people):
    stream = new_stream(find_people=find_people)
    assert not predictions(feed(stream, map(serialised, stamped(frame[::30][:count] for frame in cut_out()))))
    assert "too few points" in stream.health.status


def test_millimetres_are_refused_until_scaled():
    clouds, stream = stamped(frame * 1000 for frame in cut_out()), new_stream()
    assert not feed(stream, clouds)
    assert stream.health.counts["refused"] == len(clouds)
    assert "scale" in stream.health.report(1)[1]
    assert events(feed(new_stream(scale=0.001), clouds)) == KICK


def test_a_malformed_cloud_is_said_once_and_the_stream_goes_on(caplog):
    messages, stream = list(map(serialised, stamped(cut_out()))), new_stream()
    messages[20], messages[30] = messages[20][:-9], b"junk"
    assert events(feed(stream, messages)) == KICK
    assert stream.health.counts["refused"] == 2
    assert [record.levelno for record in caplog.records].count(logging.WARNING) == 1


@pytest.mark.parametrize(
    ("frame_id", "turn", "settings"),
    [
        ("camera_link", OPTICAL_TO_BODY, {}),
        ("depth_camera_link", np.eye(3), {}),  # Optical axes that the name doesn't give away
        (OPTICAL, OPTICAL_TO_BODY, {"axes": "body"}),
        ("link", Rotation.from_euler("xy", [90, 50], degrees=True).inv().as_matrix() @ OPTICAL_TO_BODY,
         {"axes": "body", "roll": 90, "pitch": 50}),
    ],
)  # fmt: skip
def test_other_axes_give_the_same_scores(frame_id, turn, settings):
    frames = cut_out()[10:45]
    turned = feed(new_stream(**settings), stamped((frame @ turn.T for frame in frames), frame_id=frame_id))
    assert_allclose(scores(turned), scores(feed(new_stream(), stamped(frames))), atol=0.02)


def test_a_mount_from_tf():
    mount, stream = Rotation.from_euler("xyz", [170, 40, 75], degrees=True), new_stream()
    stream.poses.add("base_link", "sensor", None, (0.3, 0, 1.4, *mount.as_quat()))
    frames = (mount.inv().apply(frame @ OPTICAL_TO_BODY.T) for frame in cut_out())
    assert events(feed(stream, stamped(frames, frame_id="sensor"))) == KICK


def test_a_missing_pose_is_refused():
    stream = new_stream(fixed_frame="odom")
    assert not feed(stream, stamped(cut_out()[:3]))
    assert f"no pose of '{OPTICAL}' in 'odom'" in stream.health.report(1)[1]


@pytest.mark.parametrize("rate", [10, 25, 30, 90])
def test_other_rates_with_jitter_and_lost_frames(rate):
    rng, stream = np.random.default_rng(rate), new_stream()
    clouds = [
        replace(cloud, stamp=cloud.stamp + int(rng.uniform(-0.2, 0.2) * SECOND / rate))
        for cloud in stamped(cut_out(rate=rate), rate)
        if rng.random() > 0.1
    ]
    steps = feed(stream, clouds)
    assert events(steps) == KICK
    assert stream.health.counts["restarts"] == 0
    assert_allclose(
        [(one.stamp - one.window_start) / SECOND for one in predictions(steps)], (WINDOW - 1) / 15, atol=0.3
    )


@pytest.mark.parametrize(
    "second", [{"start": START + 60 * SECOND}, {"start": START}, {"start": START + 2 * SECOND, "frame_id": "b_optical"}]
)
def test_no_window_spans_a_gap_a_loop_or_a_new_frame(second):
    first, later = stamped(cut_out()[:30]), stamped(cut_out("bend")[:30], **second)
    apart = np.concatenate([scores(feed(new_stream(), part)) for part in (first, later)])
    steps = feed(new_stream(), first + later)
    assert_array_equal(scores(steps), apart)
    assert [track for step in steps for track in step.lost] == [1, 2]


def test_zero_stamps_give_way_to_arrival_times(caplog):
    stream = new_stream()
    steps = [step for cloud in stamped(cut_out()) for step in stream.push(replace(cloud, stamp=0), cloud.stamp)]
    assert events(steps) == KICK
    assert caplog.text.count("arrival times") == 1


def test_repeated_and_reordered_stamps_are_dropped():
    clouds, stream = stamped(cut_out()[:30]), new_stream()
    steps = feed(stream, [*clouds[:10], clouds[9], clouds[7], *clouds[10:]])
    assert stream.health.counts["dropped"] == 2
    assert_array_equal(scores(steps), scores(feed(new_stream(), clouds)))


STEPS = st.lists(st.sampled_from([0, 5, 11, 33, 34, 67, 100, 400, 900, -20, -3000]), max_size=60)


@given(STEPS)
def test_slots_follow_the_stamps(milliseconds):
    pacer, used = Pacer(15, 0.5), []
    for stamp in START + np.cumsum(milliseconds, dtype=int) * 10**6:
        if isinstance(slot := pacer.place(int(stamp), "f"), Slot):
            used.append((stamp / SECOND, slot))
    for (before, earlier), (after, later) in pairwise(used):
        assert later > earlier
        if later.epoch == earlier.epoch:
            assert after > before
            assert abs((later.index - earlier.index) - (after - before) * 15) < 1.001
        else:
            assert later.index == 0


@given(STEPS)
def test_every_frame_is_counted_and_every_track_ends(milliseconds):
    stream, xyz = new_stream(find_people=False), cut_out()[0][::10]
    stamps = START + np.cumsum(milliseconds[:12], dtype=int) * 10**6
    steps = feed(stream, [Cloud.from_xyz(xyz, int(stamp), OPTICAL) for stamp in stamps])
    counts = stream.health.counts
    assert counts["used"] + counts["skipped"] + counts["dropped"] == counts["received"] == len(stamps)
    lost = [track for step in steps for track in step.lost]
    assert lost == sorted({person.track for step in steps for person in step.people})
    seen = {track: [step.stamp for step in steps if track in [one.track for one in step.people]] for track in lost}
    due = {track for track in lost if seen[track][-1] - seen[track][0] >= BRIEF}
    due.update(lost[-1:])  # A brief window gets a result only at the recording's end.
    assert {one.person.track for one in predictions(steps)} == due


def test_thresholds_decide_between_a_class_and_unknown():
    steps = feed(new_stream(min_score=1, idle_score=1, event_score=1), stamped(cut_out()))
    assert {one.label for one in predictions(steps)} == {"unknown"}
    assert not events(steps)


def test_a_lasting_action_is_one_event_and_a_repeated_one_two():
    jog = cut_out("jogging")
    assert events(feed(new_stream(), stamped(jog[:22] + jog[22:50] * 5 + jog[50:]))) == ["jogging"]
    assert events(feed(new_stream(), stamped(cut_out() * 2))) == KICK * 2


def test_asta_reruns_its_window_at_the_set_rate():
    stream = ActionStream(model("action-asta"), ActionSettings(window_rate=5))
    steps = feed(stream, stamped(cut_out()))
    assert events(steps) == KICK
    assert_allclose(np.diff([one.stamp for one in predictions(steps)]) / SECOND, 0.2, atol=1e-6)


@pytest.mark.parametrize(("fill", "expected"), [("repeat", [0.15, 0.15, 0.15]), ("icp", [0.05, 0.1, 0.15])])
def test_lost_frames_are_filled(fill, expected):
    first = cut_out()[0]
    clouds = stamped([first] * WINDOW + [first + np.float32([0.15, 0, 0])] * 3)
    window = predictions(feed(new_stream(fill=fill), clouds[:WINDOW] + clouds[-1:]))[-1].window
    assert_allclose([window[-4][:, 1].mean() - frame[:, 1].mean() for frame in window[-3:]], expected, atol=0.025)


def test_activations_lie_on_the_person():
    prediction = predictions(feed(new_stream(), stamped(cut_out()[:WINDOW])))[0]
    levels = activations(model(), prediction)
    assert len(levels) == len(model().info.network.layers)
    for xyz, strength in levels:
        assert_allclose(np.median(xyz, axis=0), prediction.person.center, atol=0.6)
        assert 0 <= strength.min() < strength.max() <= 1
