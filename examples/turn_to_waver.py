#!/usr/bin/env python3
"""Turns a robot toward whoever waves, and halts when anyone signals stop.

    ros2 launch pst_perception action.launch.py model:=everyday
    python3 examples/turn_to_waver.py

The camera must look ahead, and its clouds or images have optical axes. This is no safety device.
"""

import math
from contextlib import suppress

import rclpy
from geometry_msgs.msg import Twist
from pst_perception.msg import ActionEvent, People
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node

GAIN = 1.5  # Radians a second, for each radian to turn
MAX_TURN_RATE = 0.6
CLOSE_ENOUGH = 0.05  # Radians
SILENCE_S = 0.5  # Without seeing the waver for so long, the robot stands still.


class TurnToWaver(Node):
    def __init__(self) -> None:
        super().__init__("turn_to_waver")
        self.waver: int | None = None
        self.commands = self.create_publisher(Twist, "cmd_vel", 10)
        self.create_subscription(ActionEvent, "/pst/action_event", self.on_event, 10)
        self.create_subscription(People, "/pst/people", self.on_people, 10)
        self.watchdog = self.create_timer(SILENCE_S, self.halt)

    def on_event(self, event: ActionEvent) -> None:
        if event.label == "wave":
            self.waver = event.track
            self.watchdog.reset()
        elif event.label == "stop":
            self.halt()

    def on_people(self, message: People) -> None:
        for person in message.people:
            if person.track == self.waver:
                bearing = -math.atan2(person.center.x, person.center.z)  # To the left
                self.turn(0.0 if abs(bearing) < CLOSE_ENOUGH else GAIN * bearing)
                self.watchdog.reset()

    def halt(self) -> None:
        if self.waver is not None:
            self.waver = None
            self.turn(0.0)

    def turn(self, rate: float) -> None:
        command = Twist()
        command.angular.z = max(-MAX_TURN_RATE, min(rate, MAX_TURN_RATE))
        self.commands.publish(command)


if __name__ == "__main__":
    rclpy.init()
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(TurnToWaver())
