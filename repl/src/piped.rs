//! Cuts a stream of lines into cells. A blank line does not end a block here; the next statement at the margin does.

use std::io;

use crate::{Completeness, Outcome, Shell};

/// The status is that of the last cell.
pub fn run(shell: &dyn Shell, lines: impl Iterator<Item = io::Result<String>>) -> io::Result<i32> {
    let (mut lines, mut status) = (lines.peekable(), 0);
    let is_ready = |code: &str| matches!(shell.completeness(code), Completeness::Ready);
    while let Some(first) = lines.next() {
        let mut cell = first?.trim_start_matches('\u{feff}').to_owned();
        if cell.trim().is_empty() {
            continue;
        }
        // A cell magic takes all that follows, up to a blank line.
        let is_magic = cell.starts_with("%%");
        let is_block = is_magic || !is_ready(&cell);
        while let Some(Ok(line)) = is_block.then(|| lines.peek()).flatten() {
            let may_end = if is_magic { line.is_empty() } else { starts_statement(line) };
            // A cell magic has no syntax by which it could be unfinished.
            if may_end && (is_magic || is_ready(&format!("{cell}\n\n"))) {
                break;
            }
            cell = format!("{cell}\n{line}");
            lines.next();
        }
        status = match shell.run(&cell) {
            Outcome::Succeeded => 0,
            Outcome::Failed => 1,
            Outcome::Exit(status) => return Ok(status),
        };
    }
    Ok(status)
}

fn starts_statement(line: &str) -> bool {
    let word = line.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or("");
    let is_continued = line == "..." || line.starts_with("... ");
    !is_continued
        && line.starts_with(|c: char| !c.is_whitespace() && c != '#')
        && !["else", "elif", "except", "finally"].contains(&word)
}
