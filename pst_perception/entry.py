"""The executables. This file needs only the standard library, so it can say what else is missing."""

import ctypes
import os
import signal
import sys
from collections.abc import Callable
from importlib import import_module
from types import FrameType

from pst_perception.errors import PstError, one_line, pip_command

ROS_MODULES = ("rclpy", "ament_index_python", "rcl_interfaces", "pst_perception.msg")
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # Of malloc.h


def _executable(module: str, *arguments: str) -> Callable[[], None]:
    def run() -> None:
        _keep_freed_memory()
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")  # The default makes a frame 20 times as slow on a busy CPU.
        try:
            import_module(module).main(*arguments)
        except ModuleNotFoundError as error:
            name = error.name or ""
            if name.endswith(("_msgs", "_srvs")):
                remedy = "It is a ROS 2 package: run `rosdep install --from-paths src --ignore-src`, and source ROS."
            elif name in ROS_MODULES:
                remedy = "This needs ROS 2: build the package with colcon and source install/setup.bash."
            else:
                remedy = f"Activate the environment that has it, or {_install_advice()}"
            sys.exit(f"error: {sys.executable} has no module '{name}'. {remedy}")
        except ImportError as error:
            sys.exit(
                f"error: a library of {sys.executable} is broken ({one_line(error)}). To mend it, {_install_advice()}"
            )
        except (PstError, OSError) as error:
            sys.exit(f"error: {error}")
        except KeyboardInterrupt:
            sys.exit(130)
        except SystemError as error:
            if not _is_interrupt(error):
                raise
            sys.exit(130)
        finally:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # A Ctrl-C from here on would only print a traceback.

    return run


def _keep_freed_memory() -> None:
    """glibc hands each frame's arrays back to the kernel, and faulting them in again takes a sixth of a scan's time."""
    if sys.platform == "linux":
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 32 << 20)
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 128 << 20)


def _is_interrupt(error: BaseException | None) -> bool:
    """Numba wraps an interrupt that comes while a kernel returns."""
    return error is not None and (isinstance(error, KeyboardInterrupt) or _is_interrupt(error.__cause__))


def _install_advice() -> str:
    return f"run: {pip_command('-r', 'requirements.txt')} (see docs/install.md)"


def _interrupt(number: int, frame: FrameType | None) -> None:
    signal.signal(number, signal.SIG_IGN)  # `timeout` sends two, and the second would cut the clean-up short.
    raise KeyboardInterrupt


def pst() -> None:
    """`kill` and a closed terminal end a command as Ctrl-C does, so that it removes its scratch files."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # As under `nohup`
            signal.signal(number, _interrupt)
    _executable("pst_perception.cli.main")()


action_node = _executable("pst_perception.ros.node", "action")
segmentation_node = _executable("pst_perception.ros.node", "segmentation")
flow_node = _executable("pst_perception.ros.node", "flow")
