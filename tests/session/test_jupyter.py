"""The installed kernel, through real Jupyter clients."""

import os
import queue
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import jupyter_kernel_test
import pytest
import zmq
from jupyter_client.manager import KernelManager
from jupyter_client.session import Session

from clients import TIMEOUT, Notebook, has_ended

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
        {"code": "7001 + 2", "result": "7003"},
        {"code": "lp.arange(2)", "result": "ndarray([0, 1], dtype=int64)"},
    )
    code_display_data = ({"code": "from IPython.display import HTML; display(HTML('<b>x</b>'))", "mime": "text/html"},)
    # The history holds the cells of other tests too.
    code_history_pattern = "7001 + *"
    supported_history_operations = ("tail", "range", "search")
    code_inspect_sample = "call_kernel"
    code_clear_output = "from IPython.display import clear_output; clear_output()"


def test_the_first_example(notebook):
    assert notebook.run(SAXPY)[0]["status"] == "ok"
    assert notebook.value("y[:3]") == "ndarray([1., 3., 5.], dtype=float32)"
    for magic, text in [
        ("%ir saxpy", "define void @saxpy("),
        ("%spirv saxpy", "%saxpy = OpFunction"),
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


def test_a_replayed_message_is_dropped(notebook):
    notebook.run("runs = 0")
    message = notebook.client.session.msg("execute_request", {"code": "runs += 1"})
    for _ in range(2):
        notebook.client.shell_channel.send(message)
    assert notebook.run("print(runs)")[1] == "1\n"


def test_a_message_with_a_bad_signature_is_dropped(notebook):
    Session(key=b"wrong").send(notebook.client.shell_channel.socket, "execute_request", {"code": "forged = 1"})
    notebook.client.shell_channel.socket.send_multipart([b"no", b"delimiter"])
    with pytest.raises(queue.Empty):
        notebook.client.get_shell_msg(timeout=0.5)
    assert notebook.value("'forged' in dir()") == "False"


@pytest.mark.parametrize("kind", ["nonsense_request", "execute_request"])
def test_a_request_that_makes_no_sense_gets_a_reply(notebook, kind):
    notebook.client.shell_channel.send(message := notebook.client.session.msg(kind, {}))
    assert notebook.reply(message["header"]["msg_id"])["status"] == "error"


def test_the_heartbeat_echoes_while_a_cell_runs(notebook):
    request = notebook.start("import time; time.sleep(1)")
    with zmq.Context() as context, context.socket(zmq.REQ) as socket:
        socket.connect(f"tcp://{notebook.manager.ip}:{notebook.manager.hb_port}")
        socket.send(b"ping 7")
        assert socket.poll(TIMEOUT * 1000) and socket.recv() == b"ping 7"
    notebook.finish(request)


def test_it_starts_with_no_driver():
    hidden = {"VK_DRIVER_FILES": "/nowhere.json", "VK_ICD_FILENAMES": "/nowhere.json", "LAPILLI_DEVICE": ""}
    opened = Notebook(env=os.environ | hidden)
    default = opened.run("assert lp.ones(3).sum() == 3 and lp.get_device().kind == 'CPU'")[0]
    reply = opened.run("lp.zeros(1, device='gpu')")[0]
    opened.close()
    assert default["status"] == "ok"
    assert reply["ename"] == "DeviceError" and "apt install libvulkan1" in reply["evalue"]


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


@pytest.mark.parametrize("transport", ["tcp", "ipc"])
def test_a_restart_gives_a_fresh_session(transport, tmp_path):
    address = str(tmp_path / "k") if transport == "ipc" else "127.0.0.1"
    opened = Notebook(KernelManager(kernel_name="lapilli", transport=transport, ip=address))
    assert opened.value("old = 1; old") == "1"
    opened.manager.restart_kernel(now=True)
    opened.client.wait_for_ready(TIMEOUT)
    reply, _, outputs = opened.run("'old' in dir()")
    opened.close()
    assert (reply["execution_count"], outputs["execute_result"]["data"]["text/plain"]) == (1, "False")


def test_exit_ends_the_kernel():
    opened = Notebook()
    assert opened.run("exit()")[0]["payload"] == [{"source": "ask_exit", "keepkernel": False}]
    assert has_ended(opened.manager.provisioner.pid)
    opened.close()


def test_silent_cells_and_user_expressions(notebook):
    count = notebook.run("1")[0]["execution_count"]
    reply, _, outputs = notebook.run(
        "hidden = 21; hidden", silent=True, user_expressions={"a": "hidden * 2", "b": "1 / 0"}
    )
    assert list(outputs) == ["status"] and notebook.run("1")[0]["execution_count"] == count + 1
    assert (
        reply["user_expressions"]["a"]["data"] == {"text/plain": "42"}
        and reply["user_expressions"]["b"]["ename"] == "ZeroDivisionError"
    )


def test_input_and_getpass(notebook):
    request = notebook.start("import getpass; print(input('name? '), getpass.getpass())", allow_stdin=True)
    for asked, answer in (
        ({"prompt": "name? ", "password": False}, "Zoë"),
        ({"prompt": "Password: ", "password": True}, "x"),
    ):
        assert notebook.client.get_stdin_msg(timeout=TIMEOUT)["content"] == asked
        notebook.client.input(answer)
    assert notebook.finish(request)[1] == "Zoë x\n"
    assert notebook.run("input()", allow_stdin=False)[0]["ename"] == "StdinNotImplementedError"


def test_top_level_await_and_tasks_that_outlive_their_cell(notebook):
    request = notebook.start(
        "import asyncio\nasync def later():\n    await go.wait()\n    print('late')\ngo = asyncio.Event()\ntask = asyncio.create_task(later())"
    )
    notebook.finish(request)
    assert (
        notebook.value("asyncio.run(asyncio.sleep(0, 1))") == "1"
        and notebook.value("await asyncio.sleep(0.01, 2)") == "2"
    )
    notebook.run("asyncio.get_event_loop().call_later(0.2, go.set);")
    late = notebook.client.get_iopub_msg(timeout=TIMEOUT)
    assert (late["content"]["text"].strip(), late["parent_header"]["msg_id"]) == ("late", request)


def test_an_await_can_be_interrupted(notebook):
    request = notebook.start("import asyncio\nprint('started')\nawait asyncio.sleep(600)")
    next(message for message in notebook.outputs(request) if message["msg_type"] == "stream")
    notebook.manager.interrupt_kernel()
    assert notebook.finish(request)[0]["ename"] == "KeyboardInterrupt"


def test_everyday_magics(notebook, tmp_path):
    (tmp_path / "a.py").write_text("loaded = 1")
    (payload,) = notebook.run(f"%load {tmp_path}/a.py")[0]["payload"]
    assert payload["source"] == "set_next_input" and payload["text"].endswith("loaded = 1")
    assert "Name: numpy" in notebook.run("%pip show numpy")[1] and notebook.run("!echo hi")[1].strip() == "hi"
    assert notebook.run(f"%less {tmp_path}/a.py")[0]["payload"][0]["data"] == {"text/plain": "loaded = 1"}
    assert "Name: numpy" not in notebook.run("%history -l 1")[1] and "--existing" in notebook.run("%connect_info")[1]


def test_the_users_profile_and_history_are_kept(tmp_path):
    (tmp_path / "profile_default" / "startup").mkdir(parents=True)
    (tmp_path / "profile_default" / "startup" / "my file.py").write_text("from_startup = 1")
    (tmp_path / "profile_default" / "ipython_config.py").write_text(
        "c.InteractiveShellApp.exec_lines = ['from_config = 2']"
    )
    for code, expected in (
        ("from_startup + from_config  # remembered", "3"),
        ("len(list(get_ipython().history_manager.search('*remember?d')))", "1"),
    ):
        opened = Notebook(env=os.environ | {"IPYTHONDIR": str(tmp_path)})
        assert opened.value(code) == expected
        opened.client.stop_channels()
        opened.manager.shutdown_kernel()


def test_several_clients_and_one_that_never_reads(notebook):
    other = Notebook(notebook.manager)
    with zmq.Context() as context, context.socket(zmq.SUB) as listener, context.socket(zmq.DEALER) as asker:
        for socket, port in ((listener, notebook.manager.iopub_port), (asker, notebook.manager.shell_port)):
            socket.rcvhwm, socket.rcvbuf, socket.linger = 1, 4096, 0
            socket.connect(f"tcp://{notebook.manager.ip}:{port}")
        listener.subscribe(b"")
        for _ in range(20):
            notebook.client.session.send(
                asker, "execute_request", {"code": "print('x' * 10**6)", "user_expressions": {"a": "'y' * 10**6"}}
            )
        request = other.start("print('seen by both')")
        assert other.finish(request)[1] == "seen by both\n"
        assert any(message["content"].get("text") for message in notebook.outputs(request))
        assert notebook.value("6 * 7") == "42"
    other.client.stop_channels()


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("@kernel\ndef k(it, x):\n    i = it.get_l", {"get_linear_id", "get_local_id"}),
        ("def k(item, x):\n    if x:\n        item.get_group().le", {"leader"}),
        ("@lp.kernel(fma=False)\ndef k(a: lp.NdItem):\n    g = a.get_group()\n    g.get_group_i", {"get_group_id"}),
        ("@kernel\ndef k(x):\n    r = lp.AtomicRef(x, 0)\n    r.fetch_a", {"fetch_add", "fetch_and"}),
        ("%ir sax", {"saxpy"}),
        ("%spirv --diff ", {"saxpy"}),
    ],
)
def test_completion_knows_kernels(notebook, code, expected):
    notebook.run(SAXPY)
    assert expected <= set(notebook.client.complete(code, reply=True, timeout=TIMEOUT)["content"]["matches"])


def test_shift_tab_knows_kernels(notebook):
    def tip(code):
        return notebook.client.inspect(code, reply=True, timeout=TIMEOUT)["content"]["data"]["text/plain"]

    notebook.run(SAXPY)
    assert "saxpy(Item(1), float, float32[:], float32[:])" in tip("saxpy")
    for typed in "saxpy", "call_kernel(saxpy, Range(8), ", "saxpy.forall(max(1, 2))(", "saxpy[1, (2, 2)](1.0, ":
        assert re.match(r"saxpy\(item, \w+, x, y\)\n", tip(typed))
    assert "Range(d0" in tip("call_kernel(saxpy, Range(")
    assert "position along a dimension" in tip("@kernel\ndef k(item):\n    '😀', item.get_id(")


def test_the_kernelspec_has_a_logo_and_needs_nothing_on_the_path():
    spec = KernelManager(kernel_name="lapilli").kernel_spec
    assert Path(spec.argv[0]).is_absolute() and (Path(spec.resource_dir) / "logo-64x64.png").read_bytes().startswith(
        b"\x89PNG"
    )
