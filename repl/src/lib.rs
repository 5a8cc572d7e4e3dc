//! The terminal front end, over a [`Shell`]. Input that is not a terminal is cut into cells and run with no prompts.

mod piped;
mod terminal;

use std::io::IsTerminal;
use std::path::Path;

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

pub trait Shell {
    fn execution_count(&self) -> u64;
    fn completeness(&self, code: &str) -> Completeness;
    /// Where the completed word starts, and the candidates. Both positions count code points.
    fn complete(&self, code: &str, cursor: usize) -> (usize, Vec<String>);
    fn run(&self, code: &str) -> Outcome;
}

/// Runs until the input ends or a cell asks to exit, and gives the exit status.
pub fn run(shell: &dyn Shell, banner: &str, history: Option<&Path>) -> Result<i32, Error> {
    if std::io::stdin().is_terminal() {
        terminal::run(shell, banner, history)
    } else {
        Ok(piped::run(shell, std::io::stdin().lines())?)
    }
}
