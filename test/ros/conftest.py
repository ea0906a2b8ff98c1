import os
import sys
from contextlib import ExitStack

import pytest


@pytest.fixture(scope="package", autouse=True)
def ros(tmp_path_factory):
    """Real ROS 2, on this host only."""
    from pst_perception.ros.transport import ros_session, stay_on_this_host

    stay_on_this_host()
    os.environ["ROS_LOG_DIR"] = str(tmp_path_factory.mktemp("ros_log"))
    with ros_session([]):
        yield


@pytest.fixture
def start(tmp_path):
    """Starts the installed node. Each must end cleanly on Ctrl-C, with no traceback in its log."""
    from pst_perception.ros.client import running_node

    clients, log = [], tmp_path / "node.log"
    with log.open("w") as output, ExitStack() as stack:

        def start(task="action", **parameters):
            defaults = {"topic": "/points", "input_timeout": 60.0}
            clients.append(stack.enter_context(running_node(task, output, **defaults | parameters)))
            return clients[-1]

        yield start
    sys.stderr.write(log.read_text())
    assert "Traceback" not in log.read_text()
    assert [client.process.returncode for client in clients] == [0] * len(clients)
