import json
import os
import shutil
import subprocess
import sys
import time
from collections import Counter

import numpy as np
import pytest
import torch
import yaml
from safetensors.torch import save_file
from scipy.io import savemat

from pst_perception.datasets import msr
from pst_perception.errors import PstError
from pst_perception.stream.model import SHIPPED, load_model
from pst_perception.stream.specs import ActionInfo
from pst_perception.training import store
from pst_perception.training.augment import warp_time
from pst_perception.training.muon import orthogonalised
from pst_perception.training.recipe import load_recipe, merge

from helpers import START, cloud_bag, cut_out, model, pst, simulated_scenery, stamped

LAYER = {"mid": 16, "out": 32, "radius": 0.4, "spatial_stride": 4}
RECIPE = {
    "model": {
        "rate": 15,
        "window": 9,
        "points": 64,
        "background": True,
        "network": {
            "family": "pstnet",
            "output_norm": True,
            "layers": [LAYER, LAYER | {"frames": 3, "temporal_stride": 2, "radius": 0.8}],
        },
    },
    "augmentation": load_recipe("action").augmentation.model_dump(),
    "validation_subjects": [2],
    "optimizer": "muon",
    "epochs": 30,
    "learning_rate": 0.01,
}


def depth_video(frames):
    depth = np.zeros((240, 320, len(frames)), np.uint16)
    for step, (x, y, z) in enumerate(frame.T for frame in frames):
        rows, columns = (y / z * 280 + 120).round().astype(int), (x / z * 280 + 160).round().astype(int)
        depth[rows.clip(0, 239), columns, step] = z / msr.METRES_PER_UNIT
    return depth


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two simulated actions by two people, in MSR-Action3D's layout. Subject 6 tests, and its file is junk."""
    folder = tmp_path_factory.mktemp("msr")
    for action in ("two_hand_wave", "bend"):
        for subject in (1, 2):
            name = f"a{msr.CLASSES.index(action) + 1}_s0{subject}_e01_sdepth.mat"
            frames = cut_out(action) if subject == 1 else cut_out(action, seed=8, height=1.62)
            savemat(folder / name, {"depth": depth_video(frames[13:55])}, do_compression=True)
    (folder / "a11_s06_e01_sdepth.mat").write_text("junk")
    return folder


def train(folder, out, *options, **changes):
    (config := out.with_suffix(".yaml")).write_text(yaml.safe_dump(RECIPE | changes))
    pst("train", config, "--data", folder, "-o", out, *options)
    return load_model(out / "model.safetensors"), json.loads((out / "training.json").read_text())


def test_training_learns_without_reading_the_test_split(folder, tmp_path, where):
    trained, record = train(folder, tmp_path / "run", "--device", where)
    assert trained.info.classes == ("two_hand_wave", "bend")
    assert record["epochs"][-1]["validation_video_accuracy"] == 1
    assert record["epochs"][-1]["loss"] < 0.8 * record["epochs"][0]["loss"]
    assert trained.info.temperature == record["temperature"]


def test_videos_and_everyday_motion_are_filmed_in_rooms(folder, tmp_path):
    changes = {"room_takes": 1, "everyday_takes": 3, "epochs": 2}
    rooms, clips = simulated_scenery(tmp_path)
    train(folder, tmp_path / "run", "--data", rooms, clips, "--cache", tmp_path / "cache", **changes)
    (index,) = (tmp_path / "cache").glob("*.json")
    kinds = Counter((take["label"], take["subject"]) for take in json.loads(index.read_text())[1])
    assert kinds == {(label, subject): 2 for label in ("two_hand_wave", "bend") for subject in (1, 2)} | {
        ("unknown", None): 3
    }
    with pytest.raises(PstError, match="go together"):
        train(folder, tmp_path / "other", "--data", rooms, **changes)


def test_the_seed_decides_the_weights(folder, tmp_path):
    runs = [
        train(folder, tmp_path / f"run{i}", "--seed", seed, "--device", "cpu", epochs=2, refit_epochs=1)
        for i, seed in enumerate((1, 1, 2))
    ]
    first, again, other = (trained.network.head.weight for trained, _ in runs)
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"epoch": 3}, "epoch: Extra inputs"),
        ({"validation_subjects": [6]}, r"training subjects \[1, 2\]"),
        ({"model": RECIPE["model"] | {"window": 2}}, "layer 2 is left with no frames"),
    ],
)
def test_a_wrong_configuration_is_explained(folder, tmp_path, changes, cause):
    with pytest.raises(PstError, match=cause):
        train(folder, tmp_path / "run", **changes)


