//! Splits piped input into cells and runs them. A block ends at the next unindented statement, not at a blank line.

use std::io;

use crate::{Completeness, Outcome, Shell};

/// Returns the exit status of the last cell.
pub fn run(shell: &dyn Shell, lines: impl Iterator<Item = io::Result<String>>) -> io::Result<i32> {
    let (mut lines, mut status) = (lines.peekable(), 0);
    let is_ready = |code: &str| matches!(shell.completeness(code), Completeness::Ready);
    while let Some(first) = lines.next() {
        let mut cell = first?.trim_start_matches('\u{feff}').to_owned();
        if cell.trim().is_empty() {
            continue;
        }
        // A cell magic extends to the next blank line.
        let is_magic = cell.starts_with("%%");
        let is_block = is_magic || !is_ready(&cell);
        while let Some(Ok(line)) = is_block.then(|| lines.peek()).flatten() {
            let may_end = if is_magic { line.is_empty() } else { starts_statement(line) };
            // The body of a cell magic is not Python, so it is not tested for completeness.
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

#[cfg(test)]
mod tests;
