"""Simulated falls: announcing them from a room, and scoring them."""

from dataclasses import replace

import numpy as np
import pytest

from pst_perception.sim import things
from pst_perception.sim.body import Body, place
from pst_perception.sim.falls import fall
from pst_perception.sim.performances import Performance
from pst_perception.stream.tasks import open_stream
from pst_perception.training.motion_takes import room_take
from pst_perception.training.room_takes import Followed

from helpers import ROOM, UPRIGHT, events, in_room, model


def going_down(on_purpose):
    return fall(np.tile(UPRIGHT, (20, 1, 1)), 15, np.random.default_rng(0), on_purpose)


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


def test_a_take_that_is_lost_on_the_way_is_scored_but_not_learnt_from():
    performance = Performance("fall", "", going_down(on_purpose=False))
    frames = list(np.random.default_rng(0).normal(size=(len(performance.joints), 64, 3)))
    whole, early, late = Followed(0, frames), Followed(0, frames[:26]), Followed(10, frames[10:])
    assert not room_take(performance, [whole], 64, held_out=False)[0]["lost"]
    assert room_take(performance, [early, late], 64, held_out=True)[0]["lost"]
    assert room_take(performance, [early], 64, held_out=False) is None
    assert room_take(performance, [late], 64, held_out=True) is None
