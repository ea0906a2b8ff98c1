"""Writing outputs so that a failed run costs no file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from pst_perception.errors import PstError


def check_output(path: Path, force: bool, keep: Sequence[Path | None] = ()) -> None:
    """Refuse an output that exists, unless forced, and always one that overlaps a path in `keep`."""
    target = path.resolve()
    for other in filter(None, keep):
        if other.resolve().is_relative_to(target) or target.is_relative_to(other.resolve()):
            raise PstError(f"the output {path} overlaps {other}. Choose another path.")
    if path.exists() and not force:
        raise PstError(f"{path} exists. Choose another path, or pass --force to replace it.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path whose file or bag folder takes the place of `path` if the block succeeds."""
    if path.is_dir() and not all(_is_bag_part(entry) for entry in path.iterdir()):
        raise PstError(f"{path} is a folder with files of its own, so it is kept. Choose another path.")
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".pst-", dir=path.parent) as scratch:
        new = Path(scratch, path.name)
        yield new
        if path.exists() and (path.is_dir() or new.is_dir()):
            path.rename(Path(scratch, f"{path.name}.old"))
        new.replace(path)


def _is_bag_part(path: Path) -> bool:
    return path.name == "metadata.yaml" or path.suffix in (".mcap", ".db3", ".zstd")
