//! The terminal front end, over a [`Shell`]. Piped input is split into cells and run without prompts.

mod keys;
mod piped;
mod terminal;

use std::io::IsTerminal;
use std::path::Path;
use std::sync::Arc;

pub use rustyline::error::ReadlineError as Error;

pub enum Completeness {
    /// The code is complete, or has an error that more lines cannot fix.
    Ready,
    /// The code needs another line, indented by this many spaces.
    Unfinished(usize),
}

pub enum Outcome {
    Succeeded,
    Failed,
    Exit(i32),
}

pub trait Shell: Send + Sync {
    fn execution_count(&self) -> u64;
    fn completeness(&self, code: &str) -> Completeness;
    /// Returns where the word being completed starts, and the candidates. Both positions count code points.
    fn complete(&self, code: &str, cursor: usize) -> (usize, Vec<String>);
    /// Returns the code with ANSI colours.
    fn highlight(&self, code: &str) -> String;
    fn run(&self, code: &str) -> Outcome;
}

/// Runs until the input ends or a cell asks to exit, and returns the exit status.
pub fn run(shell: &Arc<dyn Shell>, banner: &str, history: Option<&Path>, has_colour: bool) -> Result<i32, Error> {
    if std::io::stdin().is_terminal() {
        terminal::run(shell, banner, history, has_colour)
    } else {
        Ok(piped::run(&**shell, std::io::stdin().lines())?)
    }
}
