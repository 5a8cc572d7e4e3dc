//! The typed IR: structured statements over machine values.
//!
//! Every pass may assume, and must keep, these rules:
//! - A [`Temp`] is defined once, and is used only later in the same body or in bodies nested there.
//!   Values leave a body, or pass to the next iteration, through a [`Var`].
//! - An `Exit` names an enclosing statement, and is the last of its body.
//! - Pure operations are total, so they may run for a work-item that has failed a check.

mod allocations;
mod build;
pub mod dtype;
mod eval;
mod message;
mod op;
pub mod print;
mod rewrite;
mod tiles;
pub mod verify;

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

pub use allocations::{AllocationInfo, Allocations};
pub use build::{Builder, fold};
pub use eval::{evaluate, evaluate_call, evaluate_within};
pub use message::{Conversion, Exception, Handle, Message, Piece};
pub use op::*;
pub use rewrite::Renaming;
pub use tiles::{Fragments, MatrixProduct, Run, RunKind};

use crate::source::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Bool,
    I32,
    I64,
    F32,
    F64,
    /// An address in global memory.
    Ptr,
}

impl Type {
    pub fn is_float(self) -> bool {
        matches!(self, Type::F32 | Type::F64)
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Type::I32 | Type::I64)
    }

    pub fn bits(self) -> u32 {
        match self {
            Type::Bool => 1,
            Type::I32 | Type::F32 => 32,
            Type::I64 | Type::F64 | Type::Ptr => 64,
        }
    }

    /// The integer type of the same width.
    pub fn integer(self) -> Type {
        if self.bits() == 64 { Type::I64 } else { Type::I32 }
    }

    pub fn name(self) -> &'static str {
        match self {
            Type::Bool => "i1",
            Type::I32 => "i32",
            Type::I64 => "i64",
            Type::F32 => "f32",
            Type::F64 => "f64",
            Type::Ptr => "ptr",
        }
    }
}

/// A constant. The bits above its type's width are zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Const {
    pub ty: Type,
    pub bits: u64,
}

impl Const {
    pub fn new(ty: Type, bits: u64) -> Const {
        Const { ty, bits: bits & u64::MAX >> (64 - ty.bits()) }
    }

    pub fn from_float(ty: Type, value: f64) -> Const {
        Const { ty, bits: if ty == Type::F32 { (value as f32).to_bits().into() } else { value.to_bits() } }
    }

    pub fn signed(self) -> i64 {
        if self.ty == Type::I32 { (self.bits as i32).into() } else { self.bits as i64 }
    }

    pub fn integer(self, sign: Sign) -> i128 {
        if sign == Sign::Signed { self.signed().into() } else { self.bits.into() }
    }

