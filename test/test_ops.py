"""One test body for the twins, the CPU kernels, and the CUDA kernels on a GPU and emulated."""

import re
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
import torch
from scipy.sparse.csgraph import connected_components
from torch.testing import assert_close

from pst_perception import ops
from pst_perception.ops import cpu, cuda, twin
from pst_perception.ops.cuda import kernels
from pst_perception.ops.cuda.launch import OPTIONS
from pst_perception.ops.device import check_kernels, cuda_problem

from cuda_emulation import KernelError, compiled, emulated, run

BACK_ENDS = {
    "twin": ops.use_twin,
    "cpu": nullcontext,
    "cuda": nullcontext,
    "emulated Turing": partial(emulated, 750),
    "emulated Hopper": partial(emulated, 900),
}


@pytest.fixture(params=BACK_ENDS)
def device(request):
    if request.param == "cuda" and (problem := cuda_problem()):
        pytest.skip(problem)
    with BACK_ENDS[request.param]():
        yield "cuda" if request.param == "cuda" else "cpu"


def line(*xs, device):
    return torch.tensor([[[x, 0.0, 0.0] for x in xs]], device=device)


def table(*rows, device):
    return torch.tensor(rows, dtype=torch.int32, device=device)


def cloud(*shape, grid=None, seed=0):
    """Random points; on a grid they are full of ties and duplicates."""
    points = torch.rand(*shape, 3, generator=torch.Generator().manual_seed(seed))
    return (points * grid).round() / grid if grid else points


@pytest.mark.parametrize(
    ("xs", "expected"),
    [
        ((0, 1, 10, 4), [0, 2, 3, 1]),
        ((0, -2, 2, 1, -1), [0, 1, 2, 3, 4]),  # Ties go to the lowest index.
        ((5, 5, 7, 7), [0, 2, 0, 0]),  # Only duplicates are left.
        ((1, 0.01, 0.9), [0, 1, 2]),  # A point near the origin counts.
        ((3,), [0]),
    ],
)
def test_farthest_points_by_hand(device, xs, expected):
    assert ops.farthest_points(line(*xs, device=device), len(xs)).tolist() == [expected]


@pytest.mark.parametrize("grid", [None, 4])
@pytest.mark.parametrize("n", [31, 33, 200, 500, 1000, 2049, 4096, 4097, 9001, 70_001])
def test_farthest_points_match_plain_numpy(device, n, grid):
    points, count = cloud(2, n, grid=grid), min(n, 150)
    for frame, chosen in zip(points.numpy(), ops.farthest_points(points.to(device), count).tolist(), strict=True):
        nearest, expected = np.full(n, np.inf), [0]
        while len(expected) < count:
            nearest = np.minimum(nearest, ((frame - frame[expected[-1]]) ** 2).sum(1))
            expected.append(nearest.argmax())
        assert chosen == expected


def test_sampling_a_sampled_cloud_gives_its_prefix(device):
    points = cloud(1, 333).to(device)
    ordered = points[:, ops.farthest_points(points, 100)[0]]
    assert ops.farthest_points(ordered, 50).tolist() == [list(range(50))]


def test_ball_query_by_hand(device):
    points, anchors = line(0, 3, 0.5, 1, 0.25, 0.25, device=device), line(0, 3, 9, 2, device=device)
    balls = ops.ball_query(points, anchors, table([0], device=device), 1.0, 3)
    # The first three; filled with the first hit; empty; and empty, for d = r is outside.
    assert balls[0, :, 0].tolist() == [[0, 2, 4], [1, 1, 1], [-1, -1, -1], [-1, -1, -1]]


