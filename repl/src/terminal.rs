//! Reads cells from a terminal, a line at a time, with history, completion and indentation.

use std::path::Path;

use rustyline::completion::Completer;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::history::FileHistory;
use rustyline::validate::Validator;
use rustyline::{CompletionType, Config, Context, Editor, Helper};

use crate::{Completeness, Error, Outcome, Shell};

const HISTORY_ENTRIES: usize = 10_000;
const INDENT: &str = "    ";

struct Completion<'a>(&'a dyn Shell);

impl Completer for Completion<'_> {
    type Candidate = String;

    fn complete(&self, line: &str, position: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<String>)> {
        let before = &line[..position];
        if before.rsplit('\n').next().is_none_or(|own| own.trim().is_empty()) {
            return Ok((position, vec![INDENT.to_owned()]));
        }
        let (start, candidates) = self.0.complete(line, before.chars().count());
        Ok((before.char_indices().nth(start).map_or(position, |(offset, _)| offset), candidates))
    }
}

impl Hinter for Completion<'_> {
    type Hint = String;
}

impl Highlighter for Completion<'_> {}
impl Validator for Completion<'_> {}
impl Helper for Completion<'_> {}

pub fn run(shell: &dyn Shell, banner: &str, history: Option<&Path>) -> Result<i32, Error> {
    let config = Config::builder().completion_type(CompletionType::List).max_history_size(HISTORY_ENTRIES)?.build();
    let mut editor = Editor::with_config(config)?;
    editor.set_helper(Some(Completion(shell)));
    // A history that cannot be read or written must not keep anyone from working.
    history.map(|path| editor.load_history(path));
    println!("{banner}");
    loop {
        let cell = match read_cell(&mut editor, shell) {
            Ok(cell) if cell.trim().is_empty() => continue,
            Ok(cell) => cell,
            Err(Error::Interrupted) => {
                println!("KeyboardInterrupt");
                continue;
            }
            Err(Error::Eof) => return Ok(0),
            Err(error) => return Err(error),
        };
        editor.add_history_entry(cell.trim_end())?;
        history.map(|path| editor.append_history(path));
        if let Outcome::Exit(status) = shell.run(&cell) {
            return Ok(status);
        }
        println!();
    }
}

fn read_cell(editor: &mut Editor<Completion, FileHistory>, shell: &dyn Shell) -> Result<String, Error> {
    let prompt = format!("In [{}]: ", shell.execution_count());
    let continuation = format!("{:>width$}", "...: ", width = prompt.len());
    let (mut cell, mut indents) = (editor.readline(&prompt)?, true);
    while let Completeness::Unfinished(width) = shell.completeness(&cell) {
        let offered = " ".repeat(if indents { width } else { 0 });
        let line = match editor.readline_with_initial(&continuation, (&offered, "")) {
            Err(Error::Eof) => break,
            other => other?,
        };
        // Text that brings its own indentation, as a plain paste does, keeps exactly that.
        let own = line.strip_prefix(&offered).filter(|rest| rest.starts_with([' ', '\t']));
        indents &= own.is_none();
        cell = format!("{cell}\n{}", own.unwrap_or(&line));
    }
    Ok(cell)
}
