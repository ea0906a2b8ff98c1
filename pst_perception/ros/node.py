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
from rclpy.lifecycle import TransitionCallbackReturn
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import PointCloud2
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

from pst_perception.clouds import wire
from pst_perception.clouds.topics import AUTO
from pst_perception.data import messages
from pst_perception.data.outputs import outputs
from pst_perception.errors import PstError
from pst_perception.msg import ActionEvent, ActionPrediction, LabelInfo, People
from pst_perception.ops.device import choose_device
from pst_perception.ros import view
from pst_perception.ros.cloud_input import CloudInput
from pst_perception.ros.graph import resolve
from pst_perception.ros.lifecycle import CheckedLifecycleNode
from pst_perception.ros.parameters import declare
from pst_perception.ros.pose_input import PoseInput
from pst_perception.ros.topic_finder import TopicFinder
from pst_perception.ros.transport import LATCHED, USUAL_TOPICS, VIEW_TF, RosLog, ros_session
from pst_perception.ros.worker import Lane, Worker
from pst_perception.stream.health import OK, WARN
from pst_perception.stream.model import load_model
from pst_perception.stream.points import PointStream
from pst_perception.stream.results import Step, newest_only
from pst_perception.stream.settings import NODE_SETTINGS
from pst_perception.stream.tasks import open_stream

OUTPUTS: dict[str, dict[str, Any]] = {
    "action": {
        "action": ActionPrediction,
        "action_event": ActionEvent,
        "people": People,
        "markers": MarkerArray,
        "activations": PointCloud2,
        "input_points": PointCloud2,
    },
    "segmentation": {"labeled_points": PointCloud2, "filtered_points": PointCloud2},
    "flow": {"flow": PointCloud2},
}
LATEST = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
SUCCESS = TransitionCallbackReturn.SUCCESS
log = logging.getLogger(__name__)


