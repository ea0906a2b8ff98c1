"""`pst run` and `pst view` on folders of files."""

import json

import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose
from pypcd4 import Encoding, PointCloud

from pst_perception.clouds.cloud import Cloud
from pst_perception.errors import PstError
from pst_perception.io.folders import open_recording

from helpers import ROOM, cloud_bag, cut_out, depth_frames, png_bytes, pst, stamped

INTRINSICS = "--intrinsics", ",".join(map(str, ROOM.camera.intrinsics))
WRITERS = {
    "binary.pcd": lambda path, xyz: PointCloud.from_xyz_points(xyz).save(path, Encoding.BINARY),
    "compressed.pcd": lambda path, xyz: PointCloud.from_xyz_points(xyz).save(path, Encoding.BINARY_COMPRESSED),
    "ascii.PCD": lambda path, xyz: PointCloud.from_xyz_points(xyz).save(path, Encoding.ASCII),
    "binary.ply": lambda path, xyz: trimesh.PointCloud(xyz).export(path),
    "ascii.ply": lambda path, xyz: trimesh.PointCloud(xyz).export(path, encoding="ascii"),
    "kitti.bin": lambda path, xyz: np.pad(xyz, ((0, 0), (0, 1))).astype("<f4").tofile(path),
    "nuscenes.pcd.bin": lambda path, xyz: np.pad(xyz, ((0, 0), (0, 2))).astype("<f4").tofile(path),
}


@pytest.fixture
def pngs(tmp_path):
    (tmp_path / "depth").mkdir()
    for number, mm in enumerate(depth_frames()[12:44]):
        (tmp_path / f"depth/frame{number}.png").write_bytes(png_bytes(mm))
    (tmp_path / "depth/._frame0.png").write_text("a Mac's resource fork")
    return tmp_path / "depth"


@pytest.mark.parametrize("name", WRITERS)
def test_scans_are_read_in_natural_order(tmp_path, name):
    frames = cut_out()[20:23]
    for number, xyz in zip((2, 9, 10), frames, strict=True):
        WRITERS[name](tmp_path / f"{number}_{name}", xyz)
    folder = open_recording(tmp_path, 10)
    clouds = [Cloud.from_bytes(record.raw) for record in folder.read([folder.sensor_topic()])]
    assert [cloud.stamp for cloud in clouds] == [0, 10**8, 2 * 10**8]
    assert_allclose(np.concatenate([cloud.xyz() for cloud in clouds]), np.concatenate(frames), atol=1e-5)


def test_files_named_by_their_time_keep_its_order(tmp_path):
    for name in ("9.5", "10.25", "10.5"):
        WRITERS["kitti.bin"](tmp_path / f"{name}.bin", np.ones((1, 3)))
    assert [file.stem for file in open_recording(tmp_path, 1).files] == ["9.5", "10.25", "10.5"]


def test_a_folder_of_scans_gives_its_action(tmp_path):
    for number, xyz in enumerate(cut_out()):
        WRITERS["binary.pcd"](tmp_path / f"{number}.pcd", xyz)
    assert "track 1  side_kick" in pst("run", tmp_path, "--rate", 15)


def test_pngs_with_intrinsics_or_a_camera_file(pngs, tmp_path_factory):
    given = pst("run", pngs, "--rate", 15, *INTRINSICS)
    assert "track 1  side_kick" in given
    camera = ROOM.camera.intrinsics._asdict() | {"width": 320, "height": 240, "rate": 15}
    (pngs.parent / "camera.json").write_text(json.dumps(camera))
    assert pst("run", pngs) == pst("run", pngs.parent) == given
    assert "Wrote" in pst("view", pngs, "-o", tmp_path_factory.mktemp("out") / "sheet.png")


def test_a_bad_file_is_named_and_the_rest_is_read(pngs, caplog):
    (pngs / "frame5.png").write_text("junk")
    (pngs / "frame7.png").write_bytes(png_bytes(np.zeros((240, 320), np.uint8)))
    printed = pst("run", pngs, "--rate", 15, *INTRINSICS)
    assert "side_kick" in printed
    assert "30 clouds" in printed
    assert "frame5.png" in caplog.text
    assert "frame7.png" in caplog.text


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (INTRINSICS, "Give --rate"),
        (("--rate", "nan", *INTRINSICS), "Give --rate"),
        (("--rate", 15), "Give --intrinsics"),
        (("--rate", 15, "--intrinsics", "525,525"), "four numbers"),
        (("--rate", 15, "--intrinsics", "0,0,1,1"), "focal length"),
    ],
)
def test_missing_facts_are_asked_for(pngs, options, cause):
    with pytest.raises(PstError, match=cause):
        pst("run", pngs, *options)


@pytest.mark.parametrize("name", ["a.pcd", "a.ply", "a.bin"])
def test_a_folder_of_junk_is_refused(tmp_path, name):
    (tmp_path / name).write_text("no points")
    with pytest.raises(PstError, match=f"no file in .* can be read.*{name}"):
        pst("run", tmp_path, "--rate", 10)


def test_mixed_files_and_a_bag_with_a_rate_are_refused(pngs, tmp_path):
    (pngs / "a.pcd").touch()
    with pytest.raises(PstError, match=r"\.pcd and \.png"):
        pst("run", pngs, "--rate", 10)
    with pytest.raises(PstError, match="a bag has its own stamps"):
        pst("run", cloud_bag(tmp_path / "bag", stamped(cut_out()[:1])), "--rate", 10)