def command(folder, out, *options, **changes):
    (config := out.with_suffix(".yaml")).write_text(yaml.safe_dump(RECIPE | changes))
    return list(map(str, ["train", config, "--data", folder, "-o", out, "--device", "cpu", *options]))


def test_a_killed_run_resumes_and_ends_where_an_unbroken_one_does(folder, tmp_path):
    script = [sys.executable, "-c", "from pst_perception.entry import pst; pst()"]
    whole, broken = (command(folder, tmp_path / name, epochs=12, epoch_steps=12) for name in ("whole", "broken"))
    with subprocess.Popen([*script, *broken], cwd=tmp_path) as process:
        while process.poll() is None and not (tmp_path / "broken/checkpoint-fit.safetensors").exists():
            time.sleep(0.005)
        process.kill()
    with pytest.raises(PstError, match="unfinished run"):
        pst(*broken)
    with pytest.raises(PstError, match="another configuration, seed"):
        pst(*broken, "--resume", "--seed", 1)
    assert "epoch 1 " not in pst(*broken, "--resume")
    pst(*whole)
    resumed, unbroken = (load_model(tmp_path / name / "model.safetensors") for name in ("broken", "whole"))
    torch.testing.assert_close(resumed.network.state_dict(), unbroken.network.state_dict(), atol=0, rtol=0)
    assert {path.name for path in (tmp_path / "broken").iterdir() if not path.name.startswith(".")} == {
        "logs",
        "model.safetensors",
        "report.html",
        "training.json",
    }
    assert list((tmp_path / "broken/logs/fit").glob("events.out.tfevents.*"))


SAVING_EACH_RANK = """
import torch
from pst_perception.entry import pst
from pst_perception.training.run import Run

def fit(run, *arguments, original=Run.fit):
    objective, history = original(run, *arguments)
    torch.save([list(objective.network.parameters()), objective.draw()[0]], f"rank{run.rank}.pt")
    return objective, history

Run.fit = fit
pst()
"""


def test_torchrun_spreads_training_over_two_ranks(folder, tmp_path):
    (script := tmp_path / "main.py").write_text(SAVING_EACH_RANK)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    torchrun += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", script]
    arguments = command(folder, tmp_path / "run", epochs=10, epoch_steps=10)
    subprocess.run(
        [*torchrun, *arguments],
        check=True,
        cwd=tmp_path,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "NUMBA_NUM_THREADS": "1"},
        timeout=300,
    )
    assert json.loads((tmp_path / "run/training.json").read_text())["validation"]["video_accuracy"] == 1
    (weights, (batch,)), (other_weights, (other_batch,)) = (torch.load(tmp_path / f"rank{i}.pt") for i in (0, 1))
    torch.testing.assert_close(weights, other_weights, atol=0, rtol=0)
    assert not torch.allclose(batch, other_batch)


def test_prepared_frames_are_read_from_the_cache_on_disk(folder, tmp_path, monkeypatch):
    first, _ = train(folder, tmp_path / "first", "--cache", tmp_path / "cache", "--device", "cpu", epochs=2)
    monkeypatch.delattr(msr, "loadmat")
    again, _ = train(folder, tmp_path / "again", "--cache", tmp_path / "cache", "--device", "cpu", epochs=2)
    assert torch.equal(first.network.head.weight, again.network.head.weight)


def test_asta_trains_through_the_same_command(folder, tmp_path, where):
    layers = [{"cores": 48, "mlp": [16], "out": 32, "radius": [0.3, 0.4]}]
    network = {"family": "asta", "centroid_offsets": True, "point_pool": "max", "hidden": 32, "layers": layers}
    _, record = train(folder, tmp_path / "run", "--device", where, model=RECIPE["model"] | {"network": network})
    assert record["validation"]["video_accuracy"] == 1


def test_a_sweep_draws_its_runs_and_goes_on_where_it_stopped(folder, tmp_path):
    (videos := tmp_path / "videos").mkdir()
    for path in folder.glob("*_s0[12]_*"):
        (videos / path.name.replace("s02", "s06")).symlink_to(path)
    (base := tmp_path / "base.yaml").write_text(yaml.safe_dump(RECIPE | {"validation_subjects": [], "epochs": 2}))
    runs = {"9": {"extends": str(base)}, "<5>": {"extends": str(base), "model": {"window": 5}}}
    (sweep := tmp_path / "sweep.yaml").write_text(yaml.safe_dump({"window": runs}))
    assert "epoch" in pst("sweep", sweep, "--data", videos, "-o", tmp_path / "out")
    assert "epoch 1" not in pst("sweep", sweep, "--data", videos, "-o", tmp_path / "out")
    figures = json.loads((tmp_path / "out/sweep.json").read_text())
    assert [(run["run"], len(run["classes"])) for run in figures] == [("9", 2), ("<5>", 2)]
    assert "&lt;5&gt;" in (tmp_path / "out/sweep.html").read_text()


