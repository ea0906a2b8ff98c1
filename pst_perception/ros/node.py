"""The node of each task. It converts and forwards; all decisions are the streams'."""

import logging
import signal
from functools import partial
from time import monotonic
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.msg import SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleState, TransitionCallbackReturn
from rclpy.parameter import Parameter
from std_srvs.srv import Trigger

from pst_perception.clouds import wire
from pst_perception.clouds.source import Source
from pst_perception.clouds.topics import AUTO
from pst_perception.errors import PstError
from pst_perception.io import messages
from pst_perception.io.outputs import Origin
from pst_perception.msg import LabelInfo
from pst_perception.ops.device import choose_device
from pst_perception.ros.cloud_input import CloudInput
from pst_perception.ros.graph import resolve
from pst_perception.ros.lifecycle import CheckedLifecycleNode
from pst_perception.ros.parameters import declare, plain
from pst_perception.ros.pose_input import PoseInput
from pst_perception.ros.publishers import Publishers
from pst_perception.ros.topic_finder import TopicFinder
from pst_perception.ros.transport import LATCHED, USUAL_TOPICS, RosLog, ros_session
from pst_perception.ros.view import View
from pst_perception.ros.worker import TopicQueue, Worker
from pst_perception.stream.health import OK, WARN
from pst_perception.stream.model import load_model
from pst_perception.stream.tasks import open_stream
from pst_perception.tasks import TASKS

SUCCESS = TransitionCallbackReturn.SUCCESS
log = logging.getLogger(__name__)


