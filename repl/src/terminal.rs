//! Reads cells from a terminal, with history, completion, highlighting and hints.
//!
//! A block is edited and recalled as one text. rustyline has no continuation prompt, so a block starts with a line
//! break, which aligns all its lines at the margin below the prompt.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use rustyline::completion::Completer;
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::{Hinter, HistoryHinter};
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{
    Cmd, ColorMode, CompletionType, Config, Context, Editor, EventHandler, Helper, KeyCode, KeyEvent, Modifiers,
};
use unicode_width::UnicodeWidthStr;

use crate::keys::{Backspace, Enter, INDENT, current_line};
use crate::{Completeness, Error, Outcome, Shell};

const HISTORY_ENTRIES: usize = 10_000;

struct EditorHelper {
    shell: Arc<dyn Shell>,
    /// `None` without colour, because a hint would look like typed text.
    hinter: Option<HistoryHinter>,
}

impl Completer for EditorHelper {
    type Candidate = String;

    fn complete(&self, line: &str, position: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<String>)> {
        let before = &line[..position];
        if current_line(before).trim().is_empty() {
            return Ok((position, vec![INDENT.to_owned()]));
        }
        let (start, candidates) = self.shell.complete(line, before.chars().count());
        Ok((before.char_indices().nth(start).map_or(position, |(offset, _)| offset), candidates))
    }
}

impl Hinter for EditorHelper {
    type Hint = String;

    fn hint(&self, line: &str, position: usize, context: &Context<'_>) -> Option<String> {
        self.hinter.as_ref()?.hint(line, position, context).filter(|hint| !hint.contains('\n'))
    }
}

impl Highlighter for EditorHelper {
    fn highlight<'l>(&self, line: &'l str, _: usize) -> Cow<'l, str> {
        self.shell.highlight(line).into()
    }

    fn highlight_hint<'h>(&self, hint: &'h str) -> Cow<'h, str> {
        format!("\x1b[90m{hint}\x1b[0m").into()
    }

    fn highlight_char(&self, _: &str, _: usize, kind: CmdKind) -> bool {
        kind != CmdKind::MoveCursor
    }
}

/// This matters only on terminals without line editing. Elsewhere, [`Enter`] decides when a cell is complete.
impl Validator for EditorHelper {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        Ok(match self.shell.completeness(context.input()) {
            Completeness::Ready => ValidationResult::Valid(None),
            Completeness::Unfinished(_) => ValidationResult::Incomplete,
        })
    }
}

impl Helper for EditorHelper {}

fn editor(shell: &Arc<dyn Shell>, has_colour: bool) -> Result<Editor<EditorHelper, FileHistory>, Error> {
    let config = Config::builder().completion_type(CompletionType::List).max_history_size(HISTORY_ENTRIES)?;
    let colours = if has_colour { ColorMode::Enabled } else { ColorMode::Disabled };
    let mut editor = Editor::with_config(config.color_mode(colours).indent_size(INDENT.len() as u8).build())?;
    editor.set_helper(Some(EditorHelper { shell: shell.clone(), hinter: has_colour.then(HistoryHinter::new) }));
    for enter in [KeyEvent(KeyCode::Enter, Modifiers::NONE), KeyEvent::ctrl('J')] {
        editor.bind_sequence(enter, EventHandler::Conditional(Box::new(Enter(shell.clone()))));
    }
    editor.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::AcceptLine);
    editor.bind_sequence(KeyEvent(KeyCode::Backspace, Modifiers::NONE), EventHandler::Conditional(Box::new(Backspace)));
    Ok(editor)
}

pub fn run(shell: &Arc<dyn Shell>, banner: &str, history: Option<&Path>, has_colour: bool) -> Result<i32, Error> {
    let mut editor = editor(shell, has_colour)?;
    // Errors in reading or writing the history are ignored, so that they do not block the session.
    history.map(|path| editor.load_history(path));
    println!("{banner}");
    loop {
        let text = match read_cell(&mut editor, &**shell) {
            Ok(text) => text,
            Err(Error::Interrupted) => {
                println!("KeyboardInterrupt");
                continue;
            }
            Err(Error::Eof) => return Ok(0),
            Err(error) => return Err(error),
        };
        let cell = text.trim_start_matches('\n').trim_end();
        if cell.is_empty() {
            continue;
        }
        editor.add_history_entry(if cell.contains('\n') { format!("\n{cell}") } else { cell.to_owned() })?;
        history.map(|path| editor.append_history(path));
        if let Outcome::Exit(status) = shell.run(cell) {
            return Ok(status);
        }
        println!();
    }
}

fn read_cell(editor: &mut Editor<EditorHelper, FileHistory>, shell: &dyn Shell) -> Result<String, Error> {
    let plain = format!("In [{}]: ", shell.execution_count());
    let prompt = (&plain, format!("\x1b[32m{plain}\x1b[0m"));
    let first = editor.readline(&prompt)?;
    let Completeness::Unfinished(width) = shell.completeness(&first) else { return Ok(first) };
    if first.contains('\n') {
        return Ok(first);
    }
    let columns = editor.dimensions().map_or(usize::MAX, |size| size.0.max(1).into());
    print!("\x1b[{}F\x1b[J", (plain.len() + first.width()) / columns + 1);
    std::io::Write::flush(&mut std::io::stdout())?;
    editor.readline_with_initial(&prompt, (&format!("\n{first}\n{}", " ".repeat(width)), ""))
}
