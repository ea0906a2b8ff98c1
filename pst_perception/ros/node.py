"""The node of each task. It converts and forwards; all decisions are the streams'."""

import logging
import signal
from functools import partial
from time import monotonic
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry
from rcl_interfaces.msg import SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.exceptions import InvalidTopicNameException
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn
from rclpy.qos import qos_profile_sensor_data
from rclpy.validate_topic_name import validate_topic_name
from sensor_msgs.msg import PointCloud2
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

from pst_perception.clouds import wire
from pst_perception.clouds.poses import Poses
from pst_perception.data import messages
from pst_perception.data.outputs import outputs
from pst_perception.errors import PstError
from pst_perception.msg import ActionEvent, ActionPrediction, LabelInfo, People
from pst_perception.ops.device import choose_device
from pst_perception.ros.cloud_input import CloudInput
from pst_perception.ros.parameters import declare
from pst_perception.ros.transport import LATCHED, RosLog, ros_session
from pst_perception.ros.worker import Lane, Worker
from pst_perception.stream.health import OK, WARN
from pst_perception.stream.model import load_model
from pst_perception.stream.points import PointStream
from pst_perception.stream.results import newest_only
from pst_perception.stream.settings import NODE_SETTINGS
from pst_perception.stream.tasks import open_stream

OUTPUTS: dict[str, dict[str, Any]] = {
    "action": {
        "action": ActionPrediction,
        "action_event": ActionEvent,
        "people": People,
        "markers": MarkerArray,
        "activations": PointCloud2,
    },
    "segmentation": {"labeled_points": PointCloud2, "filtered_points": PointCloud2},
    "flow": {"flow": PointCloud2},
}
SUCCESS = TransitionCallbackReturn.SUCCESS
log = logging.getLogger(__name__)


