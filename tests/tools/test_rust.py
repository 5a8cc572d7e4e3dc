"""`%%rust`, through a real client. The tests share one session, since starting one compiles `ndarray`."""

import os
import sys
import time
from pathlib import Path

import pytest

import clients
from support import lapilli

pytestmark = pytest.mark.xdist_group("rust")


@pytest.fixture(autouse=True)
def time_to_compile(monkeypatch):
    monkeypatch.setattr(clients, "TIMEOUT", 600)


def test_a_cell_reads_and_writes_the_sessions_arrays(notebook):
    notebook.run("x, y, flags = lp.arange(6.0).reshape(2, 3).T, lp.zeros(3, np.float32), np.zeros((), bool)")
    cell = '%%rust -i x -o y flags\nfor (row, out) in x.rows().into_iter().zip(&mut y) {\n    *out = row.sum() as f32;\n}\nflags.fill(true);\nprintln!("{:?}", x.shape());\nx[[2, 1]]'
    reply, text, outputs = notebook.run(cell)
    assert reply["status"] == "ok", reply
    assert (text.splitlines(keepends=True)[-1], outputs["execute_result"]["data"]["text/plain"]) == ("[3, 2]\n", "5.0")
    assert notebook.value("y.tolist(), flags.item()") == "([3.0, 5.0, 7.0], True)"
    assert "cannot" in notebook.run("%%rust -i y\ny[0] = 1.0;")[0]["evalue"]
    assert "`nothing` is not an array" in notebook.run("%%rust -i nothing\n1")[0]["evalue"]


def test_variables_items_and_crates_persist(notebook):
    notebook.shown('%%rust\n:dep itoa = "1"\nfn twice(n: u32) -> u32 { 2 * n }\nlet mut seen = vec![twice(3)];')
    assert (
        notebook.value("%%rust\nseen.push(twice(4));\nitoa::Buffer::new().format(seen.iter().sum::<u32>()).to_owned()")
        == '"14"'
    )


def test_output_with_no_line_end(notebook):
    assert notebook.run('%%rust\nprint!("a");\nprint!("b");')[1] == "ab"


def test_errors_point_at_the_cells_lines(notebook):
    reply = notebook.run('%%rust\n\nlet fine = 1;\nlet wrong: u8 = "one";')[0]
    assert reply["ename"] == "RustError"
    assert (
        "mismatched types\n" in reply["evalue"]
        and '  line 4\n    let wrong: u8 = "one";\n                    ^^^^^ expected' in reply["evalue"]
    )


def test_a_panic_costs_python_nothing(notebook):
    notebook.run("y = np.ones(2)")
    notebook.shown("%%rust\nlet kept = 7;")
    reply = notebook.run("%%rust -o y\ny[0] = 5.0;\nlet far = vec![1][y.len()];")[0]
    assert reply["evalue"].startswith("panicked: index out of bounds") and "line 3\n    let far" in reply["evalue"]
    assert (notebook.value("y.tolist()"), notebook.value("%%rust\nkept")) == ("[1.0, 1.0]", "7")


def test_an_interrupt_costs_python_nothing(notebook):
    notebook.run("mine = lp.arange(2)")
    request = notebook.start(
        '%%rust\nprintln!("started");\nloop { std::thread::sleep(std::time::Duration::from_millis(5)); }'
    )
    next(message for message in notebook.outputs(request) if message["msg_type"] == "stream")
    time.sleep(0.1)
    notebook.manager.interrupt_kernel()
    assert notebook.finish(request)[0]["ename"] == "KeyboardInterrupt"
    assert (notebook.value("mine.tolist()"), notebook.value("%%rust\n1 + 1")) == ("[0, 1]", "2")


def test_without_the_executable_the_magic_says_how_to_get_it(tmp_path):
    assert Path(sys.prefix, "bin", "lapilli-rust-cells").exists()
    result = lapilli(stdin=f"import sys; sys.prefix = {str(tmp_path)!r}\n%%rust\n1\n", PATH=os.devnull)
    assert result.stderr.strip().endswith("./install.sh --with-rust")
