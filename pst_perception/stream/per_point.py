"""What all streams share that give each point a result."""

from pst_perception.stream.base import ModelStream, Result
from pst_perception.stream.model import PointModel
from pst_perception.stream.settings import PointSettings


class PerPointStream(ModelStream[Result]):
    model: PointModel
    settings: PointSettings

    def _has_enough(self, points: int) -> bool:
        """If not, the status says so."""
        if points < self.settings.min_points:
            self.health.status = f"too few points in range: a cloud needs min_points = {self.settings.min_points}"
        return points >= self.settings.min_points

    def _why_no_result(self) -> str:
        return "" if self.wanted else "no one subscribes to the results"
