"""The installed kernel, through real Jupyter clients."""

import os
import queue
import signal
import subprocess
import sys
import time
from pathlib import Path

import jupyter_kernel_test
import nbclient
import nbformat
import pytest
import zmq
from jupyter_client.manager import start_new_kernel
from jupyter_client.session import Session

TIMEOUT = 30
SAXPY = """
@kernel
def saxpy(item, a, x, y):
    i = item.get_id(0)
    y[i] = a * x[i] + y[i]

x, y = lp.arange(1 << 20, dtype=lp.float32), lp.ones(1 << 20, dtype=lp.float32)
call_kernel(saxpy, Range(x.size), 2.0, x, y)
"""
SLOW = """
@kernel
def spin(x):
    value = x[0] + lp.global_id(0)
    for _ in range(20_000):
        value = value * value % 1000003 + 1
    if value == 77:
        x[1] = 6

kept = lp.asarray([5, 6])
print("started")
spin.forall(2**32)(kept)
"""


class TestProtocol(jupyter_kernel_test.KernelTests):
    kernel_name = "lapilli"
    language_name = "python"
    file_extension = ".py"
    code_hello_world = "print('hello, world')"
    code_stderr = "import sys; print('oops', file=sys.stderr)"
    completion_samples = ({"text": "zi", "matches": {"zip"}},)
    complete_code_samples = ("1", "def f(x):\n    return x\n\n")
    incomplete_code_samples = ("def f(x):", "(1,")
    invalid_code_samples = ("import = 7q",)
    code_page_something = "zip?"
    code_generate_error = "raise ValueError('no')"
    code_execute_result = (
        {"code": "1 + 2", "result": "3"},
        {"code": "lp.arange(2)", "result": "ndarray([0, 1], dtype=int64)"},
    )
    code_display_data = ({"code": "from IPython.display import HTML; display(HTML('<b>x</b>'))", "mime": "text/html"},)
    code_history_pattern = "1 + *"
    supported_history_operations = ("tail", "range", "search")
    code_inspect_sample = "call_kernel"
    code_clear_output = "from IPython.display import clear_output; clear_output()"


class Notebook:
    def __init__(self, **options):
        self.manager, self.client = start_new_kernel(kernel_name="lapilli", **options)

    def start(self, code, **options):
        return self.client.execute(code, **options)

    def outputs(self, request):
        while True:
            message = self.client.get_iopub_msg(timeout=TIMEOUT)
            if message["parent_header"].get("msg_id") == request:
                if message["content"].get("execution_state") == "idle":
                    return
                yield message

    def finish(self, request):
        """The reply, the text that was printed, and the other outputs by kind."""
        messages = list(self.outputs(request))
        text = "".join(message["content"]["text"] for message in messages if message["msg_type"] == "stream")
        return (
            self.client.get_shell_msg(timeout=TIMEOUT)["content"],
            text,
            {m["msg_type"]: m["content"] for m in messages},
        )

    def run(self, code):
        return self.finish(self.start(code))

    def value(self, code):
        return self.run(code)[2]["execute_result"]["data"]["text/plain"]

    def close(self):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)


@pytest.fixture(scope="module")
def notebook():
    opened = Notebook()
    yield opened
    opened.close()


def has_ended(pid):
    deadline, stat = time.monotonic() + 20, Path(f"/proc/{pid}/stat")
    while time.monotonic() < deadline:
        if not stat.exists() or stat.read_text().rpartition(") ")[2].startswith("Z"):
            return True
        time.sleep(0.05)
    return False


def test_the_first_example(notebook):
    assert notebook.run(SAXPY)[0]["status"] == "ok"
    assert notebook.value("y[:3]") == "ndarray([1., 3., 5.], dtype=float32)"
    for magic, text in [
        ("%ir saxpy", "define void @saxpy("),
        ("%spirv saxpy", "OpEntryPoint"),
        ("%devices", "subgroups of"),
    ]:
        shown = notebook.run(magic)[2]["display_data"]["data"]
        assert text in shown["text/plain"] and "<span" in shown["text/html"]


def test_a_compile_error_names_the_cell_and_the_session_lives(notebook):
    reply, _, outputs = notebook.run(
        "@kernel\ndef bad(item, o):\n    o[0] = mising\n\ncall_kernel(bad, Range(1), lp.zeros(1))"
    )
    assert (reply["status"], reply["ename"]) == ("error", "CompileError")
    assert f"Cell In[{reply['execution_count']}], line 3, in bad" in reply["evalue"]
    assert "site-packages" not in "".join(outputs["error"]["traceback"])
    assert notebook.value("1 + 1") == "2"


def test_a_fault_fails_the_cell_that_launched_it(notebook):
    reply, text, outputs = notebook.run(
        "@kernel\ndef poke(o):\n    print('before')\n    o[5] = 1\n\npoke.forall(1)(lp.zeros(2))"
    )
    assert (reply["status"], reply["ename"], text) == ("error", "IndexError", "before\n")
    assert f"launched at Cell In[{reply['execution_count']}], line 6" in outputs["error"]["evalue"]
    assert notebook.run("poke.forall(1)(lp.zeros(6))")[0]["status"] == "ok"


def test_cells_that_were_queued_behind_an_error_are_aborted(notebook):
    requests = [notebook.start("import time; time.sleep(0.3); 1 / 0"), notebook.start("ran = True")]
    assert [notebook.finish(request)[0]["status"] for request in requests] == ["error", "aborted"]
    assert notebook.value("'ran' in dir()") == "False"


