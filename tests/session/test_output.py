"""What a cell shows under Jupyter: text from every source, rich displays, and widgets."""

import pytest

from clients import TIMEOUT


def streams(shown):
    """Neighbouring pieces of one stream are joined."""
    joined = []
    for kind, content in shown:
        if kind == "stream" and joined and joined[-1][0] == content["name"]:
            joined[-1] = (content["name"], joined[-1][1] + content["text"])
        else:
            joined.append(
                (content["name"], content["text"]) if kind == "stream" else (kind, content["data"]["text/plain"])
            )
    return joined


def test_every_source_of_output_keeps_its_order(notebook):
    code = """
import ctypes, os, subprocess, sys
print("a", end="")
os.write(1, b"b")
print("c", end="", file=sys.stderr)
subprocess.run(["sh", "-c", "printf d >&2"])
display(1)
subprocess.run(["printf", "e"], stdout=sys.stdout)
sys.stdout.buffer.write("é".encode()[:1]); sys.stdout.buffer.write("é".encode()[1:] + b"\\xff")
ctypes.CDLL(None).printf(b"f");
"""
    assert streams(notebook.shown(code)) == [
        ("stdout", "ab"),
        ("stderr", "cd"),
        ("display_data", "1"),
        ("stdout", "eé\ufffdf"),
    ]


def test_a_hundred_thousand_prints(notebook):
    _, text, _ = notebook.run("import sys\nfor n in range(100_000): print(n, file=sys.stderr if n % 50 == 0 else None)")
    assert text.split() == [str(n) for n in range(100_000)]


def test_a_display_of_fifty_megabytes(notebook):
    ((_, content),) = notebook.shown("display({'text/html': 'x' * 50_000_000}, raw=True)")
    assert len(content["data"]["text/html"]) == 50_000_000


def test_native_code_that_floods_a_descriptor_while_it_holds_the_gil(notebook):
    assert notebook.run("import ctypes\nctypes.PyDLL(None).write(1, b'x' * 200_000, 200_000);")[1] == "x" * 200_000


def test_a_threads_output_stays_in_its_cell_and_a_pools_follows_its_work(notebook):
    first = notebook.start(
        "import concurrent.futures, threading\ngo = threading.Event()\n"
        "thread = threading.Thread(target=lambda: (go.wait(), print('old', end=''))); thread.start()\n"
        "pool = concurrent.futures.ThreadPoolExecutor(1); pool.submit(int).result()"
    )
    notebook.finish(first)
    second = notebook.start("go.set(); thread.join(); pool.submit(print, 'new', end='').result()")
    texts = {}
    while len(texts) < 2:
        message = notebook.client.get_iopub_msg(timeout=TIMEOUT)
        texts |= (
            {message["content"]["text"]: message["parent_header"]["msg_id"]} if message["msg_type"] == "stream" else {}
        )
    notebook.finish(second)
    assert texts == {"old": first, "new": second}


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_multiprocessing(notebook, method):
    code = f"import multiprocessing\nwith multiprocessing.get_context('{method}').Pool(1) as pool:\n    pool.apply(print, ['child'], dict(flush=True))\n    print(pool.map(abs, [-3]))"
    assert notebook.run(code)[1] == "child\n[3]\n"


def test_figures_tables_and_displays_that_change(notebook):
    figure = notebook.shown("%matplotlib inline\nimport matplotlib.pyplot as plt\nplt.plot(lp.arange(3));")
    assert figure[-1][1]["data"]["image/png"].startswith("iVBOR")
    assert "<table" in notebook.shown("import pandas\npandas.DataFrame({'a': [1]})")[0][1]["data"]["text/html"]
    first, update, clear = notebook.shown(
        "from IPython.display import clear_output\ndisplay(1, display_id=True).update(2)\nclear_output(wait=True)"
    )
    assert (update[0], update[1]["transient"], clear) == (
        "update_display_data",
        first[1]["transient"],
        ("clear_output", {"wait": True}),
    )


