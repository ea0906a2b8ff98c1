"""The operators on whole scans, and the LiDAR models' features as a GPU computes them."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from torch.testing import assert_close

from pst_perception import ops
from pst_perception.clouds.changes import Things, network_inputs
from pst_perception.clouds.clusters import cluster
from pst_perception.clouds.ground import level_by_ground
from pst_perception.clouds.ground_profile import Ground
from pst_perception.clouds.voxel_scan import VoxelScan
from pst_perception.ops import scans

from helpers import drive


def street(device="cpu"):
    points = next(iter(drive(1))).cloud.xyz()
    points = points[np.isfinite(points).all(1)]
    return VoxelScan.of(torch.from_numpy(points).to(device), level_by_ground(points, np.eye(3), may_flip=False))


def test_voxels_are_numbered_by_their_first_points(device):
    points = torch.tensor([[2.5, 0, 0.25], [-0.5, 0, 0], [2.25, 0.5, 0.75], [0.5, 0, 0]], device=device)
    members, centres, counts, scatters = (part.tolist() for part in scans.voxelize(points, 1.0))
    assert members == [0, 1, 0, 2]
    assert centres == [[2.375, 0.25, 0.5], [-0.5, 0, 0], [0.5, 0, 0]]
    assert counts == [2, 1, 1]
    assert scatters == [0.125, 0, 0]


def test_cropping_keeps_the_valid_points_in_range_and_notices_millimetres(device):
    rows = [[0, 0, 0], [torch.nan, 1, 1], [torch.inf, 1, 1], [2, 0, 1], [1, 0, 0], [0, 8, 0], [9, 0, 0], [0.5, 0, 0.2]]
    xyz = torch.tensor(rows, device=device)
    limits = np.array([1, 0, 0]), np.array([0.5, 16.5]), np.array([[-20, -20, -20], [20, 10, 20]])
    points, kept, too_far = scans.crop(xyz, 2.0, *limits)
    assert (points.tolist(), kept.tolist(), too_far) == ([[3, 0, 2], [1, 0, 0]], [3, 4], False)
    assert scans.crop(xyz, 1000.0, *limits)[2]


@pytest.mark.parametrize("seed", range(4))
def test_covariances_and_columns_are_those_of_the_nearest_cells(device, seed):
    rng = np.random.default_rng(seed)
    points = rng.normal([60, -60, 0], 1, (rng.integers(1, 500), 3)).astype(np.float32)
    places = np.vstack([points[:20], [0, 0, 0]]).astype(np.float32)
    side = rng.uniform(0.2, 2)
    arguments = torch.from_numpy(points).to(device), torch.from_numpy(places).to(device), side
    moments, reaches = (one(*arguments).T.cpu().numpy() for one in (scans.covariances, scans.column_reaches))
    for place, own_moments, own_reaches in zip(places, moments, reaches, strict=True):
        is_near = np.isin(np.floor(points.astype(float) / side) - np.floor(place.astype(float) / side - 0.5), [0, 1])
        cube = points[is_near.all(1)]
        matrix = np.cov(cube.T, bias=True) if len(cube) > 1 else np.zeros((3, 3))
        assert own_moments == pytest.approx([max(len(cube), 1), *matrix.flat[[0, 4, 8, 1, 2, 5]]], abs=1e-7)
        rises = np.append(points[is_near[:, :2].all(1), 2] - place[2], 0)
        assert own_reaches == pytest.approx([-rises.min(), rises.max()])


@pytest.mark.parametrize("count", [1, 1023, 1024, 5000])
def test_the_curves_order_is_its_twins_with_ties_and_far_points(count):
    points = torch.from_numpy(np.random.default_rng(count).standard_cauchy((count, 3)).astype(np.float32))
    order = scans.curve_order(points, 0.25)
    with ops.use_twin():
        assert order.tolist() == scans.curve_order(points, 0.25).tolist()


@pytest.mark.parametrize("seed", range(6))
def test_clusters_are_the_connected_places_seen_from_above(seed):
    rng = np.random.default_rng(seed)
    places = rng.integers(12, size=(rng.integers(1, 90), 3)).astype(np.float32)
    things = connected_components(cdist(places[:, :2], places[:, :2]) < 1.2)[1]
    expected = [np.flatnonzero(things == thing).tolist() for thing in range(things.max() + 1)]
    assert [rows.tolist() for rows in cluster(places, 1.2)] == expected


def test_a_scans_sample_and_features_are_the_same_on_every_back_end(device):
    scan = street(device)
    sample = scan.sample(2048, np.random.default_rng(0))
    features = torch.cat(scan.network_inputs(sample), 1).cpu()
    with ops.use_twin():
        expected = street()
        assert_close(scan.centres.cpu(), expected.centres)
        assert (sample.cpu() == expected.sample(2048, np.random.default_rng(0))).float().mean() > 0.99
        expected_features = torch.cat(expected.network_inputs(sample.cpu()), 1)
        assert torch.isclose(features, expected_features, atol=1e-3).all(1).float().mean() > 0.99


def test_sampling_and_features_never_wait_for_the_device():
    """The meta device has no values, so it refuses whatever reads one or mixes in a tensor of the host's."""
    scan = street()
    things = Things.of(scan, 64, np.random.default_rng(0))
    scan, things = (
        replace(one, **{name: part.to("meta") for name, part in vars(one).items() if torch.is_tensor(part)})
        for one in (scan, things)
    )
    with ops.use_twin():
        scan = replace(scan, ground=Ground.under(scan.centres))
        assert scan.network_inputs(scan.sample(64, np.random.default_rng(0)))[1].shape == (64, 28)
        assert network_inputs(things.moved(np.eye(4)), things)[1].shape == (2, 64, 16)
