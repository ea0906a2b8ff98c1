"""Drawing windows, with their targets and joints, from takes of motion. All runs on the device, with no stall."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from pst_perception.evaluation.tables import Figures
from pst_perception.people.skeleton import JOINTS, MIRRORED, PELVIS
from pst_perception.stream.specs import IDLE, UNKNOWN, ActionInfo
from pst_perception.training import augment
from pst_perception.training.augment import Axes, chance, uniform, warp_time
from pst_perception.training.recipe import Augmentation
from pst_perception.training.store import FrameStore
from pst_perception.training.windows import rock, share_seen

KIND_SHARES = {"alone": 0.64, "invented": 0.2, "real": 0.16, "room": 1.0}  # Of a store's windows
CLASS_SHARE, UNKNOWN_SHARE = 0.52, 0.1  # Of those filmed alone: the classes, and unnamed motion
STEADY_WEIGHT = 2  # Of a class such as walking, which comes in more forms
STILL_SHARE = 0.07
STILL_M = 0.07  # In a still window, no joint strays so far from its mean place.
SLOW_CAMERA_CHANCE, SLOWEST = 0.15, 5  # For steady motion. A frame comes in place of up to so many.
DESK_CHANCE = 0.12  # That the legs are hidden,
DESK_M = -0.7, 0.0  # up to a height over the body's centre,
OVER_DESK_M = 0.5  # but for so much of the body
HURRY_CHANCE, MOST_HURRY = 0.45, 3.6  # That steady motion of a class is faster still, by up to so much
WALK = "walk"  # Other motion is this too, if the body travels upright:
WALK_M, WALK_BOB_M, UPRIGHT_M = 0.2, 0.25, 0.45  # so far in each half of a window, its top so steady and so far up.
PASSING_CHANCES = 0.4, 0.08  # That someone passes in front during steady motion, and during other


class MotionSampler:
    """`labels` begin with the network's outputs."""

    def __init__(self, store: FrameStore, info: ActionInfo, labels: Sequence[str]) -> None:
        self.store = store
        self.info = info
        takes = [take for take in store.items if not take["held_out"]]
        rows = [
            (take["offset"], take["length"] - 1, *take["motion"], labels.index(take["label"]), take["steady"])
            for take in takes
        ]
        self.table = torch.tensor(rows, device=store.device)
        weights = _weights(takes, info)
        self.cumulative = (weights.cumsum(0) / weights.sum()).to(store.device)
        self.step = getattr(info.network, "frame_step", 1)
        self.steps = torch.arange(0, info.window, self.step, device=store.device)[:, None]  # The frames that are read
        self.targets = torch.eye(len(labels), device=store.device)
        self.mirrored = torch.tensor(MIRRORED, device=store.device)

    def draw(self, batch: int, limits: Augmentation) -> tuple[Tensor, Tensor, Tensor]:
        """Windows (B, L, N, 3), target probabilities (B, labels), and the read frames' joints (B, L', 15, 3)."""
        picks = torch.searchsorted(self.cumulative[:-1], torch.rand(batch, device=self.store.device))
        offset, end, first, last, label, steady = self.table[picks].T[..., None, None]  # Each (B, 1, 1)
        steady = steady.bool()
        tempo = (math.log(limits.tempo) * uniform(end, -1, 1)).exp()
        tempo = torch.where(steady, tempo.sqrt().minimum(end / (self.info.window - 1)), tempo)
        hurries = steady & (label < len(self.info.classes)) & chance(end, HURRY_CHANCE)
        tempo = torch.where(hurries, 1 + (MOST_HURRY - 1) * uniform(end, 0, 1).square(), tempo)
        reach = tempo * (self.info.window - 1)  # Of the window, in the take's frames

        start = first - reach + (last - first + reach) * (uniform(end, 0, 0.5) + uniform(end, 0, 0.5))
        start = torch.where(steady, uniform(end, 0, 1) * (end - reach), start)
        still = chance(end, STILL_SHARE) & ~steady
        start = torch.where(still, torch.where(chance(end, 0.5), -reach - 1, end + 1), start)
        steps = warp_time(self.steps, end, limits.warp)
        hold = torch.where(chance(end, limits.mishaps), uniform(end, 1, 2), 1)
        hold = torch.where(steady & chance(end, SLOW_CAMERA_CHANCE), uniform(end, 1, SLOWEST), hold)
        filmed_steps = torch.where(hold > 1, (steps / hold).round() * hold, steps)
        span = torch.where(hurries, end, 1).float()  # Who hurries to the end of their take goes back along it.
        frames = self._filled(*(offset + _rows(start + one * tempo, end, span) for one in (filmed_steps, steps)))

        seen = torch.where(steady, 1, share_seen(start, reach, first, last))
        target = self._target(label, seen, still | (steady & _is_still(frames[:, :, -len(JOINTS) :])))
        if WALK in self.info.classes:
            target = self._with_walking(target, _walks(frames[:, :, : -len(JOINTS)], tempo))
        windows, joints = self._augment(frames, steady, limits)
        return windows[:, torch.arange(self.info.window, device=windows.device) // self.step], target, joints

    def _filled(self, filmed: Tensor, wanted: Tensor) -> Tensor:
        """The frames `filmed` (B, L, 1), moved to where the body is in those `wanted`, as a stream fills its gaps."""
        frames = self.store.take(filmed[..., 0])
        pelvis = frames.shape[2] - len(JOINTS) + PELVIS
        shift = self.store.points(wanted * frames.shape[2] + pelvis, slice(3)) - frames[:, :, pelvis, None]
        return frames + shift.nan_to_num()

    def _target(self, label: Tensor, seen: Tensor, still: Tensor) -> Tensor:
        """A window that holds too little of its action to tell it counts as unknown, or with next to none as idle."""
        idle, unknown = (self.targets[self.info.outputs.index(name)] for name in (IDLE, UNKNOWN))
        sure = ((seen - 0.3) / 0.35).clamp(0, 1)
        own = self.targets[label[..., 0]]
        return torch.where(still, idle, sure * own + (1 - sure) * torch.where(seen < 0.05, idle, unknown))[:, 0]

    def _with_walking(self, target: Tensor, walks: Tensor) -> Tensor:
        """People walk in many clips of unnamed motion, and before and after an action."""
        walk, unknown = (self.targets[self.info.outputs.index(name)] for name in (WALK, UNKNOWN))
        return target + walks[:, 0] * (target * unknown).sum(1, keepdim=True) * (walk - unknown)

    def _augment(self, frames: Tensor, steady: Tensor, limits: Augmentation) -> tuple[Tensor, Tensor]:
        """The joints are resized, mirrored and turned with the points, and given from each frame's centroid."""
        axes = augment.resize(Axes(*frames.unbind(-1)), limits.size, limits.stretch)
        flipped = chance(frames, 0.5 * limits.mirror)
        axes = axes._replace(y=torch.where(flipped, -axes.y, axes.y))
        axes = augment.rotate(axes, limits.yaw, limits.pitch, limits.roll)
        joints = torch.stack([axis[..., -len(JOINTS) :] for axis in axes], -1)
        joints = torch.where(flipped[..., None], joints[:, :, self.mirrored], joints)

        axes = Axes(*(axis[..., : -len(JOINTS)] for axis in axes))
        seen = augment.in_view(axes, limits.mishaps) & _over_desk(axes.z)
        is_passed = uniform(steady, 0, 1) < torch.where(steady, *PASSING_CHANCES)
        seen &= ~(is_passed & _behind_passer_by(axes, self.steps))
        axes = augment.resample(axes, seen, self.info.points, limits.mishaps)
        axes = augment.add_noise(augment.add_clutter(axes, limits.mishaps), limits.noise)
        joints = joints - torch.stack([axis.mean(2, keepdim=True) for axis in axes], -1)
        seconds = (self.steps - self.info.window / 2) / self.info.rate
        windows = torch.stack(augment.drift(axes, seconds, limits.drift), -1)
        return augment.bend(windows, limits.bend), joints


def _rows(times: Tensor, end: Tensor, span: Tensor) -> Tensor:
    """Past its ends, a take rocks to and fro over its outermost `span` frames."""
    times = torch.where(times < 0, rock(times, span), times)
    return torch.where(times > end, end - rock(times - end, span), times).clamp(min=0).round().long()


def _over_desk(heights: Tensor) -> Tensor:
    desk = uniform(heights, *DESK_M).minimum(heights.amax(2, keepdim=True) - OVER_DESK_M)
    return ~chance(heights, DESK_CHANCE) | (heights > desk)


def _behind_passer_by(axes: Axes, steps: Tensor) -> Tensor:
    """A strip as wide as a body crosses the view, and leaves at least the head."""
    speed = uniform(axes.y, 0.02, 0.15) * torch.where(chance(axes.y, 0.5), 1, -1)  # Metres a frame
    middle = axes.y.mean(2, keepdim=True) + speed * (steps - uniform(axes.y, 0, 1) * steps[-1])
    top = axes.z.amax(2, keepdim=True) - uniform(axes.z, 0.25, 0.8)
    return ((axes.y - middle).abs() < uniform(axes.y, 0.15, 0.4)) & (axes.z < top)


def _walks(points: Tensor, tempo: Tensor) -> Tensor:
    """Of points (B, L, N, 3), which are played at `tempo` (B, 1, 1)."""
    first, middle, last = (points[:, frame, None].mean(2) for frame in (0, points.shape[1] // 2, -1))
    ways = torch.cat([middle - first, last - middle, (last - first) / 2], 1)[..., :2].norm(dim=2, keepdim=True)
    tops = points[..., 2].amax(2, keepdim=True)
    keeps_height = tops.amax(1, keepdim=True) - tops.amin(1, keepdim=True) < WALK_BOB_M
    is_upright = tops[:, :1] - first[..., 2:] > UPRIGHT_M
    return (ways.amin(1, keepdim=True) > WALK_M * tempo) & keeps_height & is_upright


def _is_still(joints: Tensor) -> Tensor:
    """Of joints (B, L, 15, 3). Unknown ones aren't."""
    return ((joints - joints.mean(1, keepdim=True)).norm(dim=3) < STILL_M).all(2).all(1)[:, None, None]


def _weights(takes: Sequence[Figures], info: ActionInfo) -> Tensor:
    """Each kind of take gets its share. Of those filmed alone, the classes get equal ones, and so do the others."""
    counts = Counter((take["kind"], take["label"]) for take in takes)
    weights = []
    for take in takes:
        share = (1 - CLASS_SHARE - UNKNOWN_SHARE) / max(len(info.others), 1)
        if take["label"] in info.classes:
            share = CLASS_SHARE / len(info.classes) * (STEADY_WEIGHT if take["steady"] else 1)
        elif take["label"] == UNKNOWN:
            share = UNKNOWN_SHARE
        weights.append(share / counts["alone", take["label"]] if take["kind"] == "alone" else 1.0)
    totals = defaultdict[str, float](float)
    for take, weight in zip(takes, weights, strict=True):
        totals[take["kind"]] += weight
    return torch.tensor(
        [w * KIND_SHARES[take["kind"]] / totals[take["kind"]] for take, w in zip(takes, weights, strict=True)]
    )
