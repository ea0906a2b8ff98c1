"""When a bag's clouds were taken, whatever a few stray stamps say."""

import logging

import numpy as np

from pst_perception.clouds.wire import SECOND
from pst_perception.errors import PstError
from pst_perception.io.recording import Recording

MAX_STEP_S = 1.0  # A longer step between two stamps ends a run of clouds,
MAX_STEP_PERIODS = 5  # unless the sensor is so slow that it is no more than this many of its periods.
MAX_REORDER_S = 0.1  # So does a longer step back.
STEADY_RUN_CLOUDS = 5  # A shorter run is believed only if the recorder's clock agrees with it,
MAX_CLOCK_DIFFERENCE_S = 0.25  # to within this,
MAX_PAUSE_STEPS = 10  # and it is within this many longest steps of a steady run: some bags copy the stamps as times.
log = logging.getLogger(__name__)


def cloud_stamps(bag: Recording, topic: str) -> np.ndarray:
    """The clouds' stamps in seconds and in the bag's order, without stray ones."""
    times = []
    source = bag.source(topic)
    problem = "it has no messages"
    for record in bag.read([topic]):
        try:
            times.append(((source.decode(record.raw).stamp or record.time) / SECOND, record.time / SECOND))
        except PstError as error:  # A replay will count it.
            problem = str(error)
    if not times:
        raise PstError(f"{bag.path} has no usable cloud on {topic}: {problem}")
    stamps, record_times = np.array(times).T
    stray = find_stray(stamps, record_times)
    if stray.any():
        log.info(
            "%s: stray stamps are left out of its times: %d, the first at %.3f s.",
            bag.path,
            stray.sum(),
            stamps[stray][0],
        )
    return stamps[~stray]


def stamp_range(bag: Recording, topic: str) -> tuple[float, float]:
    """The first and the last of the clouds' stamps, in seconds."""
    stamps = cloud_stamps(bag, topic)
    return float(stamps.min()), float(stamps.max())


def find_stray(stamps: np.ndarray, record_times: np.ndarray) -> np.ndarray:
    """Which stamps belong to no steady run of clouds. Both arrays are (N,), in seconds."""
    steps = np.diff(stamps)
    if not len(steps):
        return np.zeros(1, bool)
    max_step = max(MAX_STEP_S, MAX_STEP_PERIODS * float(np.median(abs(steps))))
    run = np.concatenate([[0], np.cumsum((steps > max_step) | (steps < -MAX_REORDER_S))])
    run_length = np.bincount(run)[run]
    stray = run_length < min(STEADY_RUN_CLOUDS, run_length.max())
    steady = np.flatnonzero(~stray)
    for cloud in np.flatnonzero(stray):
        nearest = steady[abs(steady - cloud).argmin()]
        pause = stamps[cloud] - stamps[nearest]
        recorded_pause = record_times[cloud] - record_times[nearest]
        is_far = abs(pause) > MAX_PAUSE_STEPS * max_step
        stray[cloud] = is_far or abs(pause - recorded_pause) > MAX_CLOCK_DIFFERENCE_S
    return stray
