"""The parts of person finding: the range image, the grouping of votes, and the tracker."""

from contextlib import nullcontext
from itertools import count

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation
from torch.testing import assert_close

from pst_perception import ops
from pst_perception.clouds.levelling import levelling
from pst_perception.clouds.sampling import OPTICAL_TO_BODY
from pst_perception.nn.people import OFFSET, OUTPUTS, PERSON
from pst_perception.ops import images
from pst_perception.people.grouping import group
from pst_perception.people.range_image import project
from pst_perception.people.tracker import OCCLUSION_S, Sighting, Tracker
from pst_perception.sim.body import Body, place
from pst_perception.sim.signals import give_signal
from pst_perception.stream.action import open_detector

from helpers import ROOM, UPRIGHT, acting, model

SEEDS = st.integers(0, 1 << 30)
PIXEL, MAX_PIXELS = 1 / 128, 20_000


@pytest.fixture(scope="module")
def detector():
    return open_detector("people", torch.device("cpu"))


def pair():
    """The valid points and the instances of two people who touch."""
    xyz, instances = ROOM.shoot([place(acting("bend")[0], np.array([2.8, y]), np.pi) for y in (0.25, -0.25)], 0)
    return xyz[xyz[..., 2] > 0], instances[xyz[..., 2] > 0]


def odd_cloud(seed):
    """A blob, a sheet, a line or one point repeated, anywhere about the sensor."""
    rng = np.random.default_rng(seed)
    spreads = rng.choice([0, 0.01, 1, 50], 3)
    points = rng.normal(rng.choice([0, 0.05, -3, 100], 3), spreads, (rng.choice([1, 31, 500, 5000]), 3))
    upright = Rotation.random(random_state=seed).as_matrix() if seed % 2 else np.eye(3)
    return torch.from_numpy(points).float(), upright


def voting_truly(points, instances, device="cpu"):
    """A range image, and outputs by which each pixel of a person votes for their centre."""
    image = project(torch.from_numpy(points).to(device), OPTICAL_TO_BODY, PIXEL, MAX_PIXELS)
    centres = np.array([points[instances == number].mean(0) for number in range(instances.max() + 1)])
    sources = image.sources.cpu().numpy()
    rows, columns = np.nonzero((sources >= 0) & (instances[sources] > 0))
    axes = image.axes(torch.from_numpy(rows), torch.from_numpy(columns)).numpy()
    outputs, sources = np.zeros((OUTPUTS, *sources.shape), np.float32), sources[rows, columns]
    outputs[PERSON] = -9
    outputs[PERSON, rows, columns] = 9
    outputs[OFFSET, rows, columns] = np.einsum("ijp,pj->ip", axes, centres[instances[sources]] - points[sources])
    return image, torch.from_numpy(outputs).to(device), centres[1:]


@given(SEEDS)
def test_any_cloud_makes_a_bounded_image_whose_pixels_look_at_their_points(seed):
    points, upright = odd_cloud(seed)
    image = project(points, upright, PIXEL, MAX_PIXELS)
    assert image.ranges.numel() < 1.2 * MAX_PIXELS
    rows, columns = image.ranges.nonzero().T
    ranges = image.ranges[rows, columns]
    errors = (image.axes(rows, columns)[0] * ranges - points[image.sources[rows, columns]].T).norm(dim=0)
    assert (errors <= 2.2 * image.step * ranges + 1e-4).all()


@given(SEEDS)
def test_the_twins_project_and_label_points_as_the_kernels_do(seed):
    points, upright = odd_cloud(seed) if seed % 4 else (torch.from_numpy(pair()[0]), OPTICAL_TO_BODY)
    image = project(points, upright, PIXEL, MAX_PIXELS)
    low, high = np.quantile(image.polar[:2], [0.05, 0.9], axis=1).astype(np.float32)
    labels = torch.randint(-1, 3, image.ranges.shape, generator=torch.Generator().manual_seed(seed)).int()
    results = []
    for back_end in (nullcontext(), ops.use_twin()):
        with back_end:
            solid, columns = images.solid_points(image.polar, low, high)
            projected = images.z_buffer(image.polar, solid, image.view, image.ranges.shape)
            results.append((solid, columns, *projected, image.to_points(labels)))
    assert_close(*results, rtol=0, atol=0)


@given(SEEDS)
def test_no_cloud_breaks_the_detector_and_no_point_has_two_owners(detector, seed):
    points, upright = odd_cloud(seed)
    with ops.use_twin() if seed % 3 == 0 else nullcontext():
        found = detector.detect(points, upright)
    members = [number for person in found.people for number in person.members.tolist()]
    assert len(members) == len(set(members))
    assert all(0 < person.confidence <= 1 and np.isfinite(person.centre).all() for person in found.people)
    assert np.isfinite([found.scene_up, found.people_up]).all()


def test_true_votes_part_people_who_touch(device):
    points, instances = pair()
    image, outputs, centres = voting_truly(points, instances, device)
    people = group(torch.from_numpy(points).to(device), image, outputs, outputs[PERSON] > 0, OPTICAL_TO_BODY)
    people.sort(key=lambda person: person.centre[0])
    assert_allclose([person.centre for person in people], centres, atol=0.02)
    for number, person in enumerate(people, 1):
        assert np.mean(instances[person.members.cpu()] == number) > 0.95
        assert len(person.members) > 0.95 * np.sum(instances == number)
        assert (person.points == points[person.members.cpu()]).all()