@pytest.mark.parametrize(
    "code", [SLOW, "kept = lp.asarray([5, 6])\nprint('started')\nwhile True: pass"], ids=["kernel", "python"]
)
@pytest.mark.parametrize("by_message", [False, True])
def test_the_stop_button(notebook, code, by_message):
    request = notebook.start(code)
    next(message for message in notebook.outputs(request) if message["msg_type"] == "stream")
    time.sleep(0.5)
    if by_message:
        notebook.client.control_channel.send(notebook.client.session.msg("interrupt_request", {}))
        assert notebook.client.get_control_msg(timeout=TIMEOUT)["content"] == {"status": "ok"}
    else:
        notebook.manager.interrupt_kernel()
    assert notebook.finish(request)[0]["ename"] == "KeyboardInterrupt"
    notebook.manager.interrupt_kernel()
    time.sleep(0.1)
    assert notebook.value("kept.tolist()") == "[5, 6]"


def test_output_is_whole_and_in_order(notebook):
    _, text, _ = notebook.run("import sys\nfor n in range(20000): print(n, file=sys.stderr if n % 5000 == 0 else None)")
    assert text.split() == [str(n) for n in range(20000)]


def test_the_debugger_stops_inside_a_simulated_kernel(notebook):
    code = "%%simulate\n@kernel\ndef square(x):\n    side = x[0] + 1\n    breakpoint()\n    x[0] = side * side\n\nsquare.forall(1)(np.array([6]))"
    request = notebook.start(code, allow_stdin=True)
    for command in ("p int(side) * 100", "continue"):
        notebook.client.get_stdin_msg(timeout=TIMEOUT)
        notebook.client.input(command)
    reply, text, _ = notebook.finish(request)
    assert reply["status"] == "ok" and "700" in text and "x[0] = side * side" in text


def test_post_mortem_debugging_of_a_simulated_fault(notebook):
    notebook.run(
        "%%simulate\n@kernel\ndef far(x):\n    where = lp.global_id(0) * 41\n    x[where] = 1\n\nfar.forall(2)(lp.zeros(2))"
    )
    request = notebook.start("%debug", allow_stdin=True)
    for command in ("p where + 1000", "quit"):
        notebook.client.get_stdin_msg(timeout=TIMEOUT)
        notebook.client.input(command)
    assert "1041" in notebook.finish(request)[1]


def test_completion_counts_code_points(notebook):
    reply = notebook.client.complete("'😀'; lp.zeros_l", reply=True, timeout=TIMEOUT)["content"]
    assert ("'😀'; lp.zeros_l"[: reply["cursor_start"]] + reply["matches"][0], reply["cursor_end"]) == (
        "'😀'; lp.zeros_like",
        15,
    )


def test_a_message_with_a_bad_signature_is_dropped(notebook):
    Session(key=b"wrong").send(notebook.client.shell_channel.socket, "execute_request", {"code": "forged = 1"})
    notebook.client.shell_channel.socket.send_multipart([b"no", b"delimiter"])
    with pytest.raises(queue.Empty):
        notebook.client.get_shell_msg(timeout=0.5)
    assert notebook.value("'forged' in dir()") == "False"


@pytest.mark.parametrize("kind", ["nonsense_request", "execute_request"])
def test_a_request_that_makes_no_sense_gets_a_reply(notebook, kind):
    notebook.client.shell_channel.send(notebook.client.session.msg(kind, {}))
    assert notebook.client.get_shell_msg(timeout=TIMEOUT)["content"]["status"] == "error"


def test_the_heartbeat_echoes_while_a_cell_runs(notebook):
    request = notebook.start("import time; time.sleep(1)")
    with zmq.Context() as context, context.socket(zmq.REQ) as socket:
        socket.connect(f"tcp://{notebook.manager.ip}:{notebook.manager.hb_port}")
        socket.send(b"ping 7")
        assert socket.poll(TIMEOUT * 1000) and socket.recv() == b"ping 7"
    notebook.finish(request)


def test_it_starts_with_no_driver():
    opened = Notebook(env=os.environ | {"VK_DRIVER_FILES": "/nowhere.json", "VK_ICD_FILENAMES": "/nowhere.json"})
    reply = opened.run("lp.zeros(1)")[0]
    opened.close()
    assert reply["ename"] == "DeviceError" and "Install your GPU's Vulkan driver" in reply["evalue"]


def test_shutting_down_under_a_running_kernel():
    opened = Notebook()
    next(message for message in opened.outputs(opened.start(SLOW)) if message["msg_type"] == "stream")
    assert opened.client.shutdown(reply=True, timeout=TIMEOUT)["content"] == {"status": "ok", "restart": False}
    assert has_ended(opened.manager.provisioner.pid)
    opened.close()


def test_killing_the_server_leaves_no_process():
    server = f"""
from jupyter_client.manager import start_new_kernel
manager, client = start_new_kernel(kernel_name="lapilli")
client.execute({SLOW!r})
while client.get_iopub_msg()["msg_type"] != "stream": pass
print(manager.provisioner.pid, flush=True)
input()
"""
    with subprocess.Popen([sys.executable, "-c", server], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        pid = int(process.stdout.readline())
        process.send_signal(signal.SIGKILL)
    assert has_ended(pid)


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb")), ids=lambda path: path.name
)
def test_notebooks_run(path):
    executed = nbclient.execute(nbformat.read(path, 4), timeout=300)
    outputs = [output for cell in executed.cells for output in cell.get("outputs", [])]
    assert outputs and not any(output.get("name") == "stderr" for output in outputs)
    assert path.name != "tour.ipynb" or any("image/png" in output.get("data", {}) for output in outputs)
