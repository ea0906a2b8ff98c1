"""The soak benchmark: the real action node, over DDS on this host, under all that can go wrong with its input."""

from collections.abc import Iterator
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
from sensor_msgs.msg import PointCloud2

from pst_perception.bench.setting import Row, Setting
from pst_perception.bench.streams import restamp, room_clouds
from pst_perception.clouds.wire import SECOND
from pst_perception.errors import PstError
from pst_perception.ros.client import Client, running_node
from pst_perception.ros.transport import ros_session, stay_on_this_host

TOPIC = "/soak/points"
RATE = 30
BURST = 10
FATES = ("used", "skipped", "dropped", "refused")


def soak(setting: Setting, minutes: float) -> Iterator[Row]:
    """The publisher restarts every 50 s, the stamps loop every 40 s, and one message in 250 is cut short."""
    stay_on_this_host()
    clouds = room_clouds(setting)
    seconds = max(round(minutes * 60), 4)
    with ros_session([]), running_node("action", topic=TOPIC, device=setting.device.type) as client:
        publisher = client.connect(PointCloud2, TOPIC)
        sent = 0
        samples = []

        def send(count: int, rate: float) -> None:
            nonlocal sent
            due = monotonic()
            for _ in range(count):
                raw = restamp(clouds[sent // 2 % len(clouds)], SECOND + sent % (40 * RATE) * SECOND // RATE)
                publisher.publish(bytes(raw if sent % 250 != 99 else raw[: len(raw) // 2]))
                sent = sent + 1
                due = due + 1 / rate
                client.spin(due - monotonic())

        start = monotonic()
        for second in range(1, seconds + 1):
            send(RATE, RATE)
            samples.append(_sample(client))
            if second % 50 == 0:
                client.node.destroy_publisher(publisher)
                publisher = client.node.create_publisher(PointCloud2, TOPIC, 10)
                client.wait(publisher.get_subscription_count, "the node's subscription")
        rate = sent / (monotonic() - start)
        fifth = max(seconds // 5, 1)
        yield _row("Soak, the second fifth", samples[fifth : 2 * fifth])
        yield _row("Soak, the last fifth", samples[-fifth:])
        yield _account(client, f"Soak, {minutes:g} min at {rate:.1f} Hz", sent)
        start = monotonic()
        send(10 * RATE * BURST, RATE * BURST)
        rate = 10 * RATE * BURST / (monotonic() - start)
        yield _row(f"Burst at {rate:.0f} Hz", [_sample(client)])
        send(25 * RATE, RATE)
        yield _row("25 s after the burst", [_sample(client)])
        yield _account(client, "In all", sent)


def _sample(client: Client) -> dict[str, Any]:
    """The node's own latency, from a cloud's receipt to its results' publication, and its memory."""
    assert client.process
    if client.process.poll() is not None:
        raise PstError("the node has crashed")
    figures = client.status(0)[1]
    for topic, heard in client.heard.items():
        del heard[: -1 if topic == "diagnostics" else None]
    memory = Path(f"/proc/{client.process.pid}/status").read_text().partition("VmRSS:")[2].split()[0]
    latency = {f"{name}_ms": float(figures.get(f"total {name} (ms)", "nan")) for name in ("median", "p99")}
    return latency | {"memory": int(memory) / 1024}


def _row(name: str, samples: list[dict[str, Any]]) -> Row:
    middle = {key: float(np.median([sample[key] for sample in samples])) for key in samples[0]}
    return {"name": name, "note": f"{middle.pop('memory'):.0f} MiB"} | middle


def _account(client: Client, name: str, sent: int) -> Row:
    figures = client.status(2)[1]
    if sum(int(figures[fate]) for fate in FATES) != int(figures["received"]) or figures["failures"] != "0":
        raise PstError(f"the node has failed, or lost count: {figures}")
    counts = ", ".join(f"{figures[key]} {key}" for key in ("received", *FATES, "lost in transport", "restarts"))
    return {"name": name, "note": f"{sent} sent, {counts}"}