    pub fn float(self) -> f64 {
        if self.ty == Type::F32 { f32::from_bits(self.bits as u32).into() } else { f64::from_bits(self.bits) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Temp {
    pub id: u32,
    pub ty: Type,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Var {
    pub id: u32,
    pub ty: Type,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    Const(Const),
    Temp(Temp),
}

impl Value {
    pub const TRUE: Value = Value::Const(Const { ty: Type::Bool, bits: 1 });
    pub const FALSE: Value = Value::Const(Const { ty: Type::Bool, bits: 0 });

    pub fn integer(ty: Type, value: i64) -> Value {
        Value::Const(Const::new(ty, value as u64))
    }

    pub fn i64(value: i64) -> Value {
        Value::integer(Type::I64, value)
    }

    pub fn i32(value: i32) -> Value {
        Value::integer(Type::I32, value.into())
    }

    pub fn float(ty: Type, value: f64) -> Value {
        Value::Const(Const::from_float(ty, value))
    }

    pub fn bool(value: bool) -> Value {
        if value { Value::TRUE } else { Value::FALSE }
    }

    pub fn zero(ty: Type) -> Value {
        Value::Const(Const { ty, bits: 0 })
    }

    pub fn ty(self) -> Type {
        match self {
            Value::Const(constant) => constant.ty,
            Value::Temp(temp) => temp.ty,
        }
    }

    pub fn constant(self) -> Option<Const> {
        match self {
            Value::Const(constant) => Some(constant),
            Value::Temp(_) => None,
        }
    }

    /// The value of a constant integer, taken as signed.
    pub fn known(self) -> Option<i64> {
        self.constant().map(Const::signed)
    }

    pub fn temp(self) -> Option<Temp> {
        match self {
            Value::Const(_) => None,
            Value::Temp(temp) => Some(temp),
        }
    }
}

impl From<Temp> for Value {
    fn from(temp: Temp) -> Value {
        Value::Temp(temp)
    }
}

pub type Values = SmallVec<[Value; 3]>;
pub type Body = Vec<Stmt>;

#[derive(Clone, Debug)]
pub struct Inst {
    pub op: Op,
    pub args: Values,
    pub results: SmallVec<[Temp; 1]>,
    pub span: Span,
}

impl Inst {
    /// Makes the result a copy of a value.
    pub fn become_copy(&mut self, value: Value) {
        (self.op, self.args) = (Op::Bitcast, [value][..].into());
    }
}

#[derive(Clone, Debug)]
pub enum Stmt {
    Inst(Inst),
    If {
        condition: Value,
        then: Body,
        otherwise: Body,
        span: Span,
    },
    Block {
        label: Label,
        body: Body,
    },
    /// Repeats until an `Exit`, or, with a counter, for each value from 0 below its signed count.
    Loop {
        label: Label,
        counter: Option<(Temp, Value)>,
        body: Body,
        span: Span,
    },
    /// Continues after the statement with this label.
    Exit(Label),
}

impl Stmt {
    pub fn bodies(&self) -> impl Iterator<Item = &Body> {
        let (first, second) = match self {
            Stmt::If { then, otherwise, .. } => (Some(then), Some(otherwise)),
            Stmt::Block { body, .. } | Stmt::Loop { body, .. } => (Some(body), None),
            Stmt::Inst(_) | Stmt::Exit(_) => (None, None),
        };
        first.into_iter().chain(second)
    }

    pub fn bodies_mut(&mut self) -> impl Iterator<Item = &mut Body> {
        let (first, second) = match self {
            Stmt::If { then, otherwise, .. } => (Some(then), Some(otherwise)),
            Stmt::Block { body, .. } | Stmt::Loop { body, .. } => (Some(body), None),
            Stmt::Inst(_) | Stmt::Exit(_) => (None, None),
        };
        first.into_iter().chain(second)
    }

    /// The values that this statement itself reads, apart from those in its bodies.
    pub fn operands(&self) -> &[Value] {
        match self {
            Stmt::Inst(inst) => &inst.args,
            Stmt::If { condition: value, .. } | Stmt::Loop { counter: Some((_, value)), .. } => {
                std::slice::from_ref(value)
            }
            _ => &[],
        }
    }

    pub fn operands_mut(&mut self) -> &mut [Value] {
        match self {
            Stmt::Inst(inst) => &mut inst.args,
            Stmt::If { condition: value, .. } | Stmt::Loop { counter: Some((_, value)), .. } => {
                std::slice::from_mut(value)
            }
            _ => &mut [],
        }
    }

    pub fn label(&self) -> Option<Label> {
        match self {
            Stmt::Block { label, .. } | Stmt::Loop { label, .. } => Some(*label),
            _ => None,
        }
    }
}

/// Visits every statement, each before those nested in it.
pub fn walk<'a>(body: &'a [Stmt], visit: &mut impl FnMut(&'a Stmt)) {
    for stmt in body {
        visit(stmt);
        stmt.bodies().for_each(|body| walk(body, visit));
    }
}

pub fn walk_mut(body: &mut [Stmt], visit: &mut impl FnMut(&mut Stmt)) {
    for stmt in body {
        visit(stmt);
        stmt.bodies_mut().for_each(|body| walk_mut(body, visit));
    }
}

pub fn walk_insts<'a>(body: &'a [Stmt], visit: &mut impl FnMut(&'a Inst)) {
    walk(body, &mut |stmt| {
        if let Stmt::Inst(inst) = stmt {
            visit(inst);
        }
    });
}

pub fn walk_insts_mut(body: &mut [Stmt], visit: &mut impl FnMut(&mut Inst)) {
    walk_mut(body, &mut |stmt| {
        if let Stmt::Inst(inst) = stmt {
            visit(inst);
        }
    });
}

/// The instructions of a body, without those of the bodies within it.
pub fn direct_insts(body: &[Stmt]) -> impl DoubleEndedIterator<Item = &Inst> {
    body.iter().filter_map(|stmt| if let Stmt::Inst(inst) = stmt { Some(inst) } else { None })
}

pub fn any_stmt(body: &[Stmt], test: &impl Fn(&Stmt) -> bool) -> bool {
    body.iter().any(|stmt| test(stmt) || stmt.bodies().any(|body| any_stmt(body, test)))
}

pub fn any_op(body: &[Stmt], test: impl Fn(&Op) -> bool) -> bool {
    any_stmt(body, &|stmt| matches!(stmt, Stmt::Inst(inst) if test(&inst.op)))
}

/// The variables that a body may set.
pub fn assigned(body: &[Stmt]) -> Vec<Var> {
    let mut vars = Vec::new();
    walk_insts(body, &mut |inst| {
        if let Op::Set(var) = inst.op {
            vars.push(var);
        }
    });
    vars.sort_unstable_by_key(|var| var.id);
    vars.dedup();
    vars
}

/// The values that some statement reads.
pub fn used_values(body: &[Stmt]) -> FxHashSet<Value> {
    let mut used = FxHashSet::default();
    walk(body, &mut |stmt| used.extend(stmt.operands().iter().copied()));
    used
}

/// The instruction that defines each temporary, by id.
pub fn definitions(body: &[Stmt]) -> FxHashMap<u32, Inst> {
    let mut definitions = FxHashMap::default();
    walk_insts(body, &mut |inst| definitions.extend(inst.results.iter().map(|temp| (temp.id, inst.clone()))));
    definitions
}

/// Gives out the ids of one function's temporaries, variables and labels, and keeps the user's names for them.
#[derive(Clone, Debug, Default)]
pub struct Ids {
    pub count: u32,
    pub names: FxHashMap<u32, Arc<str>>,
}

#[derive(Clone, Debug, Default)]
pub struct Function {
    pub name: String,
    pub params: Vec<Temp>,
    pub body: Body,
    pub results: Vec<Value>,
    pub ids: Ids,
}

/// A finished function that others call.
#[derive(Debug)]
pub struct Routine {
    pub function: Function,
    /// Whether the results depend on the arguments alone, and nothing else happens.
    pub pure: bool,
    /// Operations, with those of its callees.
    pub size: usize,
    /// Float operations as the user would count them, so that a function of the library is one.
    pub flops: u32,
    /// Whether it stays a function of its own down to SPIR-V.
    pub outlined: bool,
    /// The operation that it implements, which is quicker to evaluate on the host.
    pub meaning: Option<Op>,
    /// Whether the host's evaluator and every device give the same bits.
    pub is_exact: bool,
    /// See [`crate::passes::fast_path::path`].
    pub fast_path: Option<Function>,
}

/// Shared data that is compared by identity.
#[derive(Debug)]
pub struct Shared<T>(pub Arc<T>);

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Shared(self.0.clone())
    }
}

impl<T> PartialEq for Shared<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T> Eq for Shared<T> {}

impl<T> Hash for Shared<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl<T> std::ops::Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}
