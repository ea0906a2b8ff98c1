"""People in the types that a robot's other nodes read: detections, tf frames and points."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.transform import Rotation

from pst_perception.clouds import wire
from pst_perception.clouds.cloud import Cloud
from pst_perception.clouds.wire import Message, new
from pst_perception.io.messages import transform
from pst_perception.people.person import Person
from pst_perception.stream.results import Prediction, Step

DETECTIONS = "vision_msgs/msg/Detection3DArray"
PERSON_CLASS = "person"


def detections(step: Step) -> Message:
    """In the fixed frame."""
    header = wire.header(step.stamp, step.fixed_frame)
    predictions = {one.person.track: one for one in step.predictions}
    found = [_detection(header, person, predictions.get(person.track), step.to_fixed) for person in step.people]
    return new(DETECTIONS, header=header, detections=found)


def person_frames(step: Step, namespace: str) -> Iterator[Message]:
    """One TFMessage, if anyone is seen. Each frame is that of a person's upright box."""
    transforms = []
    for person in step.people:
        name = f"{namespace}/person_{person.track}".lstrip("/")
        pose, _ = person.upright_box()
        transforms += transform(step.fixed_frame, name, step.stamp, step.to_fixed @ pose).transforms
    if transforms:
        yield new(wire.TF, transforms=transforms)


def people_points(step: Step) -> Message:
    xyz = np.concatenate([np.empty((0, 3)), *(person.cloud_points for person in step.people)])
    tracks = np.array([person.track for person in step.people], np.uint32)
    counts = [len(person.points) for person in step.people]
    return Cloud.from_fields(xyz, step.stamp, step.frame_id, track=tracks.repeat(counts)).to_message()


def _detection(header: Message, person: Person, prediction: Prediction | None, to_fixed: np.ndarray) -> Message:
    in_cloud, size = person.upright_box()
    in_fixed = to_fixed @ in_cloud
    pose = wire.pose(in_fixed[:3, 3], Rotation.from_matrix(in_fixed[:3, :3]).as_quat())
    results = [_hypothesis(PERSON_CLASS, person.confidence, pose)]
    if prediction:
        results.append(_hypothesis(prediction.label, prediction.score, pose))
    box = new("vision_msgs/BoundingBox3D", center=pose, size=wire.vector(size))
    return new("vision_msgs/Detection3D", header=header, results=results, bbox=box, id=str(person.track))


def _hypothesis(name: str, score: float, pose: Message) -> Message:
    return new(
        "vision_msgs/ObjectHypothesisWithPose",
        hypothesis=new("vision_msgs/ObjectHypothesis", class_id=name, score=score),
        pose=new("geometry_msgs/PoseWithCovariance", pose=pose),
    )
