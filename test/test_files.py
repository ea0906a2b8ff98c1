"""What --force may replace, and what it never does."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from pst_perception.cli.options import input_files
from pst_perception.errors import PstError
from pst_perception.files import check_output, replacing
from pst_perception.io.bags import Bag, write_bag
from pst_perception.stream.model import SHIPPED

from helpers import cloud_bag, pst, stamped, transform


@pytest.fixture
def bag(tmp_path):
    return cloud_bag(tmp_path / "bag", stamped(np.random.default_rng(0).uniform(1, 2, (3, 200, 3))))


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def write_poses(path):
    with write_bag(path) as write:
        write("/tf", 1, transform("a", "b", 1))


@pytest.mark.parametrize("command", ["run", "view"])
@pytest.mark.parametrize("metadata", [None, "the bag's", "notes: mine", "{"])
def test_a_folder_of_other_recordings_is_kept(tmp_path, bag, command, metadata):
    recordings = Path(shutil.copytree(bag, tmp_path / "recordings"))
    shutil.copy(bag / "bag.mcap", recordings / "monday.mcap")
    if metadata is None:
        (recordings / "metadata.yaml").unlink()
    elif metadata != "the bag's":
        (recordings / "metadata.yaml").write_text(metadata)
    before = contents(tmp_path)
    for force in ([], ["--force"]):  # Without it, the message doesn't suggest it either.
        with pytest.raises(PstError, match="files of its own"):
            pst(command, bag, "-o", recordings, *force)
    assert contents(tmp_path) == before


def test_a_bag_replaces_a_bag_a_file_or_an_empty_folder(tmp_path, bag):
    (tmp_path / "file").write_text("old")
    (tmp_path / "empty").mkdir()
    for name in ("bag", "file", "empty"):
        check_output(tmp_path / name, force=True)
        write_poses(tmp_path / name)
        assert list(Bag(tmp_path / name).topics) == ["/tf"]
    assert len(list(tmp_path.iterdir())) == 3


def test_a_file_never_replaces_a_bag(tmp_path, bag):
    before = contents(tmp_path)
    with pytest.raises(PstError, match="this output is a file"), replacing(bag) as scratch:
        scratch.write_text("a picture")
    assert contents(tmp_path) == before


def test_a_file_that_comes_during_the_run_is_kept(bag):
    def run():
        with replacing(bag) as scratch:
            scratch.mkdir()
            (bag / "notes.txt").write_text("mine")

    with pytest.raises(PstError, match=r"such as notes\.txt"):
        run()
    assert sorted(path.name for path in bag.iterdir()) == ["bag.mcap", "metadata.yaml", "notes.txt"]


def test_pipes_and_devices_are_kept(tmp_path, bag):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to("pipe")
    for name in ("pipe", "link"):
        with pytest.raises(PstError, match="a pipe"):
            pst("run", bag, "--jsonl", tmp_path / name, "--force")
        with pytest.raises(PstError, match="a pipe"):
            write_poses(tmp_path / name)
    assert (tmp_path / "link").is_fifo()
    with pytest.raises(PstError, match="a device"):
        check_output(Path(os.devnull), force=True)


def test_an_input_is_kept_under_any_name(tmp_path, bag):
    (tmp_path / "alias").symlink_to(bag)
    (links := tmp_path / "links").mkdir()
    (links / "0.mcap").symlink_to(bag / "bag.mcap")
    for output, source in [(tmp_path / "alias", bag), (bag, bag / "bag.mcap"), (bag, links), (bag / "bag.mcap", links)]:
        with pytest.raises(PstError, match="overlaps"):
            check_output(output, True, [source])
    check_output(tmp_path / "bag2", True, [bag, links])


def test_files_that_parameters_name_are_inputs(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in "abc":
        (tmp_path / name).write_text("weights")
    (file := tmp_path / "params.yaml").write_text("/**: {ros__parameters: {people_model: ~/b}}")
    inputs = input_files("~/a", file, [f"model:={tmp_path / 'c'}"])
    for output in (file, SHIPPED / "action.safetensors", *(tmp_path / name for name in "abc")):
        with pytest.raises(PstError, match="overlaps"):
            check_output(output, True, inputs)


@pytest.mark.parametrize(("command", "option"), [("run", "--jsonl"), ("eval", "--json"), ("view", "-o")])
def test_no_command_replaces_a_model_that_a_parameter_names(tmp_path, bag, command, option):
    mine = shutil.copy(SHIPPED / "action.safetensors", tmp_path / "mine.safetensors")
    with pytest.raises(PstError, match="overlaps"):
        pst(command, bag, "-p", f"model:={mine}", option, mine, "--force")


@pytest.mark.parametrize("name", ["model.safetensors", "checkpoint-3.safetensors"])
def test_training_keeps_the_models_that_it_reads(tmp_path, bag, name):
    (tmp_path / "run").mkdir()
    mine = shutil.copy(SHIPPED / "action.safetensors", tmp_path / "run" / name)
    for option in (["--set", f"start_from={mine}"], ["-p", f"people_model:={mine}"]):
        with pytest.raises(PstError, match="overlaps"):
            pst("train", "action-finetune", "--data", bag, "-o", tmp_path / "run", "--force", *option)
