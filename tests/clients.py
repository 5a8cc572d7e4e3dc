"""A real Jupyter client of the installed kernel."""

import time
import uuid
from pathlib import Path

from jupyter_client.manager import KernelManager

TIMEOUT = 60


class Notebook:
    def __init__(self, manager=None, **options):
        self.manager = manager or KernelManager(kernel_name="lapilli")
        if not self.manager.has_kernel:
            self.manager.start_kernel(**options)
        self.client = self.manager.client(session=self.manager.session.clone())
        self.client.session.session = uuid.uuid4().hex
        self.client.start_channels()
        self.client.wait_for_ready(TIMEOUT)

    def start(self, code, **options):
        return self.client.execute(code, **options)

    def outputs(self, request):
        while True:
            message = self.client.get_iopub_msg(timeout=TIMEOUT)
            if message["parent_header"].get("msg_id") == request:
                if message["content"].get("execution_state") == "idle":
                    return
                yield message

    def reply(self, request):
        while (message := self.client.get_shell_msg(timeout=TIMEOUT))["parent_header"].get("msg_id") != request:
            continue
        return message["content"]

    def finish(self, request):
        """The reply, the text that was printed, and the other outputs by kind."""
        messages = list(self.outputs(request))
        text = "".join(message["content"]["text"] for message in messages if message["msg_type"] == "stream")
        return (
            self.reply(request),
            text,
            {m["msg_type"]: m["content"] for m in messages},
        )

    def run(self, code, **options):
        return self.finish(self.start(code, **options))

    def shown(self, code):
        """The kind and the content of each output, in order."""
        messages = list(self.outputs(request := self.start(code)))
        assert self.reply(request)["status"] == "ok", messages
        return [(m["msg_type"], m["content"]) for m in messages if m["msg_type"] not in ("status", "execute_input")]

    def value(self, code):
        return self.run(code)[2]["execute_result"]["data"]["text/plain"]

    def close(self):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)


def has_ended(pid):
    deadline, stat = time.monotonic() + 20, Path(f"/proc/{pid}/stat")
    while time.monotonic() < deadline:
        if not stat.exists() or stat.read_text().rpartition(") ")[2].startswith("Z"):
            return True
        time.sleep(0.05)
    return False
