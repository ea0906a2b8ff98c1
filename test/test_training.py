import json

import numpy as np
import pytest
import torch
import yaml
from safetensors.torch import save_file
from scipy.io import savemat

from pst_perception.data.sets import msr
from pst_perception.errors import PstError
from pst_perception.ops.device import cuda_problem
from pst_perception.stream.model import SHIPPED, load_model
from pst_perception.training.recipe import load_recipe

from helpers import cut_out, model, pst

LAYER = {"mid": 16, "out": 32, "radius": 0.4, "spatial_stride": 4}
RECIPE = {
    "model": {
        "rate": 15,
        "window": 9,
        "points": 64,
        "background": True,
        "network": {"output_norm": True, "layers": [LAYER, LAYER | {"frames": 3, "temporal_stride": 2, "radius": 0.8}]},
    },
    "augmentation": load_recipe("action").augmentation.model_dump(),
    "validation_subjects": [2],
    "epochs": 30,
    "learning_rate": 0.01,
}


def depth_video(frames):
    depth = np.zeros((240, 320, len(frames)), np.uint16)
    for time, (x, y, z) in enumerate(frame.T for frame in frames):
        rows, columns = (y / z * 280 + 120).round().astype(int), (x / z * 280 + 160).round().astype(int)
        depth[rows.clip(0, 239), columns, time] = z / msr.METRES_PER_UNIT
    return depth


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two simulated actions in MSR-Action3D's layout. Subject 6 tests, and its file is junk."""
    folder = tmp_path_factory.mktemp("msr")
    for action in ("two_hand_wave", "bend"):
        for subject in (1, 2):
            name = f"a{msr.CLASSES.index(action) + 1}_s0{subject}_e01_sdepth.mat"
            savemat(folder / name, {"depth": depth_video(cut_out(action)[12 + subject : 55])}, do_compression=True)
    (folder / "a11_s06_e01_sdepth.mat").write_text("junk")
    return folder


def train(folder, out, *options, **changes):
    (config := out.with_suffix(".yaml")).write_text(yaml.safe_dump(RECIPE | changes))
    pst("train", config, "--data", folder, "-o", out, *options)
    return load_model(out / "model.safetensors"), json.loads((out / "training.json").read_text())


@pytest.mark.parametrize("where", ["cpu", "cuda"])
def test_training_learns_without_reading_the_test_split(folder, tmp_path, where):
    if where == "cuda" and (problem := cuda_problem()):
        pytest.skip(problem)
    trained, record = train(folder, tmp_path / "run", "--device", where)
    assert trained.info.classes == ("two_hand_wave", "bend")
    assert record["epochs"][-1]["validation_video_accuracy"] == 1
    assert record["epochs"][-1]["loss"] < 0.8 * record["epochs"][0]["loss"]
    assert trained.info.temperature == record["temperature"]


def test_the_seed_decides_the_weights(folder, tmp_path):
    runs = [
        train(folder, tmp_path / f"run{i}", "--seed", seed, "--device", "cpu", epochs=2, refit=True)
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


def test_a_damaged_video_is_named(folder):
    with pytest.raises(PstError, match=r"a11_s06_e01_sdepth\.mat is damaged"):
        pst("eval", folder)


def test_the_original_bin_files_read_like_the_mat_files(folder, tmp_path):
    depth = depth_video(cut_out("bend")[13:55]).transpose(2, 0, 1)
    np.concatenate([[len(depth), 320, 240], depth.ravel()]).astype("<u4").tofile(tmp_path / "a13_s01_e01_sdepth.bin")
    original, mat = msr.find_videos(tmp_path, "all")[0], msr.Video(folder / "a13_s01_e01_sdepth.mat", "bend", 1)
    assert np.array_equal(np.concatenate(original.frames()), np.concatenate(mat.frames()))


def test_the_shipped_model_is_its_configurations_and_small():
    assert dict(load_recipe("action").model).items() <= dict(model().info).items()
    assert sum(path.stat().st_size for path in SHIPPED.iterdir()) < 12e6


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
