//! Checks the rules of the IR. The tests run it after every pass, so that a broken rule names the pass that broke it.
//!
//! It checks that:
//! - each temporary and label is defined once, and each id has one type;
//! - each operand is defined earlier, in the same body or one around it;
//! - each exit names a statement around it, and is the last of its body;
//! - the operands and results of each operation have the types that it takes;
//! - no operation remains that an earlier stage should have lowered.
//!
//! It does not check that a variable is set before it is read, since a path on which it is not may never be taken.

use rustc_hash::{FxHashMap, FxHashSet};

use super::*;

/// How far a function has been lowered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Typed,
    /// There are no checks, prints or polls.
    Control,
    /// Each operation is one that LLVM or the device has.
    Machine,
    /// As `Machine`, for the CPU. An access or a call may take a mask of lanes as a further operand.
    Vector,
}

type Verdict = Result<(), String>;

fn ensure(holds: bool, problem: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(problem()) }
}

/// Describes the first rule that the function breaks.
pub fn function(function: &Function, stage: Stage) -> Verdict {
    let (types, visible, labels) = Default::default();
    let mut verifier = Verifier { stage, id_count: function.ids.count, types, visible, labels };
    function.params.iter().try_for_each(|&param| verifier.define(param))?;
    verifier.statements(&function.body)?;
    function.results.iter().try_for_each(|&result| verifier.read(result))
}

struct Verifier {
    stage: Stage,
    id_count: u32,
    /// The type of each id that has been seen. A label has none.
    types: FxHashMap<u32, Option<Type>>,
    visible: FxHashSet<u32>,
    /// The statements around the current one.
    labels: Vec<Label>,
}

impl Verifier {
    fn introduce(&mut self, id: u32, ty: Option<Type>) -> Verdict {
        ensure(id < self.id_count, || format!("id {id} was never given out"))?;
        ensure(self.types.insert(id, ty).is_none(), || format!("id {id} is defined twice"))
    }

    fn define(&mut self, temp: Temp) -> Verdict {
        self.visible.insert(temp.id);
        self.introduce(temp.id, Some(temp.ty))
    }

    fn read(&self, value: Value) -> Verdict {
        let Some(temp) = value.temp() else { return Ok(()) };
        ensure(self.visible.contains(&temp.id), || format!("{temp:?} is used where it is not defined"))?;
        ensure(self.types[&temp.id] == Some(temp.ty), || format!("{temp:?} was defined with another type"))
    }

    fn statements(&mut self, body: &[Stmt]) -> Verdict {
        for (position, stmt) in body.iter().enumerate() {
            stmt.operands().iter().try_for_each(|&operand| self.read(operand))?;
            match stmt {
                Stmt::Inst(inst) => self.inst(inst)?,
                Stmt::Exit(label) => {
                    ensure(self.labels.contains(label), || format!("an exit names {label:?}, which is not around it"))?;
                    ensure(position + 1 == body.len(), || format!("a statement follows the exit to {label:?}"))?;
                }
                Stmt::If { condition, .. } => {
                    ensure(condition.ty() == Type::Bool, || format!("the condition {condition:?} is no bool"))?
                }
                Stmt::Loop { counter: Some((counter, count)), .. } => {
                    ensure(counter.ty.is_integer() && counter.ty == count.ty(), || {
                        format!("{counter:?} cannot count to {count:?}")
                    })?;
                }
                _ => {}
            }
            self.nested(stmt)?;
        }
        Ok(())
    }

    /// Checks the bodies of a statement. What they define is not visible afterwards.
    fn nested(&mut self, stmt: &Stmt) -> Verdict {
        let counter = if let Stmt::Loop { counter: Some((temp, _)), .. } = stmt { Some(*temp) } else { None };
        stmt.label().map_or(Ok(()), |label| self.introduce(label.0, None))?;
        counter.map_or(Ok(()), |counter| self.define(counter))?;
        self.labels.extend(stmt.label());
        for body in stmt.bodies() {
            self.statements(body)?;
            for temp in direct_insts(body).flat_map(|inst| &inst.results).chain(&counter) {
                self.visible.remove(&temp.id);
            }
        }
        self.labels.pop_if(|label| stmt.label() == Some(*label));
        Ok(())
    }

    fn inst(&mut self, inst: &Inst) -> Verdict {
        if let Op::Get(var) | Op::Set(var) = inst.op {
            let known = *self.types.entry(var.id).or_insert(Some(var.ty));
            ensure(known == Some(var.ty), || format!("{var:?} has two types"))?;
        }
        ensure(self.stage <= last_stage(&inst.op), || format!("{:?} was not lowered", inst.op))?;
        let mut operands: Vec<_> = inst.args.iter().map(|arg| arg.ty()).collect();
        let results: Vec<_> = inst.results.iter().map(|temp| temp.ty).collect();
        let is_masked = self.stage == Stage::Vector && matches!(inst.op, Op::Load(_) | Op::Store(_) | Op::Call(_));
        let fits = is_well_typed(&inst.op, &operands, &results)
            || is_masked && operands.pop() == Some(Type::Bool) && is_well_typed(&inst.op, &operands, &results);
        ensure(fits, || format!("{:?} cannot take {:?} and give {results:?}", inst.op, inst.args))?;
        inst.results.iter().try_for_each(|&temp| self.define(temp))
    }
}

