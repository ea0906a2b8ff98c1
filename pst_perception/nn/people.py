"""The person detector's network: a U-Net on range images."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, pad, pixel_shuffle
from torch.nn.utils import fuse_conv_bn_eval

# The outputs at each pixel. Vectors are along its ray, to its left and up the image.
PERSON = 0  # A logit
OFFSET = slice(1, 4)  # To the person's centre, in metres
SPREAD = 4  # The logarithm of that offset's expected error, over TYPICAL_SPREAD_M
OUTPUTS = 5
TYPICAL_SPREAD_M = 0.1
UP_LEVEL = 2  # Up is predicted at this level of the decoder, which has an eighth of the image's size.
UP_STRIDE = 2 << UP_LEVEL
INPUTS = 6


class Conv(nn.Sequential):
    def __init__(self, before: int, after: int, stride: int = 1, kernel: int = 3) -> None:
        convolution = nn.Conv2d(before, after, kernel, stride, (kernel - 1) // 2, bias=False)
        super().__init__(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))

    def fuse(self) -> None:
        """Fold the BatchNorm into the convolution, for inference."""
        self[0] = fuse_conv_bn_eval(self[0], self[1])  # type: ignore[type-var, arg-type]
        del self[1]


class PeopleNet(nn.Module):
    """`widths` are the channels at a half, a quarter, an eighth and so on of the image's size."""

    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.stem = Conv(INPUTS, widths[0], stride=2, kernel=4)
        self.down = nn.ModuleList(Conv(before, after, stride=2) for before, after in pairwise(widths))
        self.encode = nn.ModuleList(Conv(width, width) for width in widths[1:])
        self.narrow = nn.ModuleList(nn.Conv2d(after, before, 1, bias=False) for before, after in pairwise(widths))
        self.decode = nn.ModuleList(Conv(width, width) for width in widths[:-1])
        self.head = nn.Conv2d(widths[0], 4 * OUTPUTS, 1)  # For each of the four pixels that a cell covers
        self.up_head = nn.Conv2d(widths[UP_LEVEL], 3, 1)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, ranges: Tensor, steps: Tensor) -> tuple[Tensor, Tensor]:
        """Range images (B, H, W), with sides that UP_STRIDE divides, and their radians a pixel (B,).

        Returns the outputs for people (B, 5, H, W), and up (B, 3, H / UP_STRIDE, W / UP_STRIDE), which is the
        shorter the less sure it is.
        """
        skips = [self.stem(input_features(ranges, steps))]
        for down, encode in zip(self.down, self.encode, strict=True):
            features = down(skips[-1])
            skips.append(features + encode(features))
        levels = [skips.pop()]
        for narrow, decode in zip(reversed(self.narrow), reversed(self.decode), strict=True):
            skip = skips.pop()
            levels.insert(0, decode(interpolate(narrow(levels[0]), skip.shape[2:]).add_(skip)))
        return pixel_shuffle(self.head(levels[0]), 2), self.up_head(levels[UP_LEVEL])


def input_features(ranges: Tensor, steps: Tensor) -> Tensor:
    """Whether a pixel has a range, its size in metres, and its slope and its jump to the left and the upper pixel."""
    valid = (ranges > 0).float()
    size = ranges.clamp(min=0.1) * steps[:, None, None]
    features = [valid, (size / 0.025).log() * valid]
    for before in (pad(ranges, (1, -1)), pad(ranges, (0, 0, 1, -1))):
        difference = (ranges - before) * valid * before.sign()
        features.append(difference / (difference.abs() + 1.5 * size) * 2)
        features.append((difference / 0.4).clamp(-2, 2))
    return torch.stack(features, -1).permute(0, 3, 1, 2)
