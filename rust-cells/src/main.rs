//! The executable behind `%%rust`. It runs cells in evcxr, one for each line of JSON on standard input.
//!
//! It answers each with lines of JSON: any number of `stdout` and `stderr`, and then one `value` or `error`. It must
//! lead a process group, and SIGINT to that group ends the running cell.

mod arrays;
mod errors;
mod session;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use rustix::process::{Signal, kill_current_process_group};
use serde_json::{Value, json};

use session::Session;

/// How long a cell has to end, and its files to be removed, once the input has closed.
const GRACE: Duration = Duration::from_secs(2);

fn say(kind: &str, content: impl Into<Value>) {
    println!("{}", json!({kind: content.into()}));
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    evcxr::runtime_hook();
    // Unlike an ignored signal, a handled one still ends the programs that this one starts.
    signal_hook::flag::register(signal_hook::consts::SIGINT, Arc::new(AtomicBool::new(false)))?;
    let (sender, requests) = crossbeam_channel::unbounded();
    std::thread::spawn(move || {
        std::io::stdin().lines().map_while(Result::ok).for_each(|line| drop(sender.send(line)));
        drop(sender);
        kill_current_process_group(Signal::INT).ok();
        std::thread::sleep(GRACE);
        kill_current_process_group(Signal::KILL).ok();
    });
    let mut session = None;
    for line in requests {
        let request = serde_json::from_str(&line)?;
        let outcome = match &mut session {
            Some(session) => Session::run(session, &request),
            None => Session::start().and_then(|started| session.insert(started).run(&request)),
        };
        outcome.map_or_else(|error| say("error", error), |value| say("value", value));
    }
    Ok(())
}
