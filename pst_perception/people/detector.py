"""One frame in, its people out. Nothing is remembered."""

from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from pst_perception.clouds.levelling import square_with_surfaces
from pst_perception.clouds.sampling import host_sample
from pst_perception.nn.config import PeopleNetwork
from pst_perception.nn.people import PERSON, UP_STRIDE, Conv, PeopleNet
from pst_perception.people.grouping import Detection, group
from pst_perception.people.range_image import RangeImage, project
from pst_perception.people.tracker import MIN_CONFIDENCE

MIN_POINTS = 30  # A smaller cloud shows no one.
MASK_LOGIT = -0.4  # From which a pixel is a person's. It is under 0, as a lost hand costs more than a stray pixel.
# A cloud was cut out, and is all one person's, if they have this share of it,
CUT_OUT_SHARE = 0.8
# or this share of one that is no larger than a body, and spans fewer radians than a camera's view.
SMALL_CUT_OUT_SHARE, BODY_REACH_M, NARROWEST_VIEW = 0.25, 1.4, 0.85
REACH_POINTS = 8192  # So many tell its size.


@dataclass(frozen=True)
class Detections:
    people: list[Detection]
    scene_up: np.ndarray  # (3,), along the cloud's axes, by all that is no person. The shorter, the less sure.
    people_up: np.ndarray  # Likewise, by the people; zero without any


class Detector:
    def __init__(self, network: PeopleNet, config: PeopleNetwork) -> None:
        self.config = config
        self.network = deepcopy(network).eval()
        self.device = network.head.weight.device
        for module in list(self.network.modules()):
            if isinstance(module, Conv):
                module.fuse()

    @torch.inference_mode()
    def warm_up(self) -> None:
        """Compile the kernels, on a wall in which every pixel is taken for a person's."""
        grid = np.mgrid[2:3, -1:1:0.02, -1:1:0.02].reshape(3, -1).T.astype(np.float32, order="C")
        wall = torch.from_numpy(grid).to(self.device)
        image = project(wall, np.eye(3), self.config.pixel, self.config.max_pixels)
        outputs, _ = self._run(image)
        group(wall, image, torch.zeros_like(outputs), image.ranges > 0, np.eye(3))

    @torch.inference_mode()
    def detect(self, points: Tensor, upright: np.ndarray) -> Detections:
        """`points` (N, 3) lie about their sensor, in metres, and `upright` (3, 3) turns them so that z is about up."""
        if len(points) < MIN_POINTS:
            return Detections([], np.zeros(3), np.zeros(3))
        image = project(points, upright, self.config.pixel, self.config.max_pixels)
        outputs, up = self._run(image)
        mask = (outputs[PERSON] > MASK_LOGIT) & (image.ranges > 0)
        people = group(points, image, outputs, mask, upright)
        people = _whole_if_cut_out(people, points, image)
        # A small cloud shows no scene. What isn't found to be a person may be one all the same.
        return Detections(people, *_ups(image, up, mask, has_scene=not _is_small(points, image)))

    def _run(self, image: RangeImage) -> tuple[Tensor, Tensor]:
        height, width = image.ranges.shape
        ranges = pad(image.ranges, (0, -width % UP_STRIDE, 0, -height % UP_STRIDE))
        outputs, up = self.network(ranges[None], ranges.new_full((1,), image.step))
        return outputs[0, :, :height, :width].contiguous(), up[0]


def _whole_if_cut_out(people: list[Detection], points: Tensor, image: RangeImage) -> list[Detection]:
    sure = [one for one in people if one.confidence >= MIN_CONFIDENCE]
    if len(sure) != 1:
        return people
    (person,) = sure
    share = len(person.points) / len(points)
    is_cut_out = share > CUT_OUT_SHARE or (share > SMALL_CUT_OUT_SHARE and _is_small(points, image, person.centre))
    if not is_cut_out:
        return people
    return [replace(person, members=torch.arange(len(points), device=points.device), points=points.numpy(force=True))]


def _is_small(points: Tensor, image: RangeImage, centre: np.ndarray | None = None) -> bool:
    """Whether the cloud is no larger than a body about that `centre`, or else about its own."""
    if max(image.ranges.shape) * image.step >= NARROWEST_VIEW:
        return False
    sample = host_sample(points, REACH_POINTS)
    reaches = np.linalg.norm(sample - (sample.mean(0) if centre is None else centre), axis=1)
    return bool(np.quantile(reaches, 0.99) < BODY_REACH_M)


def _ups(image: RangeImage, up: Tensor, mask: Tensor, has_scene: bool) -> tuple[np.ndarray, np.ndarray]:
    """The mean of the predicted up, over the cells that show no person and over those that show one."""
    middles = np.s_[UP_STRIDE // 2 :: UP_STRIDE, UP_STRIDE // 2 :: UP_STRIDE]
    height, width = mask[middles].shape
    cells = torch.cat([up[:, :height, :width], image.ranges[middles][None], mask[middles][None]]).numpy(force=True)
    ranges = cells[3]
    on_person = cells[4] > 0
    rows, columns = torch.from_numpy(np.indices(ranges.shape).reshape(2, -1) * UP_STRIDE + UP_STRIDE // 2)
    axes = image.axes(rows, columns).numpy().reshape(3, 3, height, width)
    vectors = np.einsum("ihw,ijhw->hwj", cells[:3], axes)
    people_up = vectors[on_person].sum(0) / max(np.count_nonzero(on_person), 1)
    if not has_scene:
        return np.zeros(3), people_up
    of_scene = (ranges > 0) & ~on_person
    scene = np.moveaxis(axes[0] * np.where(of_scene, ranges, np.nan), 0, -1)
    scene_up = square_with_surfaces(vectors[of_scene].sum(0) / max(np.count_nonzero(ranges), 1), scene)
    return scene_up, people_up