class StreamNode(CheckedLifecycleNode):
    """Configuring loads the model and compiles the kernels. Activating subscribes."""

    def __init__(self, task: str) -> None:
        super().__init__(task, namespace="pst")
        package_log = logging.getLogger("pst_perception")
        package_log.addHandler(RosLog(self))
        package_log.setLevel(logging.INFO)
        self.task = task
        self.settings = declare(self, NODE_SETTINGS[task])
        self.finder = TopicFinder(self, USUAL_TOPICS[task]) if self.settings.topic == AUTO else None
        names = [self.finder.topic] if self.finder else self.settings.topic.split(",")
        self.topics = list(dict.fromkeys(resolve(self, name) for name in names))
        for name in filter(None, (self.settings.tf_topic, self.settings.odom_topic)):
            resolve(self, name)  # A wrong name stops start-up, not activation.
        self.lanes: list[Lane] = []
        self.inputs: dict[str, CloudInput] = {}
        self.pose_inputs: dict[str, PoseInput] = {}
        self.worker: Worker | None = None
        self.failure: PstError | None = None
        self.outputs = {
            topic: self.create_publisher(kind, topic, 2 if kind is PointCloud2 else 50)
            for topic, kind in OUTPUTS[task].items()
            if topic != "filtered_points" or self.settings.drop_classes
        }
        self.label_info = self.create_publisher(LabelInfo, "label_info", LATCHED)
        self.view_transform = self.create_publisher(TFMessage, f"{VIEW_TF}_static", LATEST)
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

    def on_configure(self, state: Any) -> TransitionCallbackReturn:
        try:
            model = load_model(self.settings.model, choose_device(self.settings.device), self.task)
            lanes = [Lane(topic, open_stream(model, self.settings)) for topic in self.topics]
        except Exception as error:  # rclpy would swallow it without a word.
            self.failure = error if isinstance(error, PstError) else PstError(f"loading the model failed: {error!r}")
            if not self.settings.autostart:
                log.error("%s", self.failure)
            return TransitionCallbackReturn.FAILURE
        self.lanes = lanes
        self.label_info.publish(wire.encode(messages.label_info(model.name, model.info.classes)))
        return SUCCESS

    def on_activate(self, state: Any) -> TransitionCallbackReturn:
        self.worker = Worker(self.lanes, self.settings, self._publish)
        if self.settings.fixed_frame != "none":
            self.pose_inputs = {lane.topic: PoseInput(self, lane.topic, lane.stream) for lane in self.lanes}
        self.inputs = {
            lane.topic: CloudInput(self, lane.topic, self.settings.reliability, partial(self._on_cloud, lane))
            for lane in self.lanes
        }
        return SUCCESS

    def on_deactivate(self, state: Any) -> TransitionCallbackReturn:
        for one in self.inputs.values():
            one.close()
        for poses in self.pose_inputs.values():
            poses.close()
        if self.worker:
            self.worker.stop()
        self.inputs, self.pose_inputs, self.worker = {}, {}, None
        return SUCCESS

    def on_cleanup(self, state: Any) -> TransitionCallbackReturn:
        self.lanes = []
        return SUCCESS

    def on_shutdown(self, state: Any) -> TransitionCallbackReturn:
        self.on_deactivate(state)
        return self.on_cleanup(state)

    def _on_cloud(self, lane: Lane, raw: bytes) -> None:
        for stream in lane.sensors.streams:
            if isinstance(stream, PointStream):
                stream.wanted = any(map(self._wanted, self.outputs))
        if self.worker:
            self.worker.receive(lane, raw, self.get_clock().now().nanoseconds)

    def _on_reset(self, request: Any, response: Any) -> Any:
        if self.worker:
            self.worker.reset(self.lanes)
        response.success = self.worker is not None
        response.message = "the windows start afresh" if self.worker else "the node isn't active"
        return response

    def _on_parameters(self, parameters: list[Any]) -> SetParametersResult:
        changes = {one.name: one.value for one in parameters if one.name in self.settings.LIVE}
        try:
            self.settings = self.settings.parse(dict(self.settings) | changes)
        except PstError as error:
            return SetParametersResult(successful=False, reason=str(error))
        for lane in self.lanes:
            for stream in lane.sensors.streams:
                stream.settings = self.settings
        return SetParametersResult(successful=True)

    def _wanted(self, topic: str) -> bool:
        return self.outputs[topic].get_subscription_count() > 0

    def _publish(self, lane: Lane, steps: list[Any]) -> None:
        try:
            for step in _newest_of_each_sensor(steps) if self.task == "action" else steps:
                for topic, message in outputs(step, lane.topic, lane.stream, self._wanted):
                    self.outputs[topic].publish(wire.encode(message))
            self._publish_view(lane)
        except Exception:
            if self.context.ok():  # Otherwise Ctrl-C has just closed the publishers.
                log.exception("A result could not be published.")

    def _publish_view(self, lane: Lane) -> None:
        """The view is that of the first topic's first sensor: without tf, the others have no place in it."""
        if newest := lane.stream.intake.newest:
            if lane is self.lanes[0] and self.view_transform.get_subscription_count():
                self.view_transform.publish(wire.encode(view.view_transform(*newest)))
            if "input_points" in self.outputs and self._wanted("input_points"):
                self.outputs["input_points"].publish(wire.encode(view.input_points(*newest)))

    def _match_publishers(self) -> None:
        if self.worker and self.finder and (topic := self.finder.choose()) != self.topics[0]:
            self.on_deactivate(None)
            self.topics = [topic]
            self.lanes[0].topic = topic
            self.on_activate(None)
        for lane in self.lanes if self.worker else ():
            self.inputs[lane.topic].match()
            if self.worker and self.pose_inputs and self.pose_inputs[lane.topic].match():
                self.worker.reset([lane])

    def _report(self) -> None:
        seconds, self._reported = monotonic() - self._reported, monotonic()
        reports = {topic: (WARN, "the node isn't active", {"input rate (Hz)": "0.0"}) for topic in self.topics}
        for lane in self.lanes if self.worker else ():
            source, health = self.inputs[lane.topic], lane.stream.health
            level, summary, figures = health.report(seconds)
            if (problem := source.problem()) and (level == OK or (level == WARN and source.silent)):
                level, summary = WARN, problem
            if summary in (problem, health.restart_problem):
                health.say(summary)
            reports[lane.topic] = level, summary, figures | {"lost in transport": source.losses}
        device = self.lanes[0].stream.model.device.type if self.lanes else "none"
        self.diagnostics.publish(wire.encode(messages.diagnostics(self.get_clock().now().nanoseconds, device, reports)))


def _newest_of_each_sensor(steps: list[Step]) -> list[Step]:
    frame_ids = dict.fromkeys(step.frame_id for step in steps)
    return [kept for name in frame_ids for kept in newest_only([step for step in steps if step.frame_id == name])]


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
