"""`pst view` and `pst bench`. No time is asserted."""

import json

import pytest
from PIL import Image

from pst_perception.errors import PstError

from helpers import cloud_bag, cut_out, drive, pst, stamped


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    folder = tmp_path_factory.mktemp("view")
    (folder / "labels.csv").write_text("start,end,label\n1,2,$a\n2,3,$a\n5.5,6.5,b_^\n6.5,7.5,b_^\n")
    return cloud_bag(folder / "bag", stamped(cut_out() + cut_out("bend")))


@pytest.mark.parametrize("show", ["sheet", "people", "activations", "tsne"])
def test_a_picture(bag, tmp_path, show):
    pst("view", bag, "--show", show, "--labels", bag.parent / "labels.csv", "-o", tmp_path / "out.png")
    assert len(Image.open(tmp_path / "out.png").convert("RGB").getcolors(1 << 24)) > 100


def test_animations(bag, tmp_path):
    pst("view", bag, "--show", "animation", "--start", 1, "--end", 2.9, "--every", 0.4, "-o", tmp_path / "a.gif")
    assert Image.open(tmp_path / "a.gif").n_frames == 5
    scans = cloud_bag(tmp_path / "scans", [cloud for cloud, _ in drive()])
    pst("view", scans, "--show", "animation", "--model", "lidar-flow", "-o", tmp_path / "b.gif")
    assert Image.open(tmp_path / "b.gif").n_frames == 3


@pytest.mark.parametrize(
    ("options", "cause"), [(["--start", 99], "the bag lasts"), (["--every", 0.01], "more than 300")]
)
def test_what_cannot_be_drawn_is_refused(bag, tmp_path, options, cause):
    with pytest.raises(PstError, match=cause):
        pst("view", bag, "-o", tmp_path / "out.png", *options)


def test_bench_says_what_it_measured(tmp_path):
    pst(
        "bench",
        "sampling",
        "nodes",
        "--seconds",
        0,
        "--threads",
        1,
        "--json",
        tmp_path / "out.json",
        "--chart",
        tmp_path / "out.png",
    )
    figures = json.loads((tmp_path / "out.json").read_text())
    assert figures["people"] == figures["scans"] == "simulated"
    assert figures["rows"][0]["peer"] == "our plain torch twin"
    assert all(0 < row["median_ms"] <= row["p99_ms"] for row in figures["rows"])