def test_a_doubtful_hand_is_kept_and_the_doubtful_floor_is_not(device):
    raised = give_signal("raise_hand", UPRIGHT, 15, np.random.default_rng(0))
    xyz, instances = ROOM.shoot([place(Body().spheres(raised)[len(raised) // 2], np.array([3.5, 0]), np.pi)], 0)
    points, instances = xyz[xyz[..., 2] > 0], instances[xyz[..., 2] > 0]
    heights = ROOM.camera.pose[2, :3] @ points.T + ROOM.camera.pose[2, 3]
    is_hand = (instances == 1) & (heights > heights[instances == 1].max() - 0.15)
    is_floor = (instances == 0) & (heights < 0.05)
    image, outputs, _ = voting_truly(points, instances, device)
    outputs[PERSON, torch.from_numpy(is_hand | is_floor).to(device)[image.sources]] = -3
    (person,) = group(torch.from_numpy(points).to(device), image, outputs, outputs[PERSON] > 0, OPTICAL_TO_BODY)
    assert is_hand[person.members.cpu()].sum() > 0.9 * is_hand.sum() > 20
    assert is_floor[person.members.cpu()].mean() < 0.02


def test_people_are_found_all_around_a_sensor_and_across_the_seam(detector):
    points, instances = pair()
    turns = Rotation.from_euler("y", [[0], [90], [180], [270]], degrees=True).as_matrix().astype(np.float32)
    level = points @ Rotation.from_euler("x", -8, degrees=True).as_matrix().T.astype(np.float32)
    found = detector.detect(torch.from_numpy(np.concatenate(level @ turns)), OPTICAL_TO_BODY).people
    sure = [person for person in found if person.confidence > 0.7]
    assert len(sure) == 8
    assert all(np.mean(np.tile(instances, 4)[person.members.cpu()] > 0) > 0.8 for person in sure)


def test_the_detector_runs_the_trained_network_on_any_device(where):
    ranges = project(torch.from_numpy(pair()[0]), OPTICAL_TO_BODY, PIXEL, MAX_PIXELS).ranges[None, :96, :128]
    steps = torch.tensor([PIXEL])
    with torch.no_grad():
        fused = open_detector("people", torch.device(where)).network(ranges.to(where), steps.to(where))
        for got, expected in zip(fused, model("people").network(ranges, steps), strict=True):
            assert_allclose(got.cpu(), expected, atol=1e-3 if where == "cpu" else 0.1)


@given(SEEDS)
def test_levelling_turns_any_up_onto_z(seed):
    up = np.array([0, 0, -1.0]) if seed % 8 == 0 else Rotation.random(random_state=seed).apply([0, 0, 1])
    assert_allclose(levelling(up) @ up, [0, 0, 1], atol=1e-3)
    assert np.linalg.det(levelling(up)) == pytest.approx(1, abs=1e-3)


@given(SEEDS)
def test_ids_follow_people_through_a_crossing_in_which_one_is_hidden(seed):
    rng, tracker, owners = np.random.default_rng(seed), Tracker(count(1)), {}
    speeds, rate = rng.uniform(0.6, 1.5, 2) * [1, -1], rng.uniform(8, 30)
    for time in np.arange(-1.5, 1.5, 1 / rate):
        seen = [who for who in rng.permutation(2) if who == 0 or abs(time) > 0.25]
        centres = [np.array([3 + 0.4 * who, speeds[who] * time, 1]) + rng.normal(0, 0.03, 3) for who in seen]
        for number, i in tracker.update([Sighting(centre, 0.97, True) for centre in centres], time).items():
            assert owners.setdefault(number, seen[i]) == seen[i]
    assert sorted(owners.values()) == [0, 1]


def test_who_is_briefly_seen_in_two_parts_keeps_their_id():
    tracker = Tracker(count(1))
    places = [[3.0]] * 15 + [[3.0, 2.6]] * 3 + [[2.6]] * 30
    for frame, own in enumerate(places):
        seen = tracker.update([Sighting(np.array([x, 0, 0]), 0.95, True) for x in own], frame / 15)
        assert 1 in seen
    assert tracker.numbers == [1]


@given(st.lists(st.lists(st.tuples(st.floats(0, 3), st.floats(0, 1), st.booleans()), max_size=4), max_size=40))
def test_a_sighting_serves_one_track_and_an_ended_id_never_returns(frames):
    tracker, ended = Tracker(count(1)), set()
    for frame, sightings in enumerate(frames):
        before = set(tracker.numbers)
        seen = tracker.update([Sighting(np.array([x, 0, 0]), *rest) for x, *rest in sightings], frame / 8)
        ended |= before - set(tracker.numbers)
        assert len(set(seen.values())) == len(seen)
        assert seen.keys() <= set(tracker.numbers) - ended
    tracker.update([], len(frames) / 8 + OCCLUSION_S)
    assert not tracker.numbers


@pytest.mark.parametrize(
    ("confidences", "tracked"),
    [([0.99], True), ([0.82] * 4, True), ([0.82, 0, 0, 0, 0] * 9, False), ([0.6] * 50, False)],
)
def test_a_doubtful_detection_must_last_to_get_an_id(confidences, tracked):
    tracker = Tracker(count(1))
    seen = [tracker.update([Sighting(np.ones(3), one, True)], frame / 15) for frame, one in enumerate(confidences)]
    assert any(seen) == tracked
