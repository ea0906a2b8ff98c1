import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pst_perception.clouds.wire import SECOND
from pst_perception.errors import PstError
from pst_perception.evaluation.action import Outcome, score, score_events
from pst_perception.io.labels import Span, fit_spans, read_labels, respell
from pst_perception.stream.model import Model
from pst_perception.stream.results import Event, Person, Prediction

from helpers import START, cloud_bag, cut_out, evaluate, model, new_stream, pst, stamped

SOMEONE = Person(1, np.zeros(3), np.ones(3))


@pytest.mark.parametrize(("name", "least"), [("action", 0.89), ("action-asta", 0.88)])
def test_the_shipped_models_on_the_test_videos(data, tmp_path, name, least):
    figures = evaluate(tmp_path, data / "msr_action3d", "--model", name, "-p", "find_people:=false")
    assert figures["videos"] == 297
    assert figures["video_accuracy"] >= least


def test_the_person_detector_changes_no_verdict_on_videos_of_each_action_and_test_subject(data, tmp_path):
    (folder := tmp_path / "videos").mkdir()
    for action in range(1, 21):
        for video in (data / "msr_action3d").glob(f"a{action:02}_s{6 + action % 5:02}_e0[12]_sdepth.mat"):
            (folder / video.name).symlink_to(video)
    found, whole = (evaluate(tmp_path, folder, "-p", f"find_people:={finds}") for finds in (True, False))
    assert found["videos"] == 40
    assert found["confusion"] == whole["confusion"]


@pytest.fixture
def few(data, tmp_path):
    (folder := tmp_path / "few").mkdir()
    for action in (11, 13, 15, 16):
        name = f"a{action}_s07_e01_sdepth.mat"
        (folder / name).symlink_to(data / "msr_action3d" / name)
    return folder


@pytest.mark.parametrize("scene", ["clean", "pair", "untrimmed"])
def test_a_converted_bag_scores_like_its_data_set(few, tmp_path, scene):
    pst("convert", few, "-o", tmp_path / "bag", "--scene", scene)
    direct, replayed = evaluate(tmp_path, few, "--scene", scene), evaluate(tmp_path, tmp_path / "bag")
    assert direct["videos_right"] == direct["videos"] == 4
    for key in ("windows", "window_accuracy", "confusion", "frames"):
        assert replayed[key] == direct[key]


def test_accuracy_by_hand():
    def window(second, *scores):
        return Prediction(
            (second + 1) * SECOND, second * SECOND, SOMEONE, "", 0, np.pad(scores, (0, 18)), 1, np.empty(0)
        )

    # Two of three windows favour the second class, but the mean favours the first. The last span has no window.
    outcome = Outcome([window(0, 1, 0), window(1, 0.4, 0.6), window(2, 0.4, 0.6), window(5, 1, 0), window(7, 1, 0)])
    first, second = model().info.classes[:2]
    figures = score(outcome, [Span(0, 4, first), Span(5, 6, second), Span(9, 10, second)], new_stream())
    assert (figures["video_accuracy"], figures["window_accuracy"]) == (1 / 3, 1 / 4)
    assert [span["predicted"] for span in figures["spans"]] == [first, first, "no result"]
    assert figures["classes"][first]["precision"] == 0.5


def test_events_by_hand():
    def event(start, label):
        return Event((start + 2) * SECOND, start * SECOND, (start + 1) * SECOND, SOMEONE, label, 1)

    found = [event(1, "a"), event(2, "a"), event(10, "a"), event(30, "b")]  # Right, twice, wrong class, no span
    figures = score_events(found, [Span(0, 2.5, "a"), Span(10, 12, "b")], minutes=2)
    expected = {"precision": 0.25, "recall": 0.5, "f1": 1 / 3, "median_delay_s": 0.5, "false_per_minute": 1.5}
    assert {key: figures[key] for key in expected} == expected


def test_a_labels_file_and_a_page_in_which_names_stay_text(tmp_path):
    name, info = "<script>[bold]踢", model().info
    classes = tuple(name if one == "side_kick" else one for one in info.classes)
    Model("", info.model_copy(update={"classes": classes}), model().network).save(file := tmp_path / "m.safetensors")
    (labels := tmp_path / "labels.csv").write_text(f"start,end,label\n101,102.8,{name}\n", encoding="utf-8")
    bag = cloud_bag(tmp_path / "bag", stamped(cut_out()))
    assert name in pst("eval", bag, "--labels", labels, "--model", file, "--report", tmp_path / "report")
    html = (tmp_path / "report/index.html").read_text(encoding="utf-8")
    assert "<script" not in html
    assert all(text in html for text in ("&lt;script&gt;[bold]踢", "100.0% (1 of 1)", "Confusion matrix", "Timeline"))
    with pytest.raises(PstError, match="line 2: the model has no class"):
        pst("eval", bag, "--labels", labels)
    with pytest.raises(PstError, match="--labels"):
        pst("eval", bag)


@given(
    st.sampled_from(",;\t"),
    st.permutations(range(3)),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
    st.sampled_from(["", "\ufeff", "My takes, day 2\n", "\n;;\n"]),
    st.sampled_from([str.lower, str.upper, str.title]),
    st.booleans(),
)
def test_labels_as_people_save_them(tmp_path_factory, delimiter, order, newline, lead, case, comma):
    rows = [[case(name) for name in ("start", "end", "label")], ["3.25E+00", "4", " 挥手"], ["0.5", "2.0", "Wave"]]
    if comma:
        rows = [[f'"{cell.replace(".", ",")}"' for cell in row] for row in rows]
    path = tmp_path_factory.mktemp("labels") / "labels.csv"
    path.write_bytes((lead + newline.join(delimiter.join(row[i] for i in order) for row in rows)).encode())
    assert read_labels(path) == [Span(0.5, 2, "Wave"), Span(3.25, 4, "挥手")]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("1,5,2,5,a", "line 2 has more cells"),
        ("1,2,", "line 2: the label is missing"),
        ("nan,2,a", "line 2: 'nan' is no time"),
        ('"1,250",2000,a', "decimals or thousands"),
        ("1.7E+09,1.8E+09,a", "is no time"),
        ("1,2,\x1b[32ma", "control character"),
        ("2,1,a", "line 2: the end"),
        ("1,3,a\n2,4,b", "line 3 overlaps .* line 2"),
        ("", "no rows"),
    ],
)
def test_unclear_labels_are_named_by_line(tmp_path, rows, cause):
    (path := tmp_path / "labels.csv").write_text(f"start,end,label\n{rows}")
    with pytest.raises(PstError, match=cause):
        read_labels(path)


def test_labels_that_differ_only_in_case_are_one_class():
    spans = respell([Span(0, 1, "WAVE"), Span(1, 2, "Idle"), Span(2, 3, "bow")], ["idle", "Wave", "wave"])
    assert [span.label for span in spans] == ["Wave", "idle", "bow"]


def test_times_may_count_from_the_start_of_the_bag():
    first = START / SECOND
    for start in (1, first + 1):
        assert fit_spans([Span(start, start + 1, "a")], first, first + 9) == [Span(first + 1, first + 2, "a")]
    with pytest.raises(PstError, match=r"line 3: 20 to 21 lies outside"):
        fit_spans([Span(1, 2, "a"), Span(20, 21, "a", origin="line 3")], first, first + 9)
