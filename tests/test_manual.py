"""Every example in the README and the manual runs, and shows what the page says that it shows.

Each page is one Jupyter session. The language of a fenced block says what is done with it:

- `python` is a cell. It must show nothing, unless an `output` block comes next.
- `output` is all that the cell before it shows, its error included. `...` stands for any text, and runs of white space
  and the numbers of cells are not compared.
- `python NAME` is saved as the file NAME, for later cells to use.
- The languages in `NOT_RUN` are left out. Any other language, or none, fails the test.
"""

import doctest
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from clients import Notebook

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The architecture page is about the code, and its blocks are not for a session.
PAGES_WITH_EXAMPLES = [page for page in PAGES if "```" in page.read_text() and page.stem != "architecture"]
# Shell commands install things, a Rust cell needs a long build, and text is a diagram or a listing.
NOT_RUN = {"sh", "rust", "text"}
FENCED_BLOCK = re.compile(r"^( *)```(.*)\n((?s:.*?))^\1```$", re.MULTILINE)


@dataclass
class Example:
    line: int
    source: str
    filename: str
    output: str = ""


def examples_in(text):
    examples, previous = [], None
    for block in FENCED_BLOCK.finditer(text):
        line = text.count("\n", 0, block.start()) + 1
        language, _, filename = block[2].partition(" ")
        if language == "python":
            examples.append(Example(line, block[3], filename))
        elif language == "output":
            assert previous == "python", f"the output on line {line} follows no cell"
            examples[-1].output = block[3]
        else:
            assert language in NOT_RUN, f"the block on line {line} has no known language"
        previous = block[2]
    return examples


def shown_by(notebook, source):
    """Runs a cell, and gives its prints, results and error as plain text."""
    shown = ""
    for message in notebook.outputs(notebook.start(source)):
        content = message["content"]
        if message["msg_type"] == "stream":
            shown += content["text"]
        elif message["msg_type"] == "error":
            shown += "\n".join(content["traceback"]) + "\n"
        elif message["msg_type"] in ("execute_result", "display_data"):
            shown += content["data"]["text/plain"] + "\n"
    return re.sub(r"\x1b\[[\d;]*m", "", shown)


def matches(expected, shown):
    expected, shown = (re.sub(r"In\[\d+\]", "In[]", text) for text in (expected, shown))
    return doctest.OutputChecker().check_output(expected, shown, doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)


def mismatches(examples, folder):
    """Runs the examples in a new session, and describes each one that shows something other than its output."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    notebook, found = Notebook(cwd=folder, env=os.environ | {"PATH": path}), []
    try:
        for example in examples:
            if example.filename:
                (folder / example.filename).write_text(example.source)
            elif not matches(example.output, shown := shown_by(notebook, example.source)):
                found.append(f"The cell on line {example.line} shows:\n{shown}")
    finally:
        notebook.close()
    return found


@pytest.mark.parametrize("page", PAGES_WITH_EXAMPLES, ids=lambda page: page.stem)
def test_a_pages_examples_show_what_it_says(compiled, page, tmp_path):
    found = mismatches(examples_in(page.read_text()), tmp_path)
    assert not found, "\n".join(found)


def test_wrong_missing_and_unexpected_output_is_found(tmp_path):
    cells = [("6 * 7", "42"), ("6 * 7", "43"), ("x = 1", "1"), ("print(1)", ""), ("1 / 0", "")]
    text = "".join(f"```python\n{source}\n```\n```output\n{output}\n```\n" for source, output in cells)
    lines = [int(re.search(r"\d+", problem)[0]) for problem in mismatches(examples_in(text), tmp_path)]
    assert lines == [7, 13, 19, 25]


@pytest.mark.parametrize("language", ["", "py", "output"])
def test_a_block_is_never_skipped_silently(language):
    with pytest.raises(AssertionError, match="on line 2"):
        examples_in(f"Words.\n```{language}\n1\n```\n")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_links_lead_to_files_and_headings(page):
    prose = FENCED_BLOCK.sub("", page.read_text())
    for name, anchor in re.findall(r"\]\((?!https:)([\w./-]*)(?:#([\w-]+))?\)", re.sub(r"`.*?`", "", prose)):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", FENCED_BLOCK.sub("", target.read_text()), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
