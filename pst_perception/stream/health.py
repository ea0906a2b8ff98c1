"""What became of each frame, how long it took, and why there is no result."""

import logging
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from time import perf_counter
from typing import Literal, get_args

import numpy as np

Fate = Literal["used", "skipped", "dropped", "refused"]
OK, WARN, ERROR = range(3)  # The levels of diagnostic_msgs
log = logging.getLogger(__name__)


class Health:
    """Written by reception and by inference, and read by diagnostics."""

    def __init__(self) -> None:
        self.memory: int | None = 300  # Latencies are taken over this many of the last steps, or over all.
        self.counts: dict[str, int] = dict.fromkeys(("received", *get_args(Fate), "restarts", "failures"), 0)
        self.status = "no cloud has come yet"  # Why the last frame gave no result; empty if it gave one.
        self.last_refusal = ""
        self.usable = False  # Whether any cloud has had enough points in range
        self.restart_problem = ""  # Why a window keeps starting afresh
        self._restarting_frame = ""
        self._times: defaultdict[str, deque[float]] = defaultdict(lambda: deque(maxlen=self.memory))
        self._said: deque[str] = deque(maxlen=32)
        self._reported = dict(self.counts)
        self._lock = Lock()

    def count(self, name: str, number: int = 1) -> None:
        with self._lock:
            self.counts[name] += number

    def refuse(self, cause: Exception) -> None:
        self.count("refused")
        self.status = self.last_refusal = str(cause)
        self.say(f"Refused: {cause}")

    def note_restarts(self, frame_id: str, problem: str) -> None:
        """One sensor's problem stands until that sensor is well, whatever the topic's others do."""
        if problem or frame_id == self._restarting_frame:
            self.restart_problem = problem
            self._restarting_frame = frame_id

    def say(self, text: str, level: int = logging.WARNING) -> None:
        """Log something once, not for each frame."""
        if text not in self._said:
            self._said.append(text)
            log.log(level, "%s", text)

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = perf_counter()
        yield
        self.record(stage, perf_counter() - start)

    def record(self, stage: str, seconds: float) -> None:
        with self._lock:
            self._times[stage].append(seconds * 1000)

    def forget_timings(self) -> None:
        with self._lock:
            self._times.clear()

    def latencies(self) -> dict[str, dict[str, float]]:
        """Each stage's median and 99th percentile, in milliseconds."""
        with self._lock:
            times = {stage: list(values) for stage, values in self._times.items()}
        return {stage: {"median": np.median(ms), "p99": np.percentile(ms, 99)} for stage, ms in times.items()}

    def report(self, seconds: float) -> tuple[int, str, dict[str, str]]:
        """A level, a summary and figures, for the `seconds` since the last report."""
        counts = dict(self.counts)
        new = {name: counts[name] - self._reported[name] for name in counts}
        self._reported = counts
        values = {"input rate (Hz)": f"{new['received'] / seconds:.1f}"} | {k: str(v) for k, v in counts.items()}
        for stage, figures in self.latencies().items():
            values |= {f"{stage} {name} (ms)": f"{value:.2f}" for name, value in figures.items()}
        if new["failures"]:
            return ERROR, "an inference step failed, and the windows started afresh; see the log", values
        if new["refused"]:
            return WARN if new["used"] else ERROR, self.last_refusal, values
        if self.restart_problem:
            return WARN, self.restart_problem, values
        if new["dropped"]:
            return (
                WARN,
                "frames are dropped: their stamps repeat or go back, or inference is too slow",
                values,
            )
        return OK, self.status or "running", values
