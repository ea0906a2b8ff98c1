"""The executables. This file needs only the standard library, so it can say what else is missing."""

import signal
import sys
from collections.abc import Callable
from importlib import import_module

from pst_perception.errors import PstError

ROS_MODULES = ("rclpy", "ament_index_python", "rcl_interfaces", "pst_perception.msg")


def _executable(module: str, *arguments: str) -> Callable[[], None]:
    def run() -> None:
        try:
            import_module(module).main(*arguments)
        except ModuleNotFoundError as error:
            name = error.name or ""
            if name in ROS_MODULES or name.endswith(("_msgs", "_srvs")):
                remedy = "This needs ROS 2: build the package with colcon and source install/setup.bash."
            else:
                remedy = (
                    "Activate the environment that has it, or run: "
                    f"{sys.executable} -m pip install -r requirements.txt (see docs/install.md)"
                )
            sys.exit(f"error: {sys.executable} has no module '{name}'. {remedy}")
        except (PstError, OSError) as error:
            sys.exit(f"error: {error}")
        except KeyboardInterrupt:
            sys.exit(130)
        finally:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # A Ctrl-C from here on would only print a traceback.

    return run


pst = _executable("pst_perception.cli.main")
action_node = _executable("pst_perception.ros.node", "action")
segmentation_node = _executable("pst_perception.ros.node", "segmentation")
flow_node = _executable("pst_perception.ros.node", "flow")