@pytest.mark.parametrize("grid", [None, 8])
@pytest.mark.parametrize(("n", "k", "radius"), [(5, 9, 0.5), (77, 1, 0.125), (301, 9, 0.125), (1030, 40, 0.25)])
def test_ball_query_matches_plain_numpy(device, n, k, radius, grid):
    points, anchors, tubes = cloud(3, n, grid=grid), cloud(2, 37, grid=grid, seed=1), [[2, 0, 0], [0, 1, 2]]
    balls = ops.ball_query(points.to(device), anchors.to(device), table(*tubes, device=device), radius, k).cpu()
    for t, a, j in np.ndindex(2, 37, 3):
        squared = ((points[tubes[t][j]] - anchors[t, a]).numpy() ** 2).sum(1)
        hits = np.flatnonzero(squared < radius**2).tolist() or [-1]
        assert balls[t, a, j].tolist() == (hits + hits[:1] * k)[:k]


@pytest.mark.parametrize(
    ("combine", "pool", "expected"),
    [("sum", "sum", 50), ("sum", "max", 26), ("product", "mean", 160 / 3), ("product", "max", 120)],
)
def test_aggregate_by_hand(device, combine, pool, expected):
    points, anchors = line(1, 3, device=device), line(0, 9, device=device)
    balls = table([[[0, 1, 0]], [[-1, -1, -1]]], device=device)
    weight = torch.tensor([[2.0], [5.0], [7.0]], device=device)
    features = torch.tensor([[[10.0], [20.0]]], device=device)
    out = ops.aggregate(points, anchors, table([0], device=device), balls, weight, features, combine, pool)
    assert out.flatten().tolist() == pytest.approx([expected, 0])


def aggregate_ball_by_ball(points, anchors, tubes, balls, weight, features, combine, pool):
    out = weight.new_zeros(*balls.shape[:3], weight.shape[1])
    for t, a, j in np.ndindex(balls.shape[:3]):
        frame, hits = tubes[t, j], balls[t, a, j].long()
        if hits[0] >= 0:
            values = (points[frame, hits] - anchors[t, a]) @ weight
            if features is not None:
                values = values * features[frame, hits] if combine == "product" else values + features[frame, hits]
            out[t, a, j] = {"sum": values.sum(0), "mean": values.mean(0), "max": values.max(0).values}[pool]
    return out


@pytest.mark.parametrize("channels", [1, 45, 268])
@pytest.mark.parametrize("pool", ["sum", "mean", "max"])
@pytest.mark.parametrize("combine", ["sum", "product", None])
def test_aggregate_and_its_gradient_match_float64(device, combine, pool, channels):
    torch.manual_seed(0)
    points, anchors, tubes = (
        cloud(4, 67, grid=8),
        cloud(3, 11, seed=1),
        table([0, 0], [1, 2], [2, 0], device="cpu"),
    )
    geometry = points, anchors, tubes, twin.ball_query(points, anchors, tubes, 0.2, 5)
    assert (geometry[3] < 0).any()
    leaves = [torch.randn(3, channels), torch.randn(4, 67, channels)][: 2 if combine else 1]
    upstream = torch.randn(3, 11, 2, channels)

    def outputs(aggregate, convert):
        inputs = [convert(leaf).requires_grad_() for leaf in leaves]
        out = aggregate(*map(convert, geometry), *[*inputs, None][:2], combine or "product", pool)
        return [value.cpu().float() for value in (out, *torch.autograd.grad(out, inputs, convert(upstream)))]

    expected = outputs(aggregate_ball_by_ball, lambda x: x.double() if x.is_floating_point() else x)
    assert_close(outputs(ops.aggregate, lambda x: x.clone().to(device)), expected, atol=1e-4, rtol=1e-4)


def test_a_tie_in_max_pooling_sends_the_gradient_to_the_first(device):
    points, tubes = line(1, 1, device=device), table([0], device=device)
    features = torch.ones(1, 2, 1, device=device, requires_grad=True)
    balls, weight = table([[[0, 1, 0]]], device=device), torch.ones(3, 1, device=device)
    ops.aggregate(points, points[:, :1], tubes, balls, weight, features, "sum", "max").sum().backward()
    assert features.grad.flatten().tolist() == [1, 0]


