"""Noticing that a window starts afresh again and again, and why."""

from pst_perception.clouds.wire import SECOND
from pst_perception.stream.frames import Frame

BRIEF = 0.6 * SECOND  # No action is over so soon.
ENDLESS = 3  # Brief windows in a row


class Restarts:
    def __init__(self, max_gap: float) -> None:
        self._gap = (
            f"usable clouds come more than max_gap = {max_gap:g} s apart. Raise the sensor's rate, or else max_gap."
        )
        self._last: Frame | None = None
        self._start = 0  # The stamp of the window's first frame
        self._brief_windows = 0
        self._cause = self._gap

    @property
    def brief(self) -> bool:
        """Whether the window has hardly begun."""
        return self._last is not None and self._last.stamp - self._start < BRIEF

    @property
    def endless(self) -> bool:
        return self._brief_windows >= ENDLESS

    @property
    def problem(self) -> str:
        return f"the window keeps starting afresh: {self._cause}" if self.endless else ""

    def note(self, frame: Frame, fresh: bool) -> None:
        """Take the next frame, which is `fresh` if it begins a window."""
        if fresh:
            if self._last and self.brief:
                self._brief_windows += 1
                self._cause = _jump(self._last, frame) or self._cause
            self._start = frame.stamp
        self._last = frame
        if not self.brief:
            self._brief_windows = 0
            self._cause = self._gap


def _jump(last: Frame, frame: Frame) -> str | None:
    """What parts two frames, unless it is a gap. Stamps that jump back and forth leave gaps too."""
    if frame.frame_id != last.frame_id:
        return "the clouds' frame_id changes. Give each sensor its own topic."
    if frame.stamp < last.stamp:
        return "the stamps jump back and forth, as when a bag plays beside the sensor. Leave the topic one publisher."
    if frame.fixed_frame != last.fixed_frame:
        return "tf links the clouds now to one fixed frame, now to another. Set the parameter fixed_frame."
    return None