/// The last stage in which an operation may appear.
fn last_stage(op: &Op) -> Stage {
    match op {
        Op::Check(_)
        | Op::Guard
        | Op::Fault(_)
        | Op::Print(_)
        | Op::Poll
        | Op::Spend
        | Op::Declare(..)
        | Op::Run(..)
        | Op::LoadIf(_)
        | Op::Library(_) => Stage::Typed,
        Op::FusableMul | Op::Div(Sign::Signed) | Op::Mod(_) | Op::WrapIndex | Op::RangeLength | Op::RangeItem => {
            Stage::Control
        }
        Op::Hint
        | Op::Within
        | Op::Aligned
        | Op::MayOverlap(..)
        | Op::Opaque
        | Op::Id(Id::Global(_) | Id::Group(_) | Id::Repeat) => Stage::Control,
        _ => Stage::Vector,
    }
}

fn is_well_typed(op: &Op, operands: &[Type], results: &[Type]) -> bool {
    use Type::{Bool, I32, I64, Ptr};
    let all = |types: &[Type], ty: Type| types.iter().all(|&other| other == ty);
    let takes = |count: usize, ty: Type| operands.len() == count && all(operands, ty);
    // On the CPU, a shared or private array has an address in the end.
    let is_place = |ty: Type, access: &Access| ty == Ptr || access.space.alloc().is_some() && ty.is_integer();
    match (op, operands, results) {
        (Op::Add, [Ptr, offset], [Ptr]) => offset.is_integer(),
        (Op::Add | Op::Sub | Op::Mul, _, &[ty]) => takes(2, ty) && (ty.is_integer() || ty.is_float()),
        (Op::FusableMul, _, &[ty]) => takes(2, ty) && ty.is_float(),
        (Op::Div(_) | Op::Mod(_) | Op::Min(_) | Op::Max(_) | Op::Shl | Op::Shr(_) | Op::WrapIndex, _, &[ty]) => {
            takes(2, ty) && ty.is_integer()
        }
        (Op::And | Op::Or | Op::Xor, _, &[ty]) => takes(2, ty) && (ty.is_integer() || ty == Bool),
        (Op::Aligned, [Ptr, I64], [Ptr]) | (Op::Guard, [Bool], []) | (Op::Fault(_), [I64, I64, I64, ..], []) => true,
        (Op::RangeLength | Op::Within, _, &[ty]) => takes(3, ty) && ty.is_integer(),
        (Op::RangeItem, _, &[ty]) => takes(4, ty) && ty.is_integer(),
        (Op::Compare(..), [a, b], [Bool]) => a == b,
        (Op::Select, [Bool, a, b], [ty]) => a == ty && b == ty,
        (Op::Convert(_), [from], [to]) => [from, to].iter().all(|ty| ty.is_integer() || ty.is_float()),
        (Op::Bitcast, [from], [to]) => from.bits() == to.bits(),
        (Op::Math(_) | Op::Opaque, [_, ..], &[ty]) => all(operands, ty),
        (Op::Observe, [a], [result]) => a == result,
        (Op::Hint | Op::Likely, [Bool], [Bool]) | (Op::MayOverlap(..), [], [Bool]) => true,
        (Op::Input(_), [], [_]) | (Op::Id(_), [], [I32 | I64]) => true,
        (Op::Get(var), [], [ty]) | (Op::Set(var), [ty], []) => var.ty == *ty,
        (Op::Load(access), &[place], [_, ..]) => is_place(place, access) && all(results, access.storage.register()),
        (Op::LoadIf(access), [Ptr, Bool], [_, ..]) => all(results, access.storage.register()),
        (Op::Run(access, _), [Ptr, I64, I32, Bool, values @ ..], _) => {
            values.is_empty() != results.is_empty() && all(&[values, results].concat(), access.storage.register())
        }
        (Op::Matrix(..), [I32, I32, values @ ..], [_, ..]) => values.starts_with(results),
        (Op::Store(access), &[place, _, ..], []) => {
            is_place(place, access) && all(&operands[1..], access.storage.register())
        }
        (Op::Atomic(_, access, _), &[place, ref values @ ..], [] | [_]) => {
            is_place(place, access) && all(&[values, results].concat(), access.storage.register())
        }
        (Op::Subgroup(Subgroup::Elect), [], [Bool]) | (Op::Subgroup(Subgroup::Any | Subgroup::All), [Bool], [Bool]) => {
            true
        }
        (Op::Subgroup(Subgroup::Ballot), [Bool], [I32, I32, I32, I32] | [I64]) => true,
        (Op::Subgroup(Subgroup::Shuffle), [value, I32], [ty]) | (Op::Subgroup(_), [value], [ty]) => value == ty,
        (Op::Call(routine) | Op::Library(routine), ..) => {
            let callee = &routine.function;
            callee.params.iter().map(|param| param.ty).eq(operands.iter().copied())
                && callee.results.iter().map(|result| result.ty()).eq(results.iter().copied())
        }
        (Op::Check(_), [Bool, ..], []) | (Op::Spend, [I32], []) | (Op::Prefetch, [Ptr], []) | (Op::Keep, [_], []) => {
            true
        }
        (Op::Fence(_) | Op::Barrier(_) | Op::Subgroup(Subgroup::Barrier) | Op::Poll | Op::Yield, [], []) => true,
        (Op::Print(_) | Op::Declare(..) | Op::Watch(_) | Op::Resume(_), _, []) => true,
        _ => false,
    }
}
