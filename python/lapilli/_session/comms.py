"""Comms, which carry widgets, and the `get_ipython().kernel` that libraries look for."""

import json
from typing import Any

import comm
from comm.base_comm import BaseComm, CommManager

from .cell_end import show_device_output
from .output import Content, Output


def _redirects_output(data: Any) -> bool:
    """Whether a message starts or ends the capture of output by an `Output` widget, such as the one under `interact`.

    What earlier launches print and raise must be shown before it, to arrive where the code's own output did.
    """
    match data:
        case {"method": "update", "state": {"msg_id": _}}:
            return True
    return False


class KernelHandle:
    def __init__(self, output: Output, shell: Any, language_info: Content) -> None:
        """Makes the `comm` package send through this kernel. Until then it discards everything."""
        self._output, self.shell, self.language_info, self.comm_manager = output, shell, language_info, CommManager()

        self.has_sent, handle = False, self

        class Comm(BaseComm):
            def publish_msg(
                self, msg_type: str, data: Any = None, metadata: Any = None, buffers: Any = None, **keys: Any
            ) -> None:
                handle.has_sent = True
                if _redirects_output(data):
                    show_device_output(shell)
                output.publish(msg_type, {"data": data or {}, "comm_id": self.comm_id, **keys}, metadata, buffers or ())

        vars(comm).update(create_comm=Comm, get_comm_manager=lambda: self.comm_manager)

    def get_parent(self, channel: str | None = None) -> Content:
        """The request that this code is running for."""
        origin = self._output.origin()
        message: Content = json.loads(origin.message())
        header = message["header"] or {}
        names: Content = {"msg_id": header.get("msg_id"), "msg_type": header.get("msg_type"), "parent_header": {}}
        return message | names | {"header": header, "buffers": [memoryview(each) for each in origin.buffers()]}

    def receive(self, kind: str) -> None:
        getattr(self.comm_manager, kind)(None, None, self.get_parent())

    def describe(self, target: str | None) -> Content:
        opened = self.comm_manager.comms.items()
        return {name: {"target_name": each.target_name} for name, each in opened if target in (None, each.target_name)}
