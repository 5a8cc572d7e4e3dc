//! Remarks on the lines of a kernel that cost more than they look, once launch conditions have been applied.

use rustc_hash::FxHashSet;

use super::affine::{Affine, Step};
use super::uniformity::Uniformity;
use crate::abi::target::{Target, WIDE_BYTES};
use crate::ir::*;
use crate::source::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Remark {
    Double,
    /// A check remains, whose condition comes from memory.
    CheckOfData,
    /// A check remains that the shapes and scalars of the launch did not prove.
    CheckOfLaunch,
    Uncoalesced,
    Polled,
}

impl Remark {
    pub fn text(self) -> &'static str {
        match self {
            Remark::Double => "float64 arithmetic, which is slow on most GPUs",
            Remark::CheckOfData => "a check remains, since it depends on a value read from memory",
            Remark::CheckOfLaunch => "a check remains, since this launch's shapes and scalars do not prove it",
            Remark::Uncoalesced => "uncoalesced: neighbouring work-items access elements that lie far apart",
            Remark::Polled => "this loop may be long, so it looks for an interrupt now and then",
        }
    }
}

const FASTEST_AXIS: u8 = 1;
const LOADED: u8 = 2;

pub fn remarks(function: &Function, short_loops: &FxHashSet<Label>, target: &Target) -> Vec<(Span, Remark)> {
    let source = |inst: &Inst| match inst.op {
        Op::Id(Id::Global(0) | Id::Local(0)) => FASTEST_AXIS,
        Op::Load(_) | Op::Atomic(..) => LOADED,
        _ => 0,
    };
    let uniformity = Uniformity::of(function, &source, &|_| false);
    let (mut affine, mut remarks) = (Affine::along(0, function, &uniformity), Vec::new());
    // A stride that is not constant is that of a row, since contiguous ones have been made constants.
    let is_spread = |step: Step| step.known().is_none_or(|step| step.unsigned_abs() > WIDE_BYTES as u64);
    walk(&function.body, &mut |stmt| match stmt {
        Stmt::Loop { label, span, .. } if !short_loops.contains(label) => remarks.push((*span, Remark::Polled)),
        Stmt::Inst(inst) => {
            let computes = matches!(inst.op, Op::Add | Op::Sub | Op::Mul | Op::FusableMul | Op::Math(_) | Op::Call(_));
            let remark = match inst.op.access() {
                Some(Access { space: Space::Global(_), .. }) => {
                    affine.step(inst.args[0]).is_some_and(is_spread).then_some(Remark::Uncoalesced)
                }
                _ if matches!(inst.op, Op::Check(_)) && inst.args[0] != Value::FALSE => {
                    Some(if uniformity.mask(inst.args[0]) & LOADED == 0 {
                        Remark::CheckOfLaunch
                    } else {
                        Remark::CheckOfData
                    })
                }
                _ => (computes && target.cpu.is_none() && inst.args.iter().any(|arg| arg.ty() == Type::F64))
                    .then_some(Remark::Double),
            };
            remarks.extend(remark.map(|remark| (inst.span, remark)));
        }
        _ => {}
    });
    remarks
}
