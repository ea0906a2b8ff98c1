"""What the benchmarks run on, and how they are timed."""

import platform
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from itertools import islice
from pathlib import Path
from time import perf_counter
from types import ModuleType
from typing import Any

import numpy as np
import torch

from pst_perception import datasets, ops
from pst_perception.clouds.sampling import sample_points
from pst_perception.datasets.common import VIDEO_RATE, Scan
from pst_perception.errors import PstError
from pst_perception.sim import street
from pst_perception.sim.clips import simulate_clips

Row = dict[str, Any]
Call = Callable[[], Any]
TWIN = "our plain torch twin"


@dataclass
class Setting:
    device: torch.device
    videos: Path | None = None
    scans: Path | None = None
    reference: Path | None = None
    seconds: float = 1.0  # For each measurement

    def describe(self) -> dict[str, Any]:
        cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        return {
            "cpu": f"{cpu[1] if cpu else platform.machine()}, {torch.get_num_threads()} threads",
            "gpu": torch.cuda.get_device_name() if self.on_gpu else None,
            "torch": torch.__version__,
            "people": "real" if self.videos else "simulated",
            "scans": "real" if self.scans else "simulated",
        }

    @property
    def on_gpu(self) -> bool:
        return self.device.type == "cuda"

    @cached_property
    def person(self) -> list[np.ndarray]:
        """150 cut-out frames, in optical axes."""
        if self.videos:
            clips = (video.frames() for video in datasets.find_videos(self.videos, "all")[1][::7])
        else:
            clips = (frames for _, frames in simulate_clips(datasets.msr.CLASSES, 1, VIDEO_RATE, 0))
        return list(islice((frame for frames in clips for frame in frames), 150))

    @cached_property
    def drive(self) -> list[Scan]:
        return list(islice(datasets.find_drives(self.scans, "all")[1][0].scans() if self.scans else street.drive(6), 6))

    def clip(self, frames: int, points: int) -> torch.Tensor:
        """(frames, points, 3), on the CPU."""
        return torch.from_numpy(
            np.stack([sample_points(self.person[i % len(self.person)], points, i) for i in range(frames)])
        )

    def authors(self, module: str) -> ModuleType | None:
        """A module of the user's built checkout of the PSTNet authors' code."""
        if not self.reference:
            return None
        if not self.on_gpu:
            raise PstError("the authors' code runs only on a GPU")
        sys.path += [str(self.reference / folder) for folder in ("models", "modules")]
        try:
            return import_module(module)
        except ImportError as error:
            raise PstError(f"{self.reference} is no built checkout of the PSTNet authors' code ({error})") from None

    def time(self, call: Call) -> np.ndarray:
        """Milliseconds by the wall clock, each until the GPU is done, after a warm-up."""
        self._repeat(call, 5 if self.on_gpu else 1, 0.3)  # A trainer captures its graph in its fourth step.
        return 1000 * np.array(self._repeat(call, 3, self.seconds))

    def _repeat(self, call: Call, least: int, seconds: float) -> list[float]:
        times = list[float]()
        end = perf_counter() + seconds
        while len(times) < least or perf_counter() < end:
            start = perf_counter()
            call()
            if self.on_gpu:
                torch.cuda.synchronize()
            times.append(perf_counter() - start)
        return times

    def row(self, name: str, ours: Call, peer: str = "", theirs: Call | None = None) -> Row:
        row: Row = {"name": name} | summary(self.time(ours))
        if theirs:
            row |= {"peer": peer} | summary(self.time(theirs), "peer_")
            row["speed_up"] = row["peer_median_ms"] / row["median_ms"]
        return row


def summary(times: np.ndarray, prefix: str = "") -> Row:
    return {
        f"{prefix}median_ms": np.median(times),
        f"{prefix}p99_ms": np.percentile(times, 99),
        f"{prefix}calls": len(times),
    }


def as_twin(call: Call) -> Call:
    return ops.use_twin()(call)
