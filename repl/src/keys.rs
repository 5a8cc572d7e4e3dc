//! The keys that edit a block of code: Enter, which indents or runs, and Backspace, which dedents.

use std::sync::Arc;

use rustyline::{Cmd, ConditionalEventHandler, Event, EventContext, Movement, RepeatCount};

use crate::{Completeness, Shell};

pub const INDENT: &str = "    ";

pub fn current_line(before_cursor: &str) -> &str {
    before_cursor.rsplit('\n').next().unwrap_or("")
}

pub struct Enter(pub Arc<dyn Shell>);

impl ConditionalEventHandler for Enter {
    fn handle(&self, _: &Event, _: RepeatCount, _: bool, context: &EventContext) -> Option<Cmd> {
        let (before, after) = context.line().split_at(context.pos());
        // Always accept a first line. If it opens a block, `read_cell` reopens it for editing below the prompt.
        if !context.line().contains('\n') {
            return Some(Cmd::AcceptLine);
        }
        let own = current_line(before);
        let width = match self.0.completeness(before) {
            Completeness::Unfinished(width) => width,
            Completeness::Ready if after.trim().is_empty() => return Some(Cmd::AcceptLine),
            Completeness::Ready => own.len() - own.trim_start().len(),
        };
        Some(Cmd::Insert(1, format!("\n{}", " ".repeat(width))))
    }
}

pub struct Backspace;

impl ConditionalEventHandler for Backspace {
    fn handle(&self, _: &Event, _: RepeatCount, _: bool, context: &EventContext) -> Option<Cmd> {
        let own = current_line(&context.line()[..context.pos()]);
        let is_indentation = !own.is_empty() && own.bytes().all(|byte| byte == b' ');
        (is_indentation && own.len().is_multiple_of(INDENT.len())).then_some(Cmd::Dedent(Movement::WholeLine))
    }
}