@pytest.mark.parametrize("grid", [None, 8])
def test_window_query_matches_plain_numpy(device, grid):
    points, anchors, radii = cloud(2, 333, grid=grid), cloud(2, 21, grid=grid, seed=1), torch.tensor([1, 1.5, 2]) / 8
    times, anchor_times = (torch.arange(2 * n, dtype=torch.int32).view(2, n) % 7 % 3 for n in (333, 21))
    balls = ops.window_query(*(x.to(device) for x in (points, times, anchors, anchor_times, radii)), 8).cpu()
    for b, a in np.ndindex(2, 21):
        squared = ((points[b] - anchors[b, a]).numpy() ** 2).sum(1)
        hits = np.flatnonzero(squared < radii[abs(times[b] - anchor_times[b, a])].numpy() ** 2).tolist() or [-1]
        assert balls[b, a].tolist() == (hits + hits[:1] * 8)[:8]


def test_nearest_three_by_hand(device):
    indices, squared = ops.nearest_three(line(4, 0, 2, 2, 9, device=device), line(1, 9, device=device))
    assert (indices.tolist(), squared.tolist()) == ([[[1, 2, 3], [4, 0, 2]]], [[[1, 1, 1], [0, 25, 49]]])
    indices, squared = ops.nearest_three(line(4, 0, device=device), line(1, device=device))
    assert (indices.tolist(), squared.tolist()) == ([[[1, 0, 0]]], [[[1, 9, np.inf]]])


@pytest.mark.parametrize("grid", [None, 6])
@pytest.mark.parametrize("n", [3, 17, 1030, 5001])
def test_nearest_three_matches_plain_numpy(device, n, grid):
    points, queries = cloud(2, n, grid=grid), cloud(2, 301, grid=grid, seed=1) * 1.5
    indices, squared = ops.nearest_three(points.to(device), queries.to(device))
    expected = ((points[:, None] - queries[:, :, None]).numpy() ** 2).sum(3)
    assert indices.tolist() == expected.argsort(kind="stable")[..., :3].tolist()
    assert np.array_equal(squared.cpu(), np.sort(expected)[..., :3])


@pytest.mark.parametrize("n", [40, 4352])
def test_nearest_three_of_no_queries_and_of_one_place(device, n):
    points = torch.ones(1, n, 3, device=device)
    assert ops.nearest_three(points, points[:, :0])[0].shape == (1, 0, 3)
    assert ops.nearest_three(points, points[:, :2] * 9)[0].tolist() == [[[0, 1, 2]] * 2]


@pytest.mark.parametrize(("channels", "k"), [(1, 3), (45, 1), (130, 9)])
def test_interpolation_and_its_gradient_match_a_matrix_product(device, channels, k):
    torch.manual_seed(0)
    features, upstream = torch.randn(2, 19, channels), torch.randn(2, 67, channels)
    indices, weights = torch.randint(19, (2, 67, k)), torch.rand(2, 67, k)
    matrix, leaf = torch.zeros(2, 67, 19).scatter_add(2, indices, weights), features.clone().to(device).requires_grad_()
    out = ops.interpolate(leaf, indices.int().to(device), weights.to(device))
    out.backward(upstream.to(device))
    assert_close((out.cpu(), leaf.grad.cpu()), (matrix @ features, matrix.mT @ upstream), atol=1e-4, rtol=1e-4)


def test_wrong_arguments_are_refused(device):
    points = cloud(1, 4).to(device)
    with pytest.raises(ValueError, match="5 of 4"):
        ops.farthest_points(points, 5)
    with pytest.raises(ValueError, match="k must be"):
        ops.ball_query(points, points, table([0], device=device), 1.0, 257)
    with pytest.raises(ValueError, match="2 tubes"):
        ops.ball_query(points, points, table([0], [0], device=device), 1.0, 2)


