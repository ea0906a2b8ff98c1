"""The shipped models, from a serialised cloud to serialised results: all that a node does but the transport."""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, cycle
from pathlib import Path
from struct import pack
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np

from pst_perception.bench.networks import build, streamed
from pst_perception.bench.setting import Call, Row, Setting, summary
from pst_perception.clouds import wire
from pst_perception.clouds.cloud import Cloud
from pst_perception.datasets.common import VIDEO_RATE
from pst_perception.io.bags import Bag, write_bag
from pst_perception.io.outputs import Origin
from pst_perception.io.replay import replay
from pst_perception.sim.body import place
from pst_perception.sim.cut_outs import standing
from pst_perception.sim.room import Room
from pst_perception.sim.scenes import FRAME_ID
from pst_perception.stream.model import load_model
from pst_perception.stream.tasks import open_stream
from pst_perception.tasks import TASKS

TOPICS = ("action", "action_event", "labeled_points", "flow")
HALL = np.array([[0, 0, -0.05, 30, 30, 0.1, 0], [6.2, 0, 2, 0.1, 30, 4, 0]])  # A floor and a wall
FOG = (-2, -1.2, 0.5), (2, 1.2, 4.2)  # Its corners, in optical axes


def serialised(xyz: np.ndarray, frame_id: str = FRAME_ID) -> bytearray:
    """With 16 bytes a point, as drivers have at the least."""
    cloud = Cloud.from_fields(xyz, 0, frame_id, rgb=np.zeros(xyz.shape[:-1], np.float32))
    return bytearray(wire.encode(cloud.to_message()))


def restamp(raw: bytearray, stamp: int) -> bytearray:
    raw[4:12] = pack("<iI", *divmod(stamp, wire.SECOND))
    return raw


def room_clouds(setting: Setting, width: int = 640, people: int = 1, frames: int = 24) -> list[bytearray]:
    """The setting's person in a simulated room, to and fro. More than two stand in a hall, in two staggered arcs."""
    room = Room.plain(width)
    spots = room.spot[None]
    if people == 2:
        spots = room.spot + np.array([[0, 0.7], [0, -0.7]])
    elif people > 2:
        room = replace(room, things=(HALL,))
        bearings = np.linspace(-0.58, 0.58, people)
        spots = np.resize([4.2, 5.2], people)[:, None] * np.stack([np.cos(bearings), np.sin(bearings)], 1)
    bodies = standing(setting.person[:frames], False)
    clouds = [
        serialised(room.see(np.concatenate([place(body, spot, 0.0) for spot in spots]), i))
        for i, body in enumerate(bodies)
    ]
    return clouds + clouds[-2:0:-1]


def foggy(clouds: Sequence[bytearray], count: int) -> list[bytearray]:
    """With stray points before the camera, also outside its view, in place of three quarters of its own."""
    rng = np.random.default_rng(0)
    return [
        serialised(np.vstack([Cloud.from_bytes(memoryview(raw)).xyz()[::4], rng.uniform(*FOG, (count, 3))]))
        for raw in clouds
    ]


def node_step(setting: Setting, name: str, clouds: Sequence[bytearray], streams: int = 1, **parameters: object) -> Call:
    model = load_model(name, setting.device)
    running = [open_stream(model, parameters) for _ in range(streams)]
    outputs = [output for output in TASKS[model.info.task].outputs if output.topic in TOPICS]
    messages = cycle(clouds)
    slots = count(1)

    def step() -> int:
        raw = memoryview(restamp(next(messages), round(next(slots) * wire.SECOND / model.info.rate)))
        results = [result for stream in running for result in stream.push(raw)]
        built = [one for result in results for output in outputs for one in output.build(result, Origin("", model))]
        return len(list(map(wire.encode, built)))

    for _ in range(model.info.window):
        step()
    return step


def nodes(setting: Setting) -> Iterator[Row]:
    room = room_clouds(setting)
    yield setting.row("`action`, a 640×480 room", node_step(setting, "action", room))
    for name, clouds in (("with two people", room_clouds(setting, people=2)), ("in fog", foggy(room, 80_000))):
        yield setting.row(f"`action`, that room {name}", node_step(setting, "action", clouds))
    yield setting.row("`action-asta`, a 640×480 room", node_step(setting, "action-asta", room, window_rate=VIDEO_RATE))
    scans = [serialised(scan.cloud.xyz(), "lidar") for scan in setting.drive]
    for name in ("lidar-seg", "lidar-flow"):
        yield setting.row(f"`{name}`, {setting.drive[0].cloud.points.size:,} points", node_step(setting, name, scans))


def _bag(setting: Setting, path: Path, frames: int) -> Path:
    with write_bag(path) as write:
        for number, xyz in zip(range(frames), cycle(setting.person), strict=False):
            stamp = round((1000 + number / VIDEO_RATE) * wire.SECOND)
            write("/points", stamp, Cloud.from_xyz(xyz, stamp, FRAME_ID).to_message())
    return path


def _pst_run(setting: Setting, bag: Path) -> tuple[float, float]:
    """The milliseconds and the peak MiB of the command."""
    report = "atexit.register(lambda: print(open('/proc/self/status').read()))"
    script = f"import atexit; {report}; from pst_perception.entry import pst; pst()"
    start = perf_counter()
    command = [sys.executable, "-c", script, "run", bag.name, "--device", setting.device.type]
    printed = subprocess.run(command, cwd=bag.parent, check=True, capture_output=True, text=True).stdout
    return 1000 * (perf_counter() - start), int(printed.partition("VmHWM:")[2].split()[0]) / 1024


def commands(setting: Setting) -> Iterator[Row]:
    with TemporaryDirectory() as folder:
        one, short, long = (_bag(setting, Path(folder, str(frames)), frames) for frames in (1, 300, 3000))
        stream = open_stream(load_model("action", setting.device))
        times = []
        start = perf_counter()
        for _ in replay(Bag(short), "/points", stream):
            times.append(1000 * (perf_counter() - start))
        note = f"{300 / VIDEO_RATE / times[-1] * 1000:.0f}× real time"
        yield {"name": "`pst run`, a cut-out cloud", "note": note} | summary(np.diff(times))
        yield {"name": "`pst run`, start to first result"} | summary(
            np.array([_pst_run(setting, one)[0] for _ in range(3)])
        )
        peaks = [_pst_run(setting, bag)[1] for bag in (short, long)]
        yield {
            "name": "`pst run`, peak memory",
            "note": f"{peaks[0]:.0f} MiB for 20 s of clouds, {peaks[1]:.0f} MiB for 200 s",
        }


def scaling(setting: Setting) -> Iterator[Row]:
    info, network = build(setting, "paper-ntu")
    for window in (23, 230):
        yield setting.row(f"PSTNet step, window of {window}", streamed(network, window, setting.clip(24, info.points)))
    room = room_clouds(setting)
    crowd = room_clouds(setting, people=10)
    for name, clouds, streams in (
        ("1 person, 1 stream, 307,200 points", room, 1),
        ("3,072,432 points", room_clouds(setting, 2024, frames=4), 1),
        ("10 people", crowd, 1),
        ("10 streams", room, 10),
    ):
        step = node_step(setting, "action", clouds, streams, max_people=10)
        yield setting.row(f"`action`, {name}", step) | {"note": f"{step()} results a step"}
