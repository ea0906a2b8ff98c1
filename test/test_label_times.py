"""Labels land on the right clouds whatever the stamps, or are refused."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pst_perception.clouds.cloud import Cloud
from pst_perception.clouds.wire import SECOND
from pst_perception.errors import PstError
from pst_perception.io.bags import Bag, write_bag
from pst_perception.io.stamps import find_stray, stamp_range
from pst_perception.io.truth import bag_spans

from helpers import OPTICAL, pst

WALL_CLOCK = 1.7e9
ELAPSED = np.arange(121) / 10


def bag_of(path, stamps, record_times=WALL_CLOCK + ELAPSED):
    with write_bag(path) as write:
        for stamp, time in zip(stamps, record_times, strict=True):
            cloud = Cloud.from_xyz(np.ones((1, 3)), round(stamp * SECOND), OPTICAL)
            write("/points", round(time * SECOND), cloud.to_message())
    return Bag(path)


def place(tmp_path, bags, header="start,end", rows="4,6,a\n8,10,b"):
    (tmp_path / "labels.csv").write_text(f"{header},label\n{rows}")
    placed = bag_spans(bags, None, [tmp_path / "labels.csv"])
    return [[round(span.start, 3) for span in spans] for spans in placed]


@pytest.mark.parametrize("cloud", [0, 60, 120])
@pytest.mark.parametrize("stray", [1234, WALL_CLOCK - 2, WALL_CLOCK + 3600])
def test_a_stray_stamp_moves_no_label(tmp_path, cloud, stray):
    stamps = WALL_CLOCK + ELAPSED
    stamps[cloud] = stray
    bag = bag_of(tmp_path / "bag", stamps)
    first = WALL_CLOCK + (0.1 if cloud == 0 else 0)
    assert place(tmp_path, [bag]) == [[first + 4, first + 8]]
    assert stamp_range(bag, "/points") == pytest.approx((first, WALL_CLOCK + 12), abs=0.11)


@given(
    st.sampled_from([0.5, 10, 30]),
    st.dictionaries(st.integers(0, 99), st.floats(300, 1e9) | st.floats(-1e9, -300), max_size=4),
    st.booleans(),
)
def test_only_stray_stamps_are_left_out(rate, errors, recorded_by_stamp):
    times = WALL_CLOCK + np.arange(100) / rate + np.random.default_rng(0).uniform(0, 0.02, 100)
    stamps = times.copy()
    stamps[list(errors)] += list(errors.values())
    assert set(np.flatnonzero(find_stray(stamps, stamps if recorded_by_stamp else times))) == set(errors)


def test_a_camera_that_pauses_after_its_first_cloud_has_no_stray_stamp():
    times = np.array([0, *(3 + ELAPSED)])
    assert not find_stray(100 + times, WALL_CLOCK + times).any()


@pytest.mark.parametrize("first", [0.3, 4])
def test_times_that_fit_two_readings_need_named_columns(tmp_path, first):
    bag = bag_of(tmp_path / "bag", first + ELAPSED)
    with pytest.raises(PstError, match=r"line 2: .* start_elapsed and end_elapsed .* start_stamp and end_stamp"):
        place(tmp_path, [bag])
    assert place(tmp_path, [bag], "start_elapsed,end_elapsed") == [[first + 4, first + 8]]
    assert place(tmp_path, [bag], "Start Stamp,End Stamp") == [[4, 8]]


def test_one_reading_needs_no_named_columns(tmp_path):
    bag = bag_of(tmp_path / "bag", 4 + ELAPSED)
    assert place(tmp_path, [bag], rows="1,2,a") == [[5]]
    assert place(tmp_path, [bag], rows="14,15,a") == [[14]]
    assert place(tmp_path, [bag_of(tmp_path / "from zero", 0.05 + ELAPSED)]) == [[4, 8]]
    with pytest.raises(PstError, match="outside the recording"):
        place(tmp_path, [bag], "start_stamp,end_stamp", "1,2,a")


@pytest.mark.parametrize(("jump", "cause"), [(3600, "line 3: .* no cloud in this span"), (-4, "line 2: .* twice")])
def test_a_span_that_a_clock_jump_hides_or_doubles_is_refused(tmp_path, jump, cause):
    bag = bag_of(tmp_path / "bag", WALL_CLOCK + ELAPSED + np.where(ELAPSED > 7, jump, 0))
    with pytest.raises(PstError, match=cause):
        place(tmp_path, [bag], rows="4,6,a\n7.6,8,b")


def test_one_file_for_several_bags_has_stamps(tmp_path):
    bags = [bag_of(tmp_path / str(first), first + ELAPSED) for first in (4, 100)]
    assert place(tmp_path, bags, rows="5,6,a\n101,102,b") == [[5], [101]]
    assert place(tmp_path, bags, "start_stamp,end_stamp") == [[4, 8], []]
    for header in ("start,end", "start_elapsed,end_elapsed"):
        with pytest.raises(PstError, match="once for each bag"):
            place(tmp_path, bags, header)


def test_view_counts_from_the_same_first_cloud(tmp_path):
    stamps = WALL_CLOCK + ELAPSED
    stamps[60] = 1234
    with pytest.raises(PstError, match=r"the bag lasts 12\.00 s"):
        pst("view", bag_of(tmp_path / "bag", stamps).path, "--start", 20, "-o", tmp_path / "sheet.png")