def test_the_ground_is_followed_over_steps_and_past_obstacles(device):
    lowest = torch.tensor([[0.1, 0.9, torch.inf, 0.25, -0.4, -2], [0.5, 0.5, 0.5, 0.5, 0, 0]], device=device)
    rises = torch.full((7, 6), 0.2, device=device)
    rises[0, 3] = 0.6  # From the sensor to ring 3
    assert ops.follow_ground(lowest, rises, 0.5).tolist() == [[0, 0, 0, 3, 4, 4], [-1, -1, -1, 3, 4, 5]]


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (23, 41)])
def test_pieces_are_the_connected_components_of_an_image(device, shape):
    rng = np.random.default_rng(0)
    labels, ranges = rng.choice([-1, 0, 0, 0, 1], shape).astype(np.int32), rng.uniform(1, 2, shape).astype(np.float32)
    places = np.indices(shape).reshape(2, -1, 1)
    label, depth = labels.reshape(-1, 1), ranges.reshape(-1, 1)
    beside = np.abs(places - places.transpose(0, 2, 1)).max(0) <= 1
    joined = beside & (label == label.T) & (np.abs(depth - depth.T) < 0.2 + 0.1 * np.maximum(depth, depth.T))
    components = connected_components(joined)[1]
    expected = (1 + (components == components[:, None]).argmax(1).reshape(shape)) * (labels >= 0)
    tensors = (torch.from_numpy(one).to(device) for one in (labels, ranges))
    assert ops.number_pieces(*tensors, 0.2, 0.1).tolist() == expected.tolist()


def test_threads_change_no_result(monkeypatch):
    monkeypatch.setattr("pst_perception.threads.THREAD_BYTES", 1)
    cpu.set_threads(3)
    assert set(check_kernels(torch.device("cpu")).values()) == {True}


def test_the_doctors_check_passes(where):
    assert set(check_kernels(torch.device(where)).values()) == {True}


def test_the_doctors_check_names_a_wrong_kernel(monkeypatch):
    monkeypatch.setattr(cpu, "farthest_points", lambda *arguments: twin.farthest_points(*arguments).flip(1))
    assert [name for name, right in check_kernels(torch.device("cpu")).items() if not right] == ["farthest points"]


@pytest.mark.parametrize("architecture", ["sm_75", "sm_87", "sm_90"])
def test_nvrtc_compiles_every_kernel_and_none_spills(architecture):
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
    options = (*OPTIONS, "-ftz=true", f"-arch={architecture}", "--ptxas-options=-v")  # CuPy adds the first two.
    for source in dict.fromkeys(kernel.source for kernel in kernels.ALL):
        _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernels.cu", 0, [], [])
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
        log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
        nvrtc.nvrtcGetProgramLog(program, log)
        assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
        assert set(re.findall(r"(\d+) bytes spill", log.decode())) == {"0"}
        for kernel in kernels.ALL:
            assert kernel.source != source or f"entry function '{kernel.name}'" in log.decode()


def test_a_cpu_tensor_never_reaches_a_kernel():
    with pytest.raises(ValueError, match="on one GPU"):
        cuda.farthest_points(cloud(1, 4), 2)


FAULTS = {
    "a collective of part of a warp": "if (threadIdx.x % 32 < 5) out[0] = __ballot_sync(~0u, true);",
    "a divergent barrier": "if (threadIdx.x < 32) __syncthreads();",
    "an access out of bounds": "out[threadIdx.x + 1] = 1;",
    "an index out of bounds": "__shared__ int tile[63]; out[0] = tile[threadIdx.x] = 1;",
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_emulation_notices_a_faulty_kernel(fault):
    library = compiled(900, tuple((f"KERNEL void faulty(int* out) {{ {body} }}", "faulty") for body in FAULTS.values()))
    with pytest.raises(KernelError, match=fault):
        run(library, list(FAULTS).index(fault), (1,), (64,), [torch.zeros(64, dtype=torch.int32)])
