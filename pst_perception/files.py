"""Writing outputs so that neither a failed run nor --force costs a file that wasn't meant."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import yaml

from pst_perception.errors import PstError, one_line

METADATA_FILE = "metadata.yaml"


class BagMetadata(NamedTuple):
    files: list[Path]  # In the order of recording
    message_counts: Counter[str]  # By topic


def read_metadata(folder: Path) -> BagMetadata:
    """Which files of a folder belong to its ROS 2 bag, and what they should hold."""
    path = folder / METADATA_FILE
    try:
        info = yaml.safe_load(path.read_bytes())["rosbag2_bagfile_information"]
        files = [folder / Path(name).name for name in info["relative_file_paths"]]  # Old bags prefix their folder.
        counts = Counter[str]()
        for topic in info["topics_with_message_count"]:
            counts[topic["topic_metadata"]["name"]] += int(topic["message_count"])
    except (yaml.YAMLError, KeyError, TypeError, ValueError) as error:
        raise PstError(f"{path} is damaged ({one_line(error)})") from None
    return BagMetadata(files, counts)


def natural_order(path: Path) -> str:
    """A key that sorts 2.png before 10.png, and 1.25.png before 1.5.png."""
    return re.sub(r"(?<!\d\.)(?<!\d)\d+", lambda number: number[0].zfill(30), path.name)


def model_file(name: str | None) -> Path | None:
    """The user's file, unless `name` is a shipped model's or no file's."""
    path = Path(os.path.expanduser(name or ""))  # noqa: PTH111 (Path's own raises for an unknown user)
    return path if os.path.isfile(path) else None  # noqa: PTH113 (and this one for a name that is too long)


def check_output(path: Path, force: bool, keep: Sequence[Path | None] = ()) -> None:
    """Refuse an output that exists, unless forced, and always one that overlaps a path in `keep`."""
    for other in filter(None, keep):
        if _overlap(path, other) or any(_overlap(path, link) for link in _links_in(other)):
            raise PstError(f"the output {path} overlaps {other}. Choose another path.")
    _check_replaceable(path)
    if path.exists() and not force:
        raise PstError(f"{path} exists. Choose another path, or pass --force to replace it.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path whose file or bag folder takes the place of `path` if the block succeeds."""
    _check_replaceable(path)
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".pst-", dir=target.parent) as scratch:
        new = Path(scratch, target.name)
        yield new
        _check_replaceable(path)  # Files may have come while the block ran.
        if target.is_dir() and not new.is_dir():
            raise PstError(f"{path} is a folder, and this output is a file. Give a file's name.")
        if target.exists() and new.is_dir():
            _swap(new, target, Path(scratch, f"{target.name}.old"))
        else:
            new.replace(target)


def _swap(new: Path, target: Path, old: Path) -> None:
    """A folder can't take another's place in one step, so what was there comes back if the second step fails."""
    try:
        target.rename(old)
        new.rename(target)
    finally:
        if not target.exists():
            old.rename(target)


def _overlap(one: Path, other: Path) -> bool:
    return _lies_in(one.resolve(), other.resolve()) or _lies_in(other.resolve(), one.resolve())


def _lies_in(inner: Path, outer: Path) -> bool:
    if not outer.exists():
        return inner.is_relative_to(outer)
    # One file can have two names: through a second mount, or on a disk that ignores letter case.
    return any(place.exists() and place.samefile(outer) for place in (inner, *inner.parents))


def _links_in(path: Path) -> list[Path]:
    """A bag or a data set may be a folder of links to files that lie elsewhere."""
    return [entry for entry in path.iterdir() if entry.is_symlink()] if path.is_dir() else []


def _check_replaceable(path: Path) -> None:
    """Only a regular file may go, or a folder that holds nothing but one bag."""
    if path.is_dir():
        own = _bag_files(path)
        if others := sorted(entry.name for entry in path.iterdir() if entry not in own or not entry.is_file()):
            raise PstError(
                f"{path} is a folder with files of its own, such as {others[0]}, so it is kept. Choose another path."
            )
    elif path.exists() and not path.is_file():
        raise PstError(f"{path} is a pipe, a socket or a device, so it is kept. Give a file's name.")


def _bag_files(folder: Path) -> set[Path]:
    if (folder / METADATA_FILE).is_file():
        with suppress(PstError):
            return {folder / METADATA_FILE, *read_metadata(folder).files}
    return set()
