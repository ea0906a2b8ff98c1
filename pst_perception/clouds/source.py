"""From a sensor's messages to clouds. Nodes and replay share this."""

from collections.abc import Sequence

import torch
from torch import Tensor

from pst_perception.clouds import wire
from pst_perception.clouds.camera import Camera
from pst_perception.clouds.cloud import Cloud
from pst_perception.clouds.depth import DepthImage, NoDepthError
from pst_perception.clouds.topics import AUTO, absolute, camera_info_beside, is_rectified
from pst_perception.clouds.upload import uploaded_xyz
from pst_perception.errors import PstError

SensorData = Cloud | DepthImage
MAX_CAMERAS = 16  # On one topic. It bounds the memory if a publisher keeps inventing frame_ids.


class Source:
    """One topic: of PointCloud2, or of depth images with their CameraInfo."""

    def __init__(self, topic: str = "", kind: str = wire.CLOUD, camera_info_topic: str = AUTO) -> None:
        self.topic = topic
        self.kind = kind
        self.camera_info_topic = camera_info_beside(topic) if camera_info_topic == AUTO else absolute(camera_info_topic)
        self.depth_topics: Sequence[str] = ()  # To suggest, if this one has other images
        self._cameras: dict[str, Camera] = {}  # By frame_id
        self._newest_camera: Camera | None = None
        self._camera_problem = "hasn't come. Publish or record it, or set the parameter camera_info_topic"

    def decode(self, raw: bytes | memoryview) -> SensorData:
        """This is cheap: no point is copied, and no image decompressed."""
        message = wire.decode(raw, self.kind)
        if self.kind == wire.CLOUD:
            return Cloud.from_message(message)
        try:
            return DepthImage.from_image(message) if self.kind == wire.IMAGE else DepthImage.from_compressed(message)
        except NoDepthError as error:
            others = ", ".join(name for name in self.depth_topics if name != self.topic)
            raise PstError(f"{error} Choose a depth topic{f': {others}' if others else '.'}") from None

    def add_camera_info(self, raw: bytes | memoryview) -> None:
        """A bad one is passed over. Images are refused with its fault, unless a good one has come."""
        try:
            info = wire.decode(raw, wire.CAMERA_INFO)
        except PstError:
            self._camera_problem = "is damaged. Check its publisher or recording"
            return
        try:
            self._newest_camera = Camera.from_message(info, is_rectified(self.topic))
        except PstError as error:
            self._camera_problem = str(error)
            return
        if len(self._cameras) == MAX_CAMERAS:
            self._cameras = {}
        self._cameras[info.header.frame_id] = self._newest_camera

    def is_ready(self, data: SensorData) -> bool:
        """False means that an image's CameraInfo is still to come."""
        return isinstance(data, Cloud) or _fits(self._camera(data), data)

    def xyz(self, data: SensorData, limit: int, device: torch.device) -> Tensor:
        """The coordinates (N, 3) of at most `limit` points or pixels, valid or not."""
        if isinstance(data, Cloud):
            return uploaded_xyz(data, limit, device)
        camera = self._camera(data)
        if camera is None:
            raise PstError(f"the CameraInfo on {self.camera_info_topic} {self._camera_problem}.")
        if not _fits(camera, data):
            raise PstError(
                f"the CameraInfo on {self.camera_info_topic} is for {camera.width} × {camera.height} pixels, but the "
                f"images have {data.width} × {data.height}. Set the parameter camera_info_topic to theirs."
            )
        return data.xyz(camera, limit, device)

    def _camera(self, image: DepthImage) -> Camera | None:
        return self._cameras.get(image.frame_id, self._newest_camera)


def _fits(camera: Camera | None, image: DepthImage) -> bool:
    return camera is not None and (camera.height, camera.width) == (image.height, image.width)
