"""`pst teach`, fine-tuning that keeps or drops classes, and labels that name the performer."""

import numpy as np
import pytest
import torch

from pst_perception.errors import PstError
from pst_perception.io.labels import read_labels
from pst_perception.sim.body import place
from pst_perception.stream.model import load_model
from pst_perception.stream.tasks import open_stream
from pst_perception.tasks.training import train

from helpers import ROOM, acting, cloud_bag, cut_out, evaluate, events, in_room, model, pst, stamped

GESTURES = {"swing": "golf_swing", "<kick>": "side_kick"}


def recording(folder, gestures):
    """A bag with three people's takes of each gesture, and its labels."""
    frames, rows = [], ["start,end,label"]
    for label, action in gestures.items():
        for seed, height in ((1, 1.62), (2, 1.75), (3, 1.85)):
            take = cut_out(action, seed=seed, height=height)[8:-22]
            rows.append(f"{(len(frames) + 6) / 15},{(len(frames) + len(take) - 7) / 15},{label}")
            frames += take
    (folder / "labels.csv").write_text("\n".join(rows))
    return cloud_bag(folder / "bag", stamped(frames)), "--labels", folder / "labels.csv"


def heard(path, action):
    return events(open_stream(load_model(path)).run(stamped(cut_out(action))))


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    folder = tmp_path_factory.mktemp("taught")
    takes = recording(folder, GESTURES)
    return folder / "mine.safetensors", pst("teach", *takes, "-o", folder / "mine.safetensors"), takes


def test_taught_gestures_give_events_and_the_models_own_stay(taught):
    path, printed, _ = taught
    assert load_model(path).info.classes == (*model("everyday").info.classes, *GESTURES)
    assert printed.count("3 of 3") == 2
    assert [heard(path, action) for action in (*GESTURES.values(), "two_hand_wave")] == [
        ["swing"],
        ["<kick>"],
        ["wave"],
    ]


def test_no_weight_changes(taught):
    weights = load_model(taught[0]).network.state_dict()
    assert all(torch.equal(weights[key], value) for key, value in model("everyday").network.state_dict().items())


@pytest.mark.parametrize("action", ["jogging", "bend", "draw_circle", "forward_punch", "tennis_serve"])
def test_other_motion_does_not_set_them_off(taught, action):
    assert not set(heard(taught[0], action)) & set(GESTURES)


def test_teaching_again_adds_replaces_and_removes(taught, tmp_path):
    takes = recording(tmp_path, {"Swing": "tennis_serve", "jog": "jogging"})
    pst("teach", *takes, "--model", taught[0], "--remove", "wave", "-o", again := tmp_path / "again.safetensors")
    classes = load_model(again).info.classes
    assert classes[-3:] == ("swing", "<kick>", "jog")
    assert "wave" not in classes
    actions = "tennis_serve", "side_kick", "jogging", "two_hand_wave", "hand_clap"
    assert [heard(again, action) for action in actions] == [["swing"], ["<kick>"], ["jog"], [], ["clap"]]
    assert heard(again, "golf_swing") == heard("everyday", "golf_swing")
    pst("teach", "--model", again, "--remove", "jog", "--remove", "<kick>", "-o", tmp_path / "less.safetensors")
    assert load_model(tmp_path / "less.safetensors").info.classes == classes[:-2]
    assert heard(tmp_path / "less.safetensors", "tennis_serve") == ["swing"]


def test_gestures_that_look_alike_are_named(taught, tmp_path):
    takes = recording(tmp_path, {"twin": "side_kick"})
    printed = pst("teach", *takes, "--model", taught[0], "-o", tmp_path / "out.safetensors")
    assert "<kick>" in next(line for line in printed.splitlines() if "twin" in line and " of 3" in line)


def test_what_cannot_be_taught_is_explained(taught, tmp_path):
    path, _, (bag, _, labels) = taught
    (few := tmp_path / "few.csv").write_text("\n".join(labels.read_text().splitlines()[:3]))
    for arguments, cause in (
        ((bag, "--labels", few), "needs 3 takes.*swing"),
        (("--remove", "wink"), "no class 'wink'"),
        ((), "give a bag"),
        (("--remove", "road", "--model", "lidar-seg"), "no action model"),
    ):
        with pytest.raises(PstError, match=cause):
            pst("teach", *arguments, "-o", tmp_path / "out.safetensors")
    with pytest.raises(PstError, match="overlaps"):
        pst("teach", "--model", path, "--remove", "swing", "-o", path, "--force")
    assert not (tmp_path / "out.safetensors").exists()


def test_the_track_column_names_the_performer(tmp_path):
    spots = ROOM.spot + np.array([[0, 0.8], [0, -0.8]])
    people = [place(acting(action), spot, np.pi) for action, spot in zip(("side_kick", "bend"), spots, strict=True)]
    clouds = in_room(*people)
    bag = cloud_bag(tmp_path / "bag", clouds)
    kicker, bender = (
        one.track for one in sorted(open_stream(model()).push(clouds[0])[0].people, key=lambda one: one.center[0])
    )
    (labels := tmp_path / "labels.csv").write_text(
        f"start,end,label,Track\n1,3,side_kick,{kicker}\n1,3,bend,{bender}.0"
    )
    assert evaluate(tmp_path, bag, "--labels", labels)["videos_right"] == 2
    for row, cause in (("", "line 2: tracks . and . may each have performed kick"), ("9", "track 9 isn't followed")):
        labels.write_text(f"start,end,label,track\n1,3,kick,{row}")
        with pytest.raises(PstError, match=cause):
            pst("teach", bag, "--labels", labels, "-o", tmp_path / "out.safetensors")


@pytest.mark.parametrize(
    ("rows", "cause"),
    [("1,3,a,left", "'left' is no track"), ("1,3,a,1\n2,4,b,1", "overlaps"), ("1,9,a,1\n2,3,a,2\n4,5,b,", "overlaps")],
)
def test_a_wrong_track_is_refused(tmp_path, rows, cause):
    (labels := tmp_path / "labels.csv").write_text(f"start,end,label,track\n{rows}")
    with pytest.raises(PstError, match=cause):
        read_labels(labels)


def test_fine_training_says_what_it_drops_or_keeps_it(tmp_path, caplog):
    bag, _, labels = recording(tmp_path, {"hello": "hand_clap"})
    short = {"epochs": 1, "epoch_steps": 20, "batch": 8, "refit_epochs": 0, "simulated_takes": 0}
    dropped, _ = train("action-finetune", [bag], tmp_path / "dropped", labels=[labels], changes=short)
    assert dropped.info.classes == ("hello",)
    assert "won't know these classes of 'action': high_arm_wave" in caplog.text
    kept, _ = train(
        "action-finetune", [bag], tmp_path / "kept", labels=[labels], changes=short | {"keep_classes": True}
    )
    assert kept.info.classes == (*model().info.classes, "hello")
    assert torch.equal(kept.network.head.weight[:20], model().network.head.weight[:20])
    assert heard(tmp_path / "kept/model.safetensors", "jogging") == ["jogging"]
