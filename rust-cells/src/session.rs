//! One evcxr context, in which variables, items and crates last from cell to cell.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use crossbeam_channel::Receiver;
use evcxr::{CommandContext, EvalContextOutputs};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::arrays::{Array, Dependency};
use crate::{errors, say};

/// How long after a cell's end its last line of standard error may still arrive.
const STRAGGLING: Duration = Duration::from_millis(30);

/// evcxr passes on only whole lines. So these end theirs after all, with a mark that says to take the ending off.
const UNFINISHED_LINES: &str = r#"
macro_rules! print { ($($text:tt)*) => { println!("{}\u{1}", format_args!($($text)*)) } }
macro_rules! eprint { ($($text:tt)*) => { eprintln!("{}\u{1}", format_args!($($text)*)) } }
"#;
/// Megabytes of compiled crates that evcxr keeps for later sessions.
const CACHE: &str = ":cache 300";

#[derive(Deserialize)]
pub struct Request {
    /// All of the cell but the magic's own line.
    code: String,
    arrays: Vec<Array>,
    /// Where a panic may leave its message, since evcxr does not tell of one.
    panic_file: PathBuf,
}

pub struct Session {
    context: CommandContext,
    outputs: EvalContextOutputs,
    dependencies: HashSet<Dependency>,
}

fn forward(kind: &str, lines: &Receiver<String>, is_done: &Receiver<()>) {
    loop {
        match lines.recv_timeout(STRAGGLING) {
            Ok(line) => say(kind, line.strip_suffix('\u{1}').map_or_else(|| format!("{line}\n"), str::to_owned)),
            Err(error) if error.is_disconnected() || is_done.try_recv().is_err_and(|done| done.is_disconnected()) => {
                return;
            }
            Err(_) => {}
        }
    }
}

impl Session {
    pub fn start() -> Result<Session, String> {
        let (context, outputs) = CommandContext::new().map_err(|error| format!("evcxr did not start: {error}"))?;
        let mut session = Session { context, outputs, dependencies: HashSet::new() };
        session.execute(&format!("{CACHE}{UNFINISHED_LINES}"), "").map(|_| session)
    }

    /// Gives the cell's value by MIME type.
    pub fn run(&mut self, request: &Request) -> Result<Value, String> {
        let cell = format!("\n{}", request.code);
        for dependency in
            request.arrays.iter().map(Array::dependencies).collect::<Result<Vec<_>, _>>()?.into_iter().flatten()
        {
            if !self.dependencies.contains(dependency) {
                self.execute(&format!(":dep {dependency}"), "")?;
                self.dependencies.insert(dependency);
            }
        }
        // evcxr takes commands only ahead of all code, so they go first, and leave their lines blank.
        let is_preamble =
            |line: &&str| line.trim().is_empty() || line.starts_with(':') || line.trim().starts_with("//");
        let preamble: Vec<_> = cell.lines().take_while(is_preamble).collect();
        let code = cell.lines().skip(preamble.len()).collect::<Vec<_>>().join("\n");
        let has_commands = preamble.iter().any(|line| line.starts_with(':'));
        let shown = if has_commands { self.execute(&preamble.join("\n"), &cell)? } else { json!({}) };
        if code.is_empty() {
            return Ok(shown);
        }
        let hook = format!(
            "std::panic::set_hook(Box::new(|panic| {{ let (file, line) = panic.location().map_or((\"\", 0), |at| (at.file(), at.line())); \
             std::fs::write({:?}, format!(\"{{file}}\\n{{line}}\\n{{}}\", panic.payload_as_str().unwrap_or(\"\"))).ok(); }}));",
            request.panic_file
        );
        let bindings = request.arrays.iter().map(Array::binding).collect::<Result<String, _>>()?;
        std::fs::remove_file(&request.panic_file).ok();
        let value = self.execute(&format!("{hook}{bindings}{}{code}", "\n".repeat(preamble.len())), &cell)?;
        match std::fs::read_to_string(&request.panic_file) {
            Ok(record) => Err(errors::panic(&record, &self.context.last_source().unwrap_or_default(), &cell)),
            Err(_) => Ok(value),
        }
    }

    fn execute(&mut self, code: &str, cell: &str) -> Result<Value, String> {
        let (running, is_done) = crossbeam_channel::bounded(0);
        let outcome = std::thread::scope(|scope| {
            scope.spawn(|| forward("stdout", &self.outputs.stdout, &is_done));
            scope.spawn(|| forward("stderr", &self.outputs.stderr, &is_done));
            let outcome = self.context.execute(code);
            drop(running);
            outcome
        });
        outcome.map(|outputs| json!(outputs.content_by_mime_type)).map_err(|error| errors::describe(&error, cell))
    }
}
