//! Vector shape analysis: finds whether each value is uniform, linear or varying across the lanes, and where they diverge.
//!
//! A shape describes only the active lanes. So a variable that is set while some lanes are masked off is still uniform,
//! unless one of those will read its earlier value. In that case the `Set` is *blended* with that value.

use fixedbitset::FixedBitSet;
use rustc_hash::{FxHashMap, FxHashSet};

use super::live::Liveness;
use crate::analysis::effects::falls_through;
use crate::ir::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// It grows by this much with each lane, so only the first lane's value is kept.
    Linear(i64),
    /// It usually does, as an index does that may wrap round. That is worth testing before an access.
    Likely(i64),
    Varying,
}

use Shape::{Likely, Linear, Varying};

impl Shape {
    pub const UNIFORM: Shape = Linear(0);

    pub fn is_vector(self) -> bool {
        !matches!(self, Linear(_))
    }

    pub fn stride(self) -> Option<i64> {
        match self {
            Linear(stride) | Likely(stride) => Some(stride),
            Varying => None,
        }
    }

    fn loosened(self) -> Shape {
        self.stride().map_or(Varying, Likely)
    }

    /// The shape of a value that is one or the other in all lanes.
    fn join(self, other: Shape) -> Shape {
        match (self.stride(), other.stride()) {
            _ if self == other => self,
            (Some(a), Some(b)) if a == b || a == 0 || b == 0 => Likely(a | b),
            _ => Varying,
        }
    }

    fn combine(self, other: Shape, ty: Type, how: impl Fn(i64, i64) -> i64) -> Shape {
        let stride = self.stride().zip(other.stride()).map(|(a, b)| Const::new(ty, how(a, b) as u64).signed());
        stride.map_or(Varying, if self.is_vector() || other.is_vector() { Likely } else { Linear })
    }
}

#[derive(Default)]
pub struct Shapes {
    /// Of temporaries and variables. Any other is uniform.
    by_id: FxHashMap<u32, Shape>,
    /// The blocks and loops that some lanes may leave before others.
    split: FxHashSet<Label>,
    /// By address.
    blended: FxHashSet<usize>,
}

struct Walk<'a> {
    found: Shapes,
    liveness: &'a Liveness,
    /// The variables that waiting lanes will read.
    awaited: FixedBitSet,
    /// How many statements around this one may have lanes waiting in them, and how many each label has, with itself.
    divergences: usize,
    divergences_at: FxHashMap<Label, usize>,
    has_changed: bool,
}

impl Shapes {
    pub fn of(function: &Function, liveness: &Liveness, params: Shape) -> Shapes {
        let by_id = function.params.iter().map(|param| (param.id, params)).collect();
        let (found, (awaited, divergences, divergences_at)) =
            (Shapes { by_id, ..Shapes::default() }, Default::default());
        let mut walk = Walk { found, liveness, awaited, divergences, divergences_at, has_changed: true };
        while std::mem::take(&mut walk.has_changed) {
            walk.body(&function.body);
        }
        walk.found
    }

    pub fn of_id(&self, id: u32) -> Shape {
        self.by_id.get(&id).copied().unwrap_or(Shape::UNIFORM)
    }

    pub fn of_value(&self, value: Value) -> Shape {
        value.temp().map_or(Shape::UNIFORM, |temp| self.of_id(temp.id))
    }

    pub fn is_uniform(&self, value: Value) -> bool {
        self.of_value(value) == Shape::UNIFORM
    }

    pub fn is_split(&self, label: Label) -> bool {
        self.split.contains(&label)
    }

    pub fn is_blended(&self, inst: &Inst) -> bool {
        self.blended.contains(&std::ptr::from_ref(inst).addr())
    }