class StreamNode(LifecycleNode):
    """Configuring loads the model and compiles the kernels. Activating subscribes."""

    def __init__(self, task: str) -> None:
        super().__init__(task, namespace="pst")
        self.task, self.settings = task, declare(self, NODE_SETTINGS[task])
        self.topics = list(dict.fromkeys(self._resolve(name) for name in self.settings.topic.split(",")))
        self.odom_topic = self.settings.odom_topic and self._resolve(self.settings.odom_topic)
        self.lanes: list[Lane] = []
        self.inputs: dict[str, CloudInput] = {}
        self.pose_inputs: list[Any] = []
        self.worker: Worker | None = None
        self.failure: PstError | None = None
        self.outputs = {
            topic: self.create_publisher(kind, topic, 2 if kind is PointCloud2 else 50)
            for topic, kind in OUTPUTS[task].items()
            if topic != "filtered_points" or self.settings.drop_classes
        }
        self.label_info = self.create_publisher(LabelInfo, "label_info", LATCHED)
        self.diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.create_service(Trigger, "reset", self._on_reset)
        self.add_on_set_parameters_callback(self._on_parameters)
        steady = Clock(clock_type=ClockType.STEADY_TIME)  # Diagnostics go on when simulated time stands still.
        self.create_timer(0.25, self._match_publishers, clock=steady)
        self.create_timer(1.0, self._report, clock=steady)
        self._reported = monotonic()

    def _resolve(self, topic: str) -> str:
        try:
            validate_topic_name(topic.strip())
        except InvalidTopicNameException as error:
            raise PstError(f"wrong parameter: '{topic}' is no topic name. {str(error).splitlines()[0]}") from None
        return self.resolve_topic_name(topic.strip())

    def start(self) -> None:
        if self.trigger_configure() != SUCCESS:
            raise self.failure or PstError("the node could not be configured")
        self.trigger_activate()

    def on_configure(self, state: Any) -> TransitionCallbackReturn:
        try:
            model = load_model(self.settings.model, choose_device(self.settings.device), self.task)
            self.poses = Poses()
            lanes = [Lane(topic, open_stream(model, self.settings, self.poses)) for topic in self.topics]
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
            sources = [(TFMessage, wire.TF, "/tf", 100), (TFMessage, wire.TF, "/tf_static", LATCHED)]
            if self.odom_topic:
                sources.append((Odometry, wire.ODOMETRY, self.odom_topic, qos_profile_sensor_data))
            self.pose_inputs = [
                self.create_subscription(kind, topic, partial(self._on_pose, name, qos is LATCHED), qos, raw=True)
                for kind, name, topic, qos in sources
            ]
        self.inputs = {
            lane.topic: CloudInput(self, lane.topic, self.settings.reliability, partial(self._on_cloud, lane))
            for lane in self.lanes
        }
        return SUCCESS

    def on_deactivate(self, state: Any) -> TransitionCallbackReturn:
        for one in self.inputs.values():
            one.close()
        for subscription in self.pose_inputs:
            self.destroy_subscription(subscription)
        if self.worker:
            self.worker.stop()
        self.inputs, self.pose_inputs, self.worker = {}, [], None
        return SUCCESS

    def on_cleanup(self, state: Any) -> TransitionCallbackReturn:
        self.lanes = []
        return SUCCESS

    def on_shutdown(self, state: Any) -> TransitionCallbackReturn:
        self.on_deactivate(state)
        return self.on_cleanup(state)

    def _on_cloud(self, lane: Lane, raw: bytes) -> None:
        if isinstance(lane.stream, PointStream):
            lane.stream.wanted = any(map(self._wanted, self.outputs))
        if self.worker:
            self.worker.receive(lane, raw, self.get_clock().now().nanoseconds)

    def _on_pose(self, kind: str, static: bool, raw: bytes) -> None:
        try:
            self.poses.add_message(raw, kind, static)
        except PstError as error:
            self.lanes[0].stream.health.say(f"Ignored: {error}")

    def _on_reset(self, request: Any, response: Any) -> Any:
        if self.worker:
            self.worker.reset()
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
            lane.stream.settings = self.settings
        return SetParametersResult(successful=True)

    def _wanted(self, topic: str) -> bool:
        return self.outputs[topic].get_subscription_count() > 0

    def _publish(self, lane: Lane, steps: list[Any]) -> None:
        try:
            for step in newest_only(steps) if self.task == "action" else steps:
                for topic, message in outputs(step, lane.topic, lane.stream, self._wanted):
                    self.outputs[topic].publish(wire.encode(message))
        except Exception:
            if self.context.ok():  # Otherwise Ctrl-C has just closed the publishers.
                log.exception("A result could not be published.")

    def _match_publishers(self) -> None:
        for one in self.inputs.values():
            one.match()

    def _report(self) -> None:
        seconds, self._reported = monotonic() - self._reported, monotonic()
        reports = {topic: (WARN, "the node isn't active", {"input rate (Hz)": "0.0"}) for topic in self.topics}
        for lane in self.lanes if self.worker else ():
            source, health = self.inputs[lane.topic], lane.stream.health
            level, summary, figures = health.report(seconds)
            if (problem := source.problem()) and level == OK:
                level, summary = WARN, problem
                health.say(problem)
            reports[lane.topic] = level, summary, figures | {"lost in transport": str(source.lost)}
        device = self.lanes[0].stream.model.device.type if self.lanes else "none"
        self.diagnostics.publish(wire.encode(messages.diagnostics(self.get_clock().now().nanoseconds, device, reports)))


def main(task: str) -> None:
    with ros_session():
        node = StreamNode(task)
        package_log = logging.getLogger("pst_perception")
        package_log.addHandler(RosLog(node))
        package_log.setLevel(logging.INFO)
        try:
            if node.settings.autostart:
                node.start()
            rclpy.spin(node)
        finally:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # Both the terminal and `ros2 launch` send one.
            node.on_shutdown(None)
            node.destroy_node()
