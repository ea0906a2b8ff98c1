"""Simulated falls: announcing them from a room, and scoring them."""

from dataclasses import replace

import numpy as np
import pytest

from pst_perception.people import skeleton
from pst_perception.sim import things
from pst_perception.sim.body import Body, place
from pst_perception.sim.falls import fall
from pst_perception.sim.performances import Performance
from pst_perception.stream.tasks import open_stream
from pst_perception.training.motion_takes import room_take
from pst_perception.training.room_takes import Followed

from helpers import ROOM, UPRIGHT, events, in_room, model


def going_down(on_purpose, seed=0):
    return fall(np.tile(UPRIGHT, (20, 1, 1)), 15, np.random.default_rng(seed), on_purpose)


def run(skeletons, room=ROOM):
    spheres = Body().spheres(np.pad(skeletons, ((0, 25), (0, 0), (0, 0)), "edge"))
    clouds = in_room(place(spheres, ROOM.spot + np.array([0.6, 0]), np.pi / 2), room=room)
    return list(open_stream(model("everyday")).run(clouds))


@pytest.mark.parametrize("on_purpose", [False, True])
def test_a_simulated_fall_is_told_from_lying_down(on_purpose):
    steps = run(going_down(on_purpose))
    assert ("fall" in events(steps)) != on_purpose
    assert [person for step in steps for person in step.people][-1].posture == "lying"


@pytest.mark.parametrize("on_purpose", [False, True])
def test_a_fall_behind_furniture_is_told_from_lying_down_there(on_purpose):
    counter = things.block(np.array([0.1, 4, 0.95]), x=ROOM.spot[0] - 1)
    steps = run(going_down(on_purpose), replace(ROOM, things=(*ROOM.things, counter)))
    assert not any(step.people for step in steps[-20:])
    assert ("fall" in events(steps)) != on_purpose


@pytest.mark.parametrize("seed", range(4))
def test_the_points_tell_whether_a_crumpled_skeleton_lies_or_sits(seed):
    sitting = UPRIGHT.copy()
    sitting[skeleton.LEGS] += [0.4, 0, 0.4]
    crumpled = 0.6 * sitting
    assert skeleton.posture(crumpled, going_down(False, seed)[-1]) == "lying"
    assert skeleton.posture(crumpled, sitting) == "sitting"


def test_a_head_and_shoulders_over_a_counter_dont_lie():
    counter = things.block(np.array([0.1, 4, 1.2]), x=ROOM.spot[0])
    steps = run(UPRIGHT[None], replace(ROOM, things=(*ROOM.things, counter)))
    postures = [person.posture for step in steps for person in step.people]
    assert len(postures) > 15
    assert "lying" not in postures


@pytest.mark.parametrize("seed", [2, 3])
def test_someone_who_is_cut_out_and_falls_neither_turns_nor_tilts_the_view(seed):
    steps = run(going_down(False, seed), replace(ROOM, things=()))
    assert all(step.up == pytest.approx(steps[0].up) for step in steps)
    assert "standing" not in [person.posture for step in steps[-20:] for person in step.people]


def test_a_take_that_is_lost_on_the_way_is_scored_but_not_learnt_from():
    performance = Performance("fall", "", going_down(on_purpose=False))
    frames = list(np.random.default_rng(0).normal(size=(len(performance.joints), 64, 3)))
    whole, early, late = Followed(0, frames), Followed(0, frames[:26]), Followed(10, frames[10:])
    assert not room_take(performance, [whole], 64, held_out=False)[0]["lost"]
    assert room_take(performance, [early, late], 64, held_out=True)[0]["lost"]
    assert room_take(performance, [early], 64, held_out=False) is None
    assert room_take(performance, [late], 64, held_out=True) is None
