"""Prepared frames in a cache on disk, so that a data set needn't fit in memory or be prepared twice."""

import hashlib
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from torch import Tensor

from pst_perception.errors import PstError
from pst_perception.files import replacing

Item = tuple[dict[str, Any], np.ndarray]  # Facts that JSON can hold, and frames (T, P, C)
PACKAGE = Path(__file__).parents[1]
PREPARING_CODE = "*/*.py", "ops/*/*.py", "sim/*.yaml"
GPU_SHARE = 0.25  # Of its memory that the frames may take


def fingerprint(*facts: Any) -> str:
    """Changes with the facts, and with the name or size or time of any file among them."""

    def describe(fact: Any) -> Any:
        if not isinstance(fact, Path):
            return repr(fact)
        files = sorted(fact.iterdir()) if fact.is_dir() else [fact]
        return [(file.name, file.stat().st_size, int(file.stat().st_mtime)) for file in files]

    return hashlib.sha256(json.dumps(facts, default=describe).encode()).hexdigest()[:16]


def code_fingerprint() -> str:
    """Changes with the source of the simulator, the person finder, or anything else that prepares frames."""
    digest = hashlib.sha256()
    for path in sorted(path for pattern in PREPARING_CODE for path in PACKAGE.glob(pattern)):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


class FrameStore:
    """Each item's facts gain `offset` and `length`, its place in `frames`. One process prepares while others wait."""

    def __init__(self, cache: Path, key: str, prepare: Callable[[], Iterable[Item]], device: torch.device) -> None:
        self.key = key
        self.device = device
        name = f"{key}-{code_fingerprint()}"
        index = cache / f"{name}.json"
        values = cache / f"{name}.frames"
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(cache / f"{name}.lock"):
            if not (index.exists() and values.exists()):
                _write(prepare(), index, values)
        shape, self.items = json.loads(index.read_bytes())
        self.frames = torch.from_numpy(np.memmap(values, np.float32, "r+", shape=tuple(shape)))
        if device.type == "cuda" and self.frames.nbytes < GPU_SHARE * torch.cuda.mem_get_info(device)[1]:
            self.frames = self.frames.to(device)

    @property
    def on_device(self) -> bool:
        return self.frames.device.type == self.device.type

    def take(self, rows: Tensor) -> Tensor:
        """Whole frames."""
        return self._select(self.frames, rows)

    def rows_of(self, number: int) -> np.ndarray:
        """All points (M, C) of an item, on the host."""
        item = self.items[number]
        return self.frames[item["offset"] : item["offset"] + item["length"]].flatten(0, 1).cpu().numpy()

    def points(self, numbers: Tensor, columns: slice) -> Tensor:
        """Single points, numbered through all frames."""
        return self._select(self.frames.flatten(0, 1)[:, columns], numbers)

    def _select(self, values: Tensor, indices: Tensor) -> Tensor:
        rows = values.index_select(0, indices.flatten().to(values.device))
        return rows.unflatten(0, indices.shape).to(self.device)


def _write(prepared: Iterable[Item], index: Path, values: Path) -> None:
    items = []
    count = 0
    with values.open("wb") as file:
        for facts, frames in prepared:
            file.write(frames.astype(np.float32, copy=False).tobytes())
            items.append(facts | {"offset": count, "length": len(frames)})
            count += len(frames)
    if not items:
        raise PstError("the data hold nothing to train on")
    with replacing(index) as scratch:
        scratch.write_text(json.dumps([(count, *frames.shape[1:]), items]))
