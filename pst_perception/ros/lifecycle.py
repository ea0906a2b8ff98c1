"""A lifecycle node that outlives a wrong request."""

import logging
from typing import Any

from rclpy.lifecycle import LifecycleNode

log = logging.getLogger(__name__)


class CheckedLifecycleNode(LifecycleNode):
    """Up to Jazzy, a request for a transition that the state doesn't allow raises out of `spin`."""

    def __init__(self, name: str, namespace: str) -> None:
        super().__init__(name, namespace=namespace)
        # rclpy has no public hook before a transition.
        self._change_state = self._service_change_state.callback
        self._service_change_state.callback = self._on_change_state

    def _on_change_state(self, request: Any, response: Any) -> Any:
        wanted = request.transition
        allowed = {number: label for number, label, *_ in self._state_machine.available_transitions}
        if wanted.label in allowed.values() if wanted.label else wanted.id in allowed:
            return self._change_state(request, response)
        state = self._state_machine.current_state[1]
        choices = ", ".join(allowed.values()) or "none"
        log.warning(
            "Refused the transition %s: the node is %s, and allows %s.", wanted.label or wanted.id, state, choices
        )
        response.success = False
        return response