def test_a_sweep_cross_validates_without_the_test_split(folder, tmp_path):
    (base := tmp_path / "base.yaml").write_text(yaml.safe_dump(RECIPE | {"epochs": 2, "refit_epochs": 2}))
    folds = {subject: {"extends": str(base), "validation_subjects": [subject]} for subject in (1, 2)}
    (sweep := tmp_path / "sweep.yaml").write_text(yaml.safe_dump({"subject": folds}))
    assert "refit" not in pst("sweep", sweep, "--data", folder, "-o", tmp_path / "out")
    assert [run["split"] for run in json.loads((tmp_path / "out/sweep.json").read_text())] == ["validation"] * 2


@pytest.mark.parametrize("shape", [(16, 48), (48, 16)])
def test_muon_keeps_a_steps_directions_and_evens_their_sizes(shape):
    left, _, right = torch.linalg.svd(torch.randn(shape, generator=torch.Generator().manual_seed(0)), False)
    sizes = left.T @ orthogonalised(left * torch.logspace(-1.5, 0, 16) @ right) @ right.T
    torch.testing.assert_close(sizes, torch.eye(16), atol=0.35, rtol=0)
    torch.testing.assert_close(sizes, sizes.diag().diag(), atol=1e-3, rtol=0)


def test_warped_time_runs_forward_between_the_same_ends():
    torch.manual_seed(0)
    times = warp_time(torch.arange(0, 23, 2)[:, None], torch.empty(500), 1 / 3)[..., 0]
    torch.testing.assert_close(times[:, [0, -1]], torch.tensor([0.0, 22]).expand(500, 2))
    assert (times.diff() > 0).all()
    assert times.std(0).max() > 1


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    """Two bags, each with two takes of two simulated gestures, and a labels file for each."""
    folder, takes = tmp_path_factory.mktemp("own"), {"<b>挥手": cut_out("two_hand_wave"), "bow": cut_out("bend")}
    for number in (1, 2):
        frames, rows = [], ["Label;Start;End"]
        for name, take in [*takes.items()] * 2:
            rows.append(
                f"{name};{len(frames) / 15 + 0.8:.2f};{(len(frames) + len(take)) / 15 - 1.8:.2f}".replace(".", ",")
            )
            frames += take
        cloud_bag(folder / f"bag{number}", stamped(frames, start=number * START))
        (folder / f"{number}.csv").write_text("\n".join(rows), encoding="utf-8-sig")
    return folder


def test_from_bags_to_a_model_of_the_users_own_gestures(recordings, tmp_path):
    bags, labels = (
        (recordings / "bag1", recordings / "bag2"),
        [word for n in (1, 2) for word in ("--labels", recordings / f"{n}.csv")],
    )
    short = [
        word
        for change in ("epochs=2", "epoch_steps=25", "batch=8", "refit_epochs=0", "simulated_takes=1")
        for word in ("--set", change)
    ]
    pst("train", "action-finetune", "--data", *bags, *labels, "-o", tmp_path, *short)
    assert json.loads((tmp_path / "training.json").read_text())["validation"]["confusion"] == [[1, 0], [0, 1]]
    assert "&lt;b&gt;挥手" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "100.0% (4 of 4)" in pst("eval", bags[0], *labels[:2], "--model", tmp_path / "model.safetensors")


def test_labels_that_cannot_teach_are_explained(recordings, tmp_path):
    arguments = "train", "action-finetune", "--data", recordings / "bag1", "-o", tmp_path, "--set", "simulated_takes=0"
    with pytest.raises(PstError, match="needs 3 takes"):
        pst(*arguments, "--labels", recordings / "1.csv")
    with pytest.raises(PstError, match="line 2: no person is followed"):
        pst(*arguments, "--labels", recordings / "1.csv", "-p", "min_height:=2.0")
    with pytest.raises(PstError, match=r"line 2: .* Give --labels once for each bag"):
        pst(*arguments, "--labels", recordings / "1.csv", "--data", recordings / "bag2")


def test_a_damaged_video_is_named(folder):
    with pytest.raises(PstError, match=r"a11_s06_e01_sdepth\.mat is damaged"):
        pst("eval", folder)


