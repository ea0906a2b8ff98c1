"""Starting the installed node as a process and talking to it over DDS, for the demo, benchmarks and tests."""

import signal
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import IO, Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor

from pst_perception.errors import PstError
from pst_perception.msg import ActionEvent, ActionPrediction, LabelInfo, People
from pst_perception.ros.transport import LATCHED, executable

START_UP = 180  # Seconds; the first start compiles the kernels.


class Client:
    """Listens to a node's topics. `heard` holds each one's messages, by its name without the namespace."""

    def __init__(self, process: subprocess.Popen | None = None, namespace: str = "/pst") -> None:
        self.process = process
        self.node = rclpy.create_node("pst_client")
        self.executor = SingleThreadedExecutor()
        self.executor.add_node(self.node)
        self.heard: defaultdict[str, list[Any]] = defaultdict(list)
        self.listen(DiagnosticArray, "/diagnostics")
        self.listen(LabelInfo, f"{namespace}/label_info", LATCHED)
        for kind, topic in ((ActionPrediction, "action"), (ActionEvent, "action_event"), (People, "people")):
            self.listen(kind, f"{namespace}/{topic}")

    def listen(self, kind: type, topic: str, qos: Any = 100) -> None:
        self.node.create_subscription(kind, topic, self.heard[topic.rpartition("/")[2]].append, qos)

    def spin(self, seconds: float) -> None:
        deadline = monotonic() + seconds
        self.executor.spin_once(0)
        while (left := deadline - monotonic()) > 0:
            self.executor.spin_once(left)

    def wait(self, condition: Callable[[], Any], what: str, seconds: float = 30) -> None:
        deadline = monotonic() + seconds
        while not condition():
            if self.process and self.process.poll() is not None:
                raise PstError(f"the node ended while we waited for {what}")
            if monotonic() > deadline:
                raise PstError(f"{what} didn't come within {seconds} s")
            self.executor.spin_once(0.02)

    def connect(self, kind: type, topic: str, qos: Any = 10) -> Any:
        """A publisher that the node hears. Two reports later, the node has found our subscriptions too."""
        publisher = self.node.create_publisher(kind, topic, qos)
        self.wait(publisher.get_subscription_count, f"a subscriber to {topic}", START_UP)
        self.status(fresh=2)
        return publisher

    def status(self, fresh: int = 1, number: int = 0) -> tuple[str, dict[str, str]]:
        """The summary and figures of a source, after `fresh` further reports."""
        reports = self.heard["diagnostics"]
        wanted = len(reports) + fresh
        self.wait(lambda: len(reports) >= max(wanted, 1), "diagnostics", START_UP)
        status = reports[-1].status[number]
        return status.message, {pair.key: pair.value for pair in status.values}

    def close(self) -> None:
        self.executor.shutdown()
        self.node.destroy_node()


@contextmanager
def running_node(task: str, output: IO | None = None, **parameters: object) -> Iterator[Client]:
    """A task's node, until the block ends. It is stopped as Ctrl-C would."""
    arguments = [word for name, value in parameters.items() for word in ("-p", f"{name}:={value}")]
    command = [sys.executable, str(executable(f"{task}_node")), "--ros-args", *arguments]
    process = subprocess.Popen(command, stdout=output, stderr=output)
    try:
        client = Client(process)
        try:
            yield client
        finally:
            client.close()
    finally:
        process.send_signal(signal.SIGINT)
        try:
            process.wait(20)
        finally:
            process.kill()
