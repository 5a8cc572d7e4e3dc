//! Checks where piped input is split into cells.

use std::sync::Mutex;

use super::*;

/// Records the cells that it runs. Like Python, it wants more after an open bracket, and a blank line after a block.
#[derive(Default)]
struct Recorder(Mutex<Vec<String>>);

impl Shell for Recorder {
    fn execution_count(&self) -> u64 {
        0
    }

    fn completeness(&self, code: &str) -> Completeness {
        let has_open_bracket = code.matches('(').count() > code.matches(')').count();
        let has_open_block = code.contains(':') && !code.ends_with("\n\n");
        if has_open_bracket || has_open_block { Completeness::Unfinished(4) } else { Completeness::Ready }
    }

    fn complete(&self, _: &str, cursor: usize) -> (usize, Vec<String>) {
        (cursor, Vec::new())
    }

    fn highlight(&self, code: &str) -> String {
        code.to_owned()
    }

    fn run(&self, code: &str) -> Outcome {
        self.0.lock().expect("no test panics under the lock").push(code.to_owned());
        match code {
            "fail" => Outcome::Failed,
            "exit" => Outcome::Exit(3),
            _ => Outcome::Succeeded,
        }
    }
}

#[track_caller]
fn check(input: &str, cells: &[&str], status: i32) {
    let shell = Recorder::default();
    assert_eq!(run(&shell, input.lines().map(|line| Ok(line.to_owned()))).ok(), Some(status));
    assert_eq!(shell.0.into_inner().unwrap_or_default(), cells);
}

#[test]
fn each_simple_statement_is_a_cell() {
    check("\u{feff}a\n\n  \nb", &["a", "b"], 0);
}

#[test]
fn a_block_continues_past_blank_lines_comments_and_clauses() {
    let block = "if a:\n    b\n\n# comment\n    c\nelif d:\n    e\nelse:\n    f";
    check(&format!("{block}\nelse_where"), &[block, "else_where"], 0);
}

#[test]
fn an_unindented_line_inside_brackets_continues_the_cell() {
    check("f(\na,\n)\nb", &["f(\na,\n)", "b"], 0);
}

#[test]
fn a_cell_magic_ends_at_a_blank_line() {
    check("%%time\na\nb(\n\nc", &["%%time\na\nb(", "c"], 0);
}

#[test]
fn the_status_is_that_of_the_last_cell_that_ran() {
    check("fail\na", &["fail", "a"], 0);
    check("a\nfail", &["a", "fail"], 1);
    check("exit\na", &["exit"], 3);
}