def test_the_original_bin_files_read_like_the_mat_files(folder, tmp_path):
    depth = depth_video(cut_out("bend")[13:55]).transpose(2, 0, 1)
    np.concatenate([[len(depth), 320, 240], depth.ravel()]).astype("<u4").tofile(tmp_path / "a13_s01_e01_sdepth.bin")
    original, mat = msr.find_videos(tmp_path, "all")[0], msr.find_videos(folder, "train")[2]
    assert np.array_equal(np.concatenate(original.frames()), np.concatenate(mat.frames()))


@pytest.mark.parametrize("name", ["action", "action-asta", "everyday", "lidar-seg", "lidar-flow", "people"])
def test_the_shipped_models_are_their_configurations_and_small(name):
    assert dict(load_recipe(name).model).items() <= dict(model(name).info).items()
    assert sum(path.stat().st_size for path in SHIPPED.iterdir()) <= 20e6


def test_bad_model_files_are_explained(tmp_path):
    weights, file = model().network.state_dict(), tmp_path / "bad.safetensors"
    metadata = {"format_version": "1", "pst_perception": model().info.model_dump_json()}
    for write, cause in [
        (lambda: None, "there is no model .* one of: action"),
        (lambda: file.write_bytes((SHIPPED / "action.safetensors").read_bytes()[:-9]), "damaged"),
        (lambda: torch.save(weights, file), "no .safetensors file"),
        (lambda: save_file(weights, file), "no pst_perception model"),
        (lambda: save_file(weights, file, metadata | {"format_version": "9"}), "format 9"),
        (lambda: save_file(weights, file, metadata | {"pst_perception": "{}"}), "damaged metadata"),
        (lambda: save_file(weights | {"head.bias": torch.zeros(1)}, file, metadata), "don't fit"),
        (lambda: save_file(weights | {"head.bias": weights["head.bias"] / 0}, file, metadata), "aren't finite"),
    ]:
        write()
        with pytest.raises(PstError, match=cause):
            load_model(file)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"network": {"layers": {2: {"out": 10**9}}}}, "less than or equal to 8192"),
        ({"network": {"layers": {"all": {"mid": 8192, "out": 8192}}, "time_layers": [8192] * 2}}, "don't fit"),
        ({"network": {"layers": {1: {"frames": 2 * 10**9 + 1, "padding": [10**9] * 2}}}}, "less than or equal to 512"),
        ({"network": {"layers": {2: {"radius": 1e-45}}}}, "radius"),
        ({"temperature": 1e-45}, "temperature"),
        ({"rate": 1e-9}, "rate"),
        ({"points": 65536}, "window × points"),
        ({"classes": ["a"] * 20}, "occurs twice"),
    ],
)
def test_metadata_past_the_limits_is_refused(tmp_path, changes, cause):
    info = json.dumps(merge(model().info.model_dump(), changes))
    save_file(model().network.state_dict(), tmp_path / "bad", {"format_version": "1", "pst_perception": info})
    with pytest.raises(PstError, match=cause):
        load_model(tmp_path / "bad")


def test_the_cache_is_prepared_again_when_the_code_has_changed(tmp_path, monkeypatch):
    shutil.copytree(store.PACKAGE / "sim", tmp_path / "package/sim", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(store, "PACKAGE", tmp_path / "package")

    def cached(value):
        return store.FrameStore(tmp_path, "key", lambda: [({}, np.full((1, 1, 1), value))], torch.device("cpu")).frames

    assert cached(1) == cached(2) == 1
    for value, name in ((3, "body.py"), (4, "motions.yaml")):
        with (tmp_path / "package/sim" / name).open("a") as file:
            file.write("# changed")
        assert cached(value) == value


def test_a_checkpoint_of_the_first_release_resumes(folder, tmp_path):
    """It has the tensors and the history of today's, and a fingerprint that can't be made again."""
    network = ActionInfo(**RECIPE["model"], classes=("two_hand_wave", "bend")).build()
    metadata = {"checkpoint_version": "1", "run": "0" * 16, "history": json.dumps([{"epoch": 1, "loss": 9.0}])}
    state = {f"network/{key}": value for key, value in network.state_dict().items()}
    for name in ("run", "other"):
        (tmp_path / name).mkdir()
        save_file(state, tmp_path / name / "checkpoint-fit.safetensors", metadata)
    trained, record = train(folder, tmp_path / "run", "--resume", epochs=2, learning_rate=1e-9)
    assert record["epochs"][0] == {"epoch": 1, "loss": 9.0}
    torch.testing.assert_close(trained.network.head.weight, network.head.weight)
    with pytest.raises(PstError, match="doesn't fit the network"):
        train(folder, tmp_path / "other", "--resume", model=RECIPE["model"] | {"background": False})