class StreamNode(CheckedLifecycleNode):
    """Configuring loads the model and compiles the kernels. Activating subscribes."""

    def __init__(self, task: str) -> None:
        super().__init__(task, namespace="pst")
        package_log = logging.getLogger("pst_perception")
        package_log.addHandler(RosLog(self))
        package_log.setLevel(logging.INFO)
        self.task = TASKS[task]
        self.settings = declare(self, self.task.settings)
        self.finder = TopicFinder(self, USUAL_TOPICS[task]) if self.settings.topic == AUTO else None
        names = [self.finder.topic] if self.finder else self.settings.topic.split(",")
        self.topics = list(dict.fromkeys(resolve(self, name) for name in names))
        for name in filter(None, (self.settings.tf_topic, self.settings.odom_topic)):
            resolve(self, name)  # A wrong name stops start-up, not activation.
        self.camera_info_topic = self.settings.camera_info_topic
        if self.camera_info_topic != AUTO:
            self.camera_info_topic = resolve(self, self.camera_info_topic)
            if len(self.topics) > 1:
                raise PstError("camera_info_topic is for one topic. Remap each `camera_info`, or run a node for each.")
        self.queues: list[TopicQueue] = []
        self.inputs: dict[str, CloudInput] = {}
        self.pose_inputs: dict[str, PoseInput] = {}
        self.worker: Worker | None = None
        self.failure: PstError | None = None
        self.outputs = Publishers(self, [output for output in self.task.outputs if output.is_on(self.settings)])
        self.view = View(self)
        self.label_info = self.create_publisher(LabelInfo, "label_info", LATCHED)
        self.diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.create_service(Trigger, "reset", self._on_reset)
        self.add_on_set_parameters_callback(self._on_parameters)
        steady = Clock(clock_type=ClockType.STEADY_TIME)  # Diagnostics go on when simulated time stands still.
        self.create_timer(0.25, self._match_publishers, clock=steady)
        self.create_timer(1.0, self._report, clock=steady)
        self._reported = monotonic()

    def start(self) -> None:
        if self.trigger_configure() != SUCCESS:
            raise self.failure or PstError("the node could not be configured")
        self.trigger_activate()

    def on_configure(self, state: LifecycleState | None) -> TransitionCallbackReturn:
        try:
            model = load_model(self.settings.model, choose_device(self.settings.device), self.task.node)
            queues = [TopicQueue(topic, open_stream(model, self.settings)) for topic in self.topics]
        except Exception as error:  # rclpy would swallow it without a word.
            self.failure = error if isinstance(error, PstError) else PstError(f"loading the model failed: {error!r}")
            if not self.settings.autostart:
                log.error("%s", self.failure)
            return TransitionCallbackReturn.FAILURE
        for queue in queues[1:]:
            queue.stream.share_ids(queues[0].stream)
        self.queues = queues
        self.label_info.publish(wire.encode(messages.label_info(model.name, model.info.classes)))
        return SUCCESS

    def on_activate(self, state: LifecycleState | None) -> TransitionCallbackReturn:
        self.worker = Worker(self.queues, self.settings, self._publish)
        if self.settings.fixed_frame != "none":
            self.pose_inputs = {queue.topic: PoseInput(self, queue.topic, queue.stream) for queue in self.queues}
        self.inputs = {queue.topic: self._open_input(queue) for queue in self.queues}
        return SUCCESS

    def _open_input(self, queue: TopicQueue) -> CloudInput:
        source = queue.stream.intake.source = Source(queue.topic, camera_info_topic=self.camera_info_topic)
        return CloudInput(self, source, self.settings.reliability, partial(self._on_cloud, queue))

    def on_deactivate(self, state: LifecycleState | None) -> TransitionCallbackReturn:
        for one in self.inputs.values():
            one.close()
        for poses in self.pose_inputs.values():
            poses.close()
        if self.worker:
            self.worker.stop()
        self.inputs = {}
        self.pose_inputs = {}
        self.worker = None
        return SUCCESS

    def on_cleanup(self, state: LifecycleState | None) -> TransitionCallbackReturn:
        self.queues = []
        return SUCCESS

    def on_shutdown(self, state: LifecycleState | None) -> TransitionCallbackReturn:
        self.on_deactivate(state)
        return self.on_cleanup(state)

    def _on_cloud(self, queue: TopicQueue, raw: bytes) -> None:
        for stream in queue.sensors.streams:
            stream.wanted = self.outputs.wanted
        if self.worker:
            self.worker.receive(queue, raw, self.get_clock().now().nanoseconds)

    def _on_reset(self, request: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        if self.worker:
            self.worker.reset(self.queues)
        response.success = self.worker is not None
        response.message = "the windows start afresh" if self.worker else "the node isn't active"
        return response

    def _on_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        changes = {one.name: plain(one.value) for one in parameters if one.name in self.settings.LIVE}
        try:
            self.settings = self.settings.parse(dict(self.settings) | changes)
        except PstError as error:
            return SetParametersResult(successful=False, reason=str(error))
        for queue in self.queues:
            for stream in queue.sensors.streams:
                stream.change_settings(self.settings)
        return SetParametersResult(successful=True)

    def _publish(self, queue: TopicQueue, steps: list[Any], behind: bool) -> None:
        try:
            poses = self.pose_inputs.get(queue.topic)
            origin = Origin(queue.topic, queue.stream.model, self.get_namespace(), poses.tf_topic if poses else "/tf")
            self.outputs.publish(self.task.catch_up(steps) if behind else steps, origin)
            if reading := queue.stream.intake.newest:
                self.view.publish(reading, first_sensor=queue is self.queues[0])
        except Exception:
            if self.context.ok():  # Otherwise Ctrl-C has just closed the publishers.
                log.exception("A result could not be published.")

    def _match_publishers(self) -> None:
        if self.worker and self.finder and (topic := self.finder.choose()) != self.topics[0]:
            self.on_deactivate(None)
            self.topics = [topic]
            self.queues[0].topic = topic
            self.on_activate(None)
        for queue in self.queues if self.worker else ():
            self.inputs[queue.topic].match()
            if self.worker and self.pose_inputs and self.pose_inputs[queue.topic].match():
                self.worker.reset([queue])

    def _report(self) -> None:
        seconds = monotonic() - self._reported
        self._reported = monotonic()
        reports = {topic: (WARN, "the node isn't active", {"input rate (Hz)": "0.0"}) for topic in self.topics}
        for queue in self.queues if self.worker else ():
            source = self.inputs[queue.topic]
            health = queue.stream.health
            level, summary, figures = health.report(seconds)
            if (problem := source.problem()) and (level == OK or (level == WARN and source.silent)):
                level = WARN
                summary = problem
            if summary in (problem, health.restart_problem):
                health.say(summary)
            reports[queue.topic] = level, summary, figures | {"lost in transport": source.losses}
        device = self.queues[0].stream.model.device.type if self.queues else "none"
        self.diagnostics.publish(wire.encode(messages.diagnostics(self.get_clock().now().nanoseconds, device, reports)))


def main(task: str) -> None:
    with ros_session():
        node = StreamNode(task)
        try:
            if node.settings.autostart:
                node.start()
            rclpy.spin(node)
        finally:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # Both the terminal and `ros2 launch` send one.
            node.on_shutdown(None)
            node.destroy_node()
