//! Remarks on the lines of a kernel that cost more than they look, once launch conditions have been applied.

use rustc_hash::{FxHashMap, FxHashSet};

use super::varying::Varying;
use super::widen::WIDE_BYTES;
use crate::ir::*;
use crate::source::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Note {
    Double,
    /// A check remains, whose condition comes from memory.
    CheckOfData,
    /// A check remains that the shapes and scalars of the launch did not settle.
    CheckOfLaunch,
    Uncoalesced,
    Polled,
}

impl Note {
    pub fn text(self) -> &'static str {
        match self {
            Note::Double => "float64 arithmetic, which is slow on most GPUs",
            Note::CheckOfData => "a check remains, since it depends on a value read from memory",
            Note::CheckOfLaunch => "a check remains, since this launch's shapes and scalars do not prove it",
            Note::Uncoalesced => "uncoalesced: neighbouring work-items access elements that lie far apart",
            Note::Polled => "this loop may be long, so it looks for an interrupt now and then",
        }
    }
}

const FASTEST_AXIS: u8 = 1;
const LOADED: u8 = 2;
/// How far back through an address's operands its stride is followed.
const DEPTH: u32 = 10;

pub fn notes(function: &Function, short_loops: &FxHashSet<Label>) -> Vec<(Span, Note)> {
    let source = |inst: &Inst| match inst.op {
        Op::Id(Id::Global(0) | Id::Local(0)) => FASTEST_AXIS,
        Op::Load(_) | Op::Atomic(..) => LOADED,
        _ => 0,
    };
    let (varying, mut definitions, mut notes) =
        (Varying::of(function, &source, &|_| false), FxHashMap::default(), Vec::new());
    walk(&function.body, &mut |stmt| match stmt {
        Stmt::Loop { label, span, .. } if !short_loops.contains(label) => notes.push((*span, Note::Polled)),
        Stmt::Inst(inst) => {
            definitions.extend(inst.results.iter().map(|temp| (Value::from(*temp), inst)));
            let computes = matches!(inst.op, Op::Add | Op::Sub | Op::Mul | Op::FusableMul | Op::Math(_) | Op::Call(_));
            let note = match inst.op.access() {
                Some(Access { space: Space::Global(_), .. }) => {
                    is_spread(&definitions, &varying, inst.args[0], DEPTH).then_some(Note::Uncoalesced)
                }
                _ if matches!(inst.op, Op::Check(_)) && inst.args[0] != Value::FALSE => {
                    Some(if varying.mask(inst.args[0]) & LOADED == 0 { Note::CheckOfLaunch } else { Note::CheckOfData })
                }
                _ => (computes && inst.args.iter().any(|arg| arg.ty() == Type::F64)).then_some(Note::Double),
            };
            notes.extend(note.map(|note| (inst.span, note)));
        }
        _ => {}
    });
    notes
}

/// Whether the position on the fastest axis is multiplied by a stride, or by more than a wide access spans.
fn is_spread(definitions: &FxHashMap<Value, &Inst>, varying: &Varying, value: Value, depth: u32) -> bool {
    let Some(inst) = definitions.get(&value).filter(|_| depth > 0 && varying.mask(value) == FASTEST_AXIS) else {
        return false;
    };
    let is_large = |factor: &Value| match factor.known() {
        Some(factor) => factor.unsigned_abs() > WIDE_BYTES as u64,
        None => definitions.get(factor).is_some_and(|inst| matches!(inst.op, Op::Input(Input::Stride(..)))),
    };
    inst.op == Op::Mul && inst.args.iter().any(is_large)
        || matches!(inst.op, Op::Add | Op::Sub | Op::Mul)
            && inst.args.iter().any(|&arg| is_spread(definitions, varying, arg, depth - 1))
}
