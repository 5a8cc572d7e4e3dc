//! The terminal front end, over a [`Shell`]. Input that is not a terminal is cut into cells and run with no prompts.

mod keys;
mod piped;
mod terminal;

use std::io::IsTerminal;
use std::path::Path;
use std::sync::Arc;

pub use rustyline::error::ReadlineError as Error;

pub enum Completeness {
    /// Whole, or past mending by more lines.
    Ready,
    /// The next line should be indented by this much.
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
    /// Where the completed word starts, and the candidates. Both positions count code points.
    fn complete(&self, code: &str, cursor: usize) -> (usize, Vec<String>);
    /// The same text, with a terminal's colours.
    fn highlight(&self, code: &str) -> String;
    fn run(&self, code: &str) -> Outcome;
}

/// Runs until the input ends or a cell asks to exit, and gives the exit status.
pub fn run(shell: &Arc<dyn Shell>, banner: &str, history: Option<&Path>, has_colour: bool) -> Result<i32, Error> {
    if std::io::stdin().is_terminal() {
        terminal::run(shell, banner, history, has_colour)
    } else {
        Ok(piped::run(&**shell, std::io::stdin().lines())?)
    }
}