def test_progress_bars(notebook):
    assert "\r100%" in notebook.run("import tqdm\nfor _ in tqdm.tqdm(range(3)): pass")[1]
    shown = notebook.shown("import tqdm.notebook\nfor _ in tqdm.notebook.tqdm(range(3)): pass")
    assert any(content.get("data", {}).get("state", {}).get("value") == 3 for _, content in shown)


def send(notebook, kind, content, buffers=()):
    """Sends a comm message, and gives what it caused."""
    message = notebook.client.session.msg(kind, content)
    notebook.client.session.send(notebook.client.shell_channel.socket, message, buffers=list(buffers))
    return message["header"]["msg_id"], list(notebook.outputs(message["header"]["msg_id"]))


def test_comms_carry_binary_buffers_both_ways(notebook):
    notebook.run(
        "import comm\ndef echo(own, _): own.on_msg(lambda m: own.send(m['content']['data'], {'k': 1}, [bytes(b)[::-1] for b in m['buffers']]))\n"
        "comm.get_comm_manager().register_target('echo', echo)"
    )
    send(notebook, "comm_open", {"comm_id": "1", "target_name": "echo"})
    assert notebook.client.comm_info("echo", reply=True, timeout=TIMEOUT)["content"]["comms"] == {
        "1": {"target_name": "echo"}
    }
    answer = send(notebook, "comm_msg", {"comm_id": "1", "data": {"n": 7}}, [b"\0\1\xff"])[1][-1]
    assert (answer["content"]["data"], answer["metadata"], list(map(bytes, answer["buffers"]))) == (
        {"n": 7},
        {"k": 1},
        [b"\xff\1\0"],
    )
    send(notebook, "comm_close", {"comm_id": "1"})
    assert notebook.client.comm_info("echo", reply=True, timeout=TIMEOUT)["content"]["comms"] == {}
    assert send(notebook, "comm_open", {"comm_id": "2", "target_name": "nobody"})[1][-1]["msg_type"] == "comm_close"


def test_a_slider_drives_a_kernel_into_an_output_widget(notebook):
    code = """
import ipywidgets
@kernel
def scale(x, by): x[by // 10] = by * 2
def show(by=1):
    x = lp.zeros(1, int)
    scale.forall(1)(x, by)
    print(x[0])
panel = ipywidgets.interact(show, by=(0, 10)).widget
"""
    notebook.shown(code)
    slider = notebook.value("panel.children[0].model_id").strip("'")

    def move(value):
        return send(
            notebook,
            "comm_msg",
            {"comm_id": slider, "data": {"method": "update", "state": {"value": value}, "buffer_paths": []}},
        )

    request, caused = move(4)
    assert "".join(message["content"].get("text", "") for message in caused) == "8\n"
    assert any(message["content"].get("data", {}).get("state") == {"msg_id": request} for message in caused)
    assert [message["content"]["ename"] for message in move(10)[1] if message["msg_type"] == "error"] == ["IndexError"]
    assert notebook.run("with ipywidgets.Output(): 1 / 0")[0]["status"] == "ok"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("[float('nan'), -np.inf, np.float32('inf'), 1.5]", [None, None, None, 1.5]),
        ("np.array([[np.nan, 2]], np.float16)", [[None, 2]]),
        ("lp.asarray([np.inf, 2])", [None, 2]),
        ("{np.int64(1): np.True_, np.float32(0.5): 2, np.False_: 3}", {"1": True, "0.5": 2, "false": 3}),
        ("{(1, 2): {np.nan}, None: np.longdouble(2), np.nan: 1j}", {"(1, 2)": [None], "null": 2, "NaN": "1j"}),
        ("{np.datetime64('2020-01-02'): 2**70}", {"2020-01-02": 2**70}),
    ],
)
def test_bundles_and_comm_data_become_strict_json(notebook, value, expected):
    code = f"import comm\nvalue = {{'v': {value}}}\ndisplay({{'application/json': value}}, raw=True, metadata=value)\n"
    (_, shown), (_, opened) = notebook.shown(code + "kept = comm.create_comm(target_name='t', data=value)")
    assert shown["data"]["application/json"] == shown["metadata"] == opened["data"] == {"v": expected}
    notebook.run("kept.close()")