    fn result(&self, inst: &Inst, ty: Type) -> Shape {
        let arg = |index: usize| self.of_value(inst.args[index]);
        let uniform_if = |holds| if holds { Shape::UNIFORM } else { Varying };
        let scaled = |index: usize, factor: i64| arg(index).combine(Shape::UNIFORM, ty, |a, _| a.wrapping_mul(factor));
        match inst.op {
            Op::Id(Id::Global(0) | Id::Local(0) | Id::LocalLinear | Id::SubgroupLane) => Linear(1),
            Op::Get(var) => self.of_id(var.id),
            Op::Load(_) | Op::Atomic(Atomic::Load, ..) => uniform_if(arg(0) == Shape::UNIFORM),
            Op::Subgroup(Subgroup::Shuffle) => uniform_if(inst.args.iter().any(|&arg| self.is_uniform(arg))),
            Op::Subgroup(Subgroup::Combine(_, scan)) => uniform_if(scan == Scan::Reduce),
            Op::Atomic(..) | Op::Subgroup(Subgroup::Elect) => Varying,
            Op::Subgroup(_) => Shape::UNIFORM,
            _ if inst.args.iter().all(|&arg| self.is_uniform(arg)) => Shape::UNIFORM,
            _ if ty == Type::Bool || ty.is_float() || inst.args.iter().any(|arg| arg.ty().is_float()) => Varying,
            Op::Add if ty == Type::Ptr && inst.args[1].ty() == Type::I32 => Varying,
            Op::Add => arg(0).combine(arg(1), ty, i64::wrapping_add),
            Op::Sub => arg(0).combine(arg(1), ty, i64::wrapping_sub),
            Op::Mul if let Some(side) = inst.args.iter().position(|arg| arg.constant().is_some()) => {
                scaled(1 - side, inst.args[side].known().unwrap_or(0))
            }
            Op::Shl if let Some(count) = inst.args[1].known() => scaled(0, 1 << (count & i64::from(ty.bits() - 1))),
            Op::RangeItem if arg(2) == Shape::UNIFORM && arg(3) == Shape::UNIFORM => arg(0),
            Op::Bitcast | Op::Convert(_) if ty.bits() <= inst.args[0].ty().bits() => scaled(0, 1),
            Op::Convert(_) | Op::WrapIndex => arg(0).loosened(),
            Op::Select if arg(0) == Shape::UNIFORM => arg(1).join(arg(2)),
            Op::Select => arg(1).join(arg(2)).loosened(),
            Op::Min(_) | Op::Max(_) => arg(0).join(arg(1)).loosened(),
            _ => Varying,
        }
    }
}

impl Walk<'_> {
    fn body(&mut self, body: &[Stmt]) {
        for stmt in body {
            let differs = stmt.operands().iter().any(|&operand| !self.found.is_uniform(operand));
            match stmt {
                Stmt::Inst(inst) => self.inst(inst),
                Stmt::Exit(label) if self.divergences > self.divergences_at[label] => self.split(*label),
                Stmt::Exit(_) => {}
                Stmt::If { then, otherwise, .. } if differs => {
                    let [second, end] = self.liveness.beside_arms(stmt);
                    self.diverged(second, then);
                    let nothing = FixedBitSet::new();
                    self.diverged(if falls_through(then) { end } else { &nothing }, otherwise);
                }
                Stmt::If { .. } => stmt.bodies().for_each(|arm| self.body(arm)),
                Stmt::Block { label, body } | Stmt::Loop { label, body, .. } => {
                    if differs {
                        self.split(*label);
                    }
                    let is_split = self.found.is_split(*label);
                    self.divergences_at.insert(*label, self.divergences + usize::from(is_split));
                    if is_split { self.diverged(self.liveness.after(*label), body) } else { self.body(body) }
                }
            }
        }
    }

    fn split(&mut self, label: Label) {
        self.has_changed |= self.found.split.insert(label);
    }

    fn diverged(&mut self, awaited: &FixedBitSet, body: &[Stmt]) {
        let before = self.awaited.clone();
        self.awaited.union_with(awaited);
        self.divergences += 1;
        self.body(body);
        self.divergences -= 1;
        self.awaited = before;
    }

    fn inst(&mut self, inst: &Inst) {
        let Op::Set(var) = inst.op else {
            let shape = inst.results.first().map(|first| self.found.result(inst, first.ty));
            return self.found.by_id.extend(inst.results.iter().filter_map(|temp| Some((temp.id, shape?))));
        };
        let mut shape = self.found.of_value(inst.args[0]);
        if self.liveness.contains(&self.awaited, var) {
            self.found.blended.insert(std::ptr::from_ref(inst).addr());
            shape = shape.loosened();
        }
        let before = self.found.by_id.get(&var.id).copied();
        let joined = before.map_or(shape, |before| before.join(shape));
        self.has_changed |= before.is_some_and(|before| before != joined);
        self.found.by_id.insert(var.id, joined);
    }
}
