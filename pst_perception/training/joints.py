"""The joints, as a second target of an action network."""

from torch import Tensor, nn
from torch.nn.functional import smooth_l1_loss

from pst_perception.nn.action import PstActionNet

JOINT_UNIT_M = 0.05  # An error is squared up to this.


class WithJoints(nn.Module):
    """The logits, and the joints (B, L, 15, 3) of each pooled frame."""

    def __init__(self, inner: PstActionNet) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        embeddings, joints = self.read(windows)
        return self.logits(embeddings), joints

    def logits(self, embeddings: Tensor) -> Tensor:
        return self.inner.head(self.inner.dropout(embeddings))

    def read(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """The embeddings, and the joints."""
        frames = self.inner.pool_points([features for _, features in self.inner.layers(windows)])
        return self.inner.pool_time(frames), self.inner.read_joints(frames)


def joint_loss(joints: Tensor, truth: Tensor) -> Tensor:
    """Where the truth is NaN, nothing counts."""
    errors = smooth_l1_loss(joints.float(), truth.nan_to_num(), reduction="none", beta=JOINT_UNIT_M)
    return (errors * truth.isfinite()).mean() / JOINT_UNIT_M
