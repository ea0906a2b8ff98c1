"""PointCloud2 as one NumPy view."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.lib.recfunctions import unstructured_to_structured

from pst_perception.clouds import wire
from pst_perception.errors import PstError

MAX_POINTS = 8_000_000
MAX_BYTES = 256 << 20
DATATYPES = dict(enumerate(["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8", "?"], 1))
NO_LABEL = 65535  # In a `label` field
NO_OBJECT = 65534  # A true label that says only that a point is of none of these classes:
OBJECT_CLASSES = "vehicle", "person"
FLOW = ("flow_x", "flow_y", "flow_z")
XYZ = np.dtype([(axis, "<f4") for axis in "xyz"])


@dataclass(frozen=True)
class Cloud:
    stamp: int  # Nanoseconds
    frame_id: str
    points: np.ndarray  # (height, width), with a field for each of the message's

    @classmethod
    def from_xyz(cls, xyz: np.ndarray, stamp: int, frame_id: str) -> "Cloud":
        """From coordinates (N, 3) or (height, width, 3)."""
        if xyz.ndim not in (2, 3) or xyz.shape[-1] != 3:
            raise PstError(f"coordinates must be (N, 3) or (height, width, 3), not {xyz.shape}")
        return cls(stamp, frame_id, np.atleast_2d(unstructured_to_structured(np.asarray(xyz, "<f4"), XYZ)))

    @classmethod
    def from_fields(cls, xyz: np.ndarray, stamp: int, frame_id: str, **fields: np.ndarray) -> "Cloud":
        """From coordinates (N, 3) or (height, width, 3), and further fields with a value for each point."""
        columns = dict(zip("xyz", np.moveaxis(xyz.astype("<f4", copy=False), -1, 0), strict=True)) | fields
        points = np.zeros(xyz.shape[:-1], np.dtype([(name, one.dtype) for name, one in columns.items()], align=True))
        for name, values in columns.items():
            points[name] = values.reshape(points.shape)
        return cls(stamp, frame_id, np.atleast_2d(points))

    @classmethod
    def from_bytes(cls, raw: bytes | memoryview) -> "Cloud":
        """From a serialised PointCloud2, without copying its points."""
        return cls.from_message(wire.decode(raw, wire.CLOUD))

    @classmethod
    def from_message(cls, message: wire.Message) -> "Cloud":
        """From a PointCloud2 of rclpy or rosbags, which is neither copied nor changed."""
        height = message.height
        width = message.width
        step = message.point_step
        size = len(message.data)
        if height * width > MAX_POINTS or size > MAX_BYTES:
            raise PstError(
                f"a cloud is past the limit of {MAX_POINTS:,} points and {MAX_BYTES >> 20} MiB. Decimate it."
            )
        if not height * width:
            points = np.empty((height, width), XYZ)
        elif size < height * width * step:
            raise PstError(
                f"a cloud's data is too short for its width × height × point_step ({width} × {height} × {step}). "
                "Fix its publisher."
            )
        else:
            row = message.row_step
            if row < width * step or (height - 1) * row + width * step > size:  # Zero or stale
                row = width * step
            points = np.ndarray((height, width), _layout(message), message.data, strides=(row, step))
        return cls(wire.nanoseconds(message.header.stamp), message.header.frame_id, points)

    def to_message(self) -> wire.Message:
        """A rosbags PointCloud2."""
        layout = self.points.dtype
        codes = {np.dtype(name): code for code, name in DATATYPES.items()}
        fields = [
            wire.new(
                "sensor_msgs/PointField", name=name, offset=offset, datatype=codes[kind.newbyteorder("=")], count=1
            )
            for name, (kind, offset, *_) in (layout.fields or {}).items()
        ]
        height, width = self.points.shape
        return wire.new(
            wire.CLOUD,
            header=wire.header(self.stamp, self.frame_id),
            height=height,
            width=width,
            fields=fields,
            is_bigendian=layout["x"].byteorder == ">",
            point_step=layout.itemsize,
            row_step=width * layout.itemsize,
            data=np.ascontiguousarray(self.points).reshape(-1).view(np.uint8),
            is_dense=False,
        )

    def xyz(self, limit: int = MAX_POINTS) -> np.ndarray:
        """Coordinates (N, 3) as float32, valid or not, thinned evenly to at most `limit`."""
        points = thinned(self.points, limit)
        with np.errstate(over="ignore", invalid="ignore"):
            return np.stack([points[axis] for axis in "xyz"], dtype=np.float32).reshape(3, -1).T

    def colours(self) -> np.ndarray:
        """Red, green and blue (N, 3), from 0 to 1."""
        packed = self.field("rgb", "rgba")
        if packed.itemsize != 4:
            raise PstError("a cloud's colour isn't packed in four bytes. Fix its publisher.")
        words = packed.view(packed.dtype.str[0] + "u4")
        return np.stack([(words >> shift) & 255 for shift in (16, 8, 0)], 1).astype(np.float32) / 255

    def intensity(self) -> np.ndarray:
        """Intensity (N,), from 0 to 1. The range of a float field is judged by its largest value."""
        values = np.nan_to_num(self.field("intensity"), posinf=0, neginf=0)
        top = values.max(initial=0) if values.dtype.kind == "f" else np.iinfo(values.dtype).max
        return (values / (1 if top <= 1 else 255 if top <= 255 else 65535)).astype(np.float32).clip(0, 1)

    def features(self, names: Sequence[str]) -> np.ndarray:
        """Those of rgb and intensity that are named, side by side: (N, C)."""
        readers = {"rgb": self.colours, "intensity": self.intensity}
        parts = [readers[name]() for name in names if name in readers]
        return np.column_stack([np.empty((self.points.size, 0), np.float32), *parts])

    @property
    def names(self) -> tuple[str, ...]:
        return self.points.dtype.names or ()

    def field(self, *names: str) -> np.ndarray:
        """The first of these fields that the cloud has, (N,)."""
        for name in names:
            if name in self.names:
                return self.points[name].ravel()
        raise PstError(f"the field '{names[0]}' is needed, but the cloud has only {', '.join(self.names)}")


def pack_colours(rgb: np.ndarray) -> np.ndarray:
    """Red, green and blue (..., 3), from 0 to 1, as the float32 of an `rgb` field."""
    return (np.round(rgb.clip(0, 1) * 255).astype("<u4") @ np.array([1 << 16, 1 << 8, 1], "<u4")).view("<f4")


def _layout(message: wire.Message) -> np.dtype:
    """Of a field with several elements only the first is read. Fields of unknown type are left out."""
    order = ">" if message.is_bigendian else "<"
    fields: dict[str, tuple[np.dtype, int]] = {}
    for field in message.fields:
        if field.name and field.datatype in DATATYPES:
            kind = np.dtype(order + DATATYPES[field.datatype])
            if field.offset + kind.itemsize * max(field.count, 1) > message.point_step:
                raise PstError(f"a cloud's field '{field.name}' lies outside point_step. Fix its publisher.")
            fields.setdefault(field.name, (kind, field.offset))
    if missing := [axis for axis in "xyz" if axis not in fields]:
        raise PstError(f"a cloud has no numeric field {', '.join(missing)}. Choose a topic with x, y and z.")
    kinds, offsets = zip(*fields.values(), strict=True)
    return np.dtype({"names": list(fields), "formats": kinds, "offsets": offsets, "itemsize": message.point_step})


def thinned(values: np.ndarray, limit: int) -> np.ndarray:
    return values.reshape(-1).take(_thinning(values.size, limit)) if values.size > limit else values


@lru_cache(4)
def _thinning(size: int, limit: int) -> np.ndarray:
    """One point at random from each run of points, so that no scan pattern beats against the stride."""
    step = -(-size // limit)
    return np.arange(size // step) * step + np.random.default_rng(0).integers(step, size=size // step)
