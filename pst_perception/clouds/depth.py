"""Depth images, from Image and CompressedImage. Their pixels are decoded only once a frame is used."""

import io
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from pst_perception.clouds import wire
from pst_perception.clouds.camera import Camera, along_rays, ray_slopes
from pst_perception.clouds.cloud import MAX_POINTS, thinned
from pst_perception.clouds.rvl import decode_rvl
from pst_perception.clouds.upload import uploaded_pixels
from pst_perception.errors import PstError

ENCODINGS = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4"}
CONFIG = struct.Struct("<iff")  # Of compressedDepth: the format, and A and B of the inverse depth
RVL_HEADER = struct.Struct("<II")  # Columns and rows
PNG_HEADER = struct.Struct(">8s8xIIBB")  # The signature, the width, the height, the bits and the kind of colour
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
PNG_FORMAT = "16UC1; compressedDepth png"
DAMAGED = "a compressed depth image is damaged. Check its publisher or recording."


class NoDepthError(PstError):
    """The image is of another kind."""


@dataclass(frozen=True)
class DepthImage:
    stamp: int
    frame_id: str
    height: int
    width: int
    pixels: Callable[[], np.ndarray]  # (height, width)
    metres: Callable[[Tensor], Tensor]  # Of some of them

    @classmethod
    def from_image(cls, message: wire.Message) -> "DepthImage":
        kind = np.dtype((">" if message.is_bigendian else "<") + _pixel_type(message.encoding))
        height, width = _checked_size(message.height, message.width)
        step = max(message.step, width * kind.itemsize)  # It may be zero.
        if len(message.data) < (height - 1) * step + width * kind.itemsize:
            raise PstError(
                f"an image's data is too short for its height × step ({height} × {step}). Fix its publisher."
            )
        pixels = np.ndarray((height, width), kind, message.data, strides=(step, kind.itemsize))
        metres = _from_millimetres if kind.kind == "u" else _from_metres
        return cls(*_header(message), height, width, pixels.view, metres)

    @classmethod
    def from_compressed(cls, message: wire.Message) -> "DepthImage":
        encoding, _, transport = (part.strip() for part in message.format.partition(";"))
        is_float = _pixel_type(encoding) == "f4"
        if transport not in ("", "compressedDepth", "compressedDepth png", "compressedDepth rvl"):
            raise NoDepthError(f"the images are compressed as '{transport}', and not by compressedDepth.")
        if len(message.data) < CONFIG.size + RVL_HEADER.size:
            raise PstError(DAMAGED)
        _, a, b = CONFIG.unpack_from(message.data)
        data = message.data[CONFIG.size :]
        if transport.endswith("rvl"):
            height, width = _checked_size(*RVL_HEADER.unpack_from(data)[::-1])
            pixels = partial(_decode_rvl, data[RVL_HEADER.size :], height, width)
        else:
            height, width = png_size(data[: PNG_HEADER.size].tobytes())
            pixels = partial(_decode_png, data)
        metres = partial(_from_inverse_depth, a, b) if is_float else _from_millimetres
        return cls(*_header(message), height, width, pixels, metres)

    def xyz(self, camera: Camera, limit: int, device: torch.device) -> Tensor:
        """(N, 3), of the pixels that `Cloud.xyz` would keep."""
        depths = self.metres(uploaded_pixels(self.pixels(), limit, device))
        return along_rays(depths, _thinned_slopes(camera, limit, device))


def png_size(start: bytes) -> tuple[int, int]:
    """The height and the width, from the start of a PNG file of depths."""
    if len(start) < PNG_HEADER.size or not start.startswith(PNG_SIGNATURE):
        raise PstError("a depth image is damaged, or is no PNG. Check where it came from.")
    _, width, height, bits, colour = PNG_HEADER.unpack_from(start)
    if (bits, colour) != (16, 0):
        raise NoDepthError("a PNG has colours or 8 bits, where depths have one channel of 16.")
    return _checked_size(height, width)


def png_message(png: bytes, stamp: int, frame_id: str) -> wire.Message:
    """A CompressedImage, from a PNG file of millimetres."""
    data = np.frombuffer(bytes(CONFIG.size) + png, np.uint8)
    return wire.new(wire.COMPRESSED_IMAGE, header=wire.header(stamp, frame_id), format=PNG_FORMAT, data=data)


@lru_cache(16)
def _thinned_slopes(camera: Camera, limit: int, device: torch.device) -> Tensor:
    return torch.from_numpy(np.stack([thinned(slopes, limit) for slopes in ray_slopes(camera)])).to(device)


def _header(message: wire.Message) -> tuple[int, str]:
    return wire.nanoseconds(message.header.stamp), message.header.frame_id


def _pixel_type(encoding: str) -> str:
    if encoding not in ENCODINGS:
        raise NoDepthError(f"the images are '{encoding}', where depths are {' or '.join(ENCODINGS)}.")
    return ENCODINGS[encoding]


def _checked_size(height: int, width: int) -> tuple[int, int]:
    if height * width > MAX_POINTS:
        raise PstError(f"an image of {width} × {height} is past the limit of {MAX_POINTS:,} pixels. Decimate it.")
    if not height * width:
        raise PstError("an image has no pixels. Fix its publisher.")
    return height, width


def _decode_png(data: np.ndarray) -> np.ndarray:
    try:
        return np.asarray(Image.open(io.BytesIO(data.tobytes()), formats=["PNG"]))
    except (OSError, SyntaxError, ValueError):
        raise PstError(DAMAGED) from None


def _decode_rvl(data: np.ndarray, height: int, width: int) -> np.ndarray:
    pixels = np.zeros(height * width, np.uint16)
    if not decode_rvl(np.frombuffer(data.tobytes(), "<u4", len(data) // 4), pixels):
        raise PstError(DAMAGED)
    return pixels.reshape(height, width)


def _from_metres(pixels: Tensor) -> Tensor:
    return pixels


def _from_millimetres(pixels: Tensor) -> Tensor:
    return pixels / 1000


def _from_inverse_depth(a: float, b: float, pixels: Tensor) -> Tensor:
    return torch.where(pixels > 0, a / (pixels - b), 0)
