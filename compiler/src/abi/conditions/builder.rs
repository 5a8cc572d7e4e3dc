//! Builds expressions of a launch's inputs, and records the comparisons between them that a variant relies on.
//!
//! Arithmetic saturates, so a result at either end of the 64-bit range stands for an overflow.

use rustc_hash::FxHashMap;

use crate::abi::launch::Launch;
use crate::ir::{Builder, Const, Input, Origins, Type, Value, print};
use crate::limits;

/// Expressions share their parts, so the whole text of one can be exponentially long.
const SHOWN_OPERATIONS: u32 = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Node(pub(super) u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    Const(i64),
    Input(Input, Type),
    /// 1 if the arrays in two slots may share memory.
    Overlap(u16, u16),
    Binary(Binary, Node, Node),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    /// Rounds down. A divisor below 1 counts as 1.
    Div,
    Mod,
    Min,
    Max,
}

impl Binary {
    fn apply(self, a: i64, b: i64) -> i64 {
        match self {
            Binary::Add => a.saturating_add(b),
            Binary::Sub => a.saturating_sub(b),
            Binary::Mul => a.saturating_mul(b),
            Binary::Div => a.div_euclid(b.max(1)),
            Binary::Mod => a.rem_euclid(b.max(1)),
            Binary::Min => a.min(b),
            Binary::Max => a.max(b),
        }
    }
}

impl Expr {
    pub fn evaluate(self, launch: &Launch, value: impl Fn(Node) -> i64) -> i64 {
        match self {
            Expr::Const(constant) => constant,
            Expr::Input(input, ty) => Const::new(ty, launch.input(input).unwrap_or(0)).signed(),
            Expr::Overlap(a, b) => launch.overlap(a, b).into(),
            Expr::Binary(op, a, b) => op.apply(value(a), value(b)),
        }
    }
}

struct Entry {
    expr: Expr,
    sample: i64,
    /// The least and greatest value in any launch.
    range: (i64, i64),
}

pub struct ConditionBuilder<'a> {
    /// The launch being compiled for. The general variant has none, and can assume only what holds for every launch.
    pub sample: Option<&'a Launch>,
    entries: Vec<Entry>,
    index: FxHashMap<Expr, Node>,
    fixed: FxHashMap<Input, i64>,
    /// Each pair says `first <= second`. The variant is wrong for a launch in which one of them fails.
    pub(crate) required: Vec<(Node, Node)>,
    /// Pairs of the same kind. If one fails, the variant is still right, but a faster one could be compiled.
    pub(crate) preferred: Vec<(Node, Node)>,
}

#[derive(Clone, Copy)]
pub struct Checkpoint(usize, usize);

impl<'a> ConditionBuilder<'a> {
    pub fn new(sample: Option<&'a Launch>) -> Self {
        ConditionBuilder {
            sample,
            entries: Vec::new(),
            index: FxHashMap::default(),
            fixed: FxHashMap::default(),
            required: Vec::new(),
            preferred: Vec::new(),
        }
    }

    fn node(&mut self, expr: Expr, range: (i64, i64)) -> Node {
        let expr = if range.0 == range.1 { Expr::Const(range.0) } else { expr };
        *self.index.entry(expr).or_insert_with(|| {
            let sample =
                self.sample.map_or(0, |launch| expr.evaluate(launch, |node| self.entries[node.0 as usize].sample));
            self.entries.push(Entry { expr, sample, range });
            Node(self.entries.len() as u32 - 1)
        })
    }

    pub fn expr(&self, node: Node) -> Expr {
        self.entries[node.0 as usize].expr
    }

    pub fn range(&self, node: Node) -> (i64, i64) {
        self.entries[node.0 as usize].range
    }

    pub fn constant(&mut self, value: i64) -> Node {
        self.node(Expr::Const(value), (value, value))
    }

    /// The node for an input, if a [`Launch`] holds it.
    pub fn input(&mut self, input: Input, ty: Type) -> Option<Node> {
        let most = limits::EXTENT as i64;
        let range = match input {
            _ if let Some(value) = self.fixed(input) => (value, value),

            Input::Scalar(..) if ty == Type::I32 => (i32::MIN.into(), i32::MAX.into()),
            Input::Scalar(..) | Input::Address(_) | Input::Stride(..) => (i64::MIN, i64::MAX),
            Input::Extent(..) => (0, most),
            Input::GlobalSize(_) | Input::GroupCount(_) => (1, most),
            Input::LocalSize(_) => (1, 1 << 16),
            Input::LocalExtent(..) => (0, 1 << 24),
            _ => return None,
        };
        Some(self.node(Expr::Input(input, ty), range))
    }

    pub fn binary(&mut self, op: Binary, a: Node, b: Node) -> Node {
        let (x, y) = (self.range(a), self.range(b));
        match op {
            Binary::Add | Binary::Sub if y == (0, 0) => return a,
            Binary::Mul | Binary::Div if y == (1, 1) => return a,
            Binary::Add if x == (0, 0) => return b,
            // `(n - 1) + 1` is `n`, unless the difference saturated.
            Binary::Add
                if let Expr::Binary(Binary::Sub, whole, part) = self.expr(a)
                    && (part == b && x.0 > i64::MIN && x.1 < i64::MAX) =>
            {
                return whole;
            }

            Binary::Mul if x == (1, 1) => return b,
            Binary::Min | Binary::Max if a == b || x.1 <= y.0 => return if op == Binary::Min { a } else { b },
            Binary::Min | Binary::Max if y.1 <= x.0 => return if op == Binary::Min { b } else { a },
            _ => {}
        }
        let corners = [(x.0, y.0), (x.0, y.1), (x.1, y.0), (x.1, y.1)].map(|(a, b)| op.apply(a, b));
        let range = match op {
            Binary::Mod if x.0 != x.1 || y.0 != y.1 => (0, y.1.max(1) - 1),
            _ => corners.into_iter().fold((i64::MAX, i64::MIN), |(low, high), value| (low.min(value), high.max(value))),
        };
        self.node(Expr::Binary(op, a, b), range)
    }

    pub fn with(&mut self, op: Binary, a: Node, b: i64) -> Node {
        let b = self.constant(b);
        self.binary(op, a, b)
    }

    /// Whether `a <= b` may be relied on. If so, it is required of every launch.
    pub fn assume(&mut self, a: Node, b: Node) -> bool {
        if a == b || self.range(a).1 <= self.range(b).0 {
            return true;
        }
        let holds = self.sample.is_some() && self.entries[a.0 as usize].sample <= self.entries[b.0 as usize].sample;
        self.required.extend(holds.then_some((a, b)));
        holds
    }

    /// A constant that a node does not exceed in any launch of the variant. `round_up` leaves room above the sample's
    /// value, so that similar launches fit too.
    pub fn ceiling(&mut self, node: Node, round_up: impl Fn(i64) -> i64) -> i64 {
        let Entry { sample, range, .. } = self.entries[node.0 as usize];
        let most = round_up(if self.sample.is_some() { sample } else { range.1 }.max(0));
        let limit = self.constant(most);
        self.require(node, limit);
        most
    }

    /// Requires `a <= b` of every launch, whether or not the sample has it.
    pub fn require(&mut self, a: Node, b: Node) {
        if a != b && self.range(a).1 > self.range(b).0 {
            self.required.push((a, b));
        }
    }

    /// As `assume`. If the sample lacks the fact, a later launch that has it is also asked to compile its own variant.
    pub fn want(&mut self, a: Node, b: Node) -> bool {
        let holds = self.assume(a, b);
        if !holds && self.sample.is_some() && self.range(a).0 <= self.range(b).1 {
            let above = self.with(Binary::Add, b, 1);
            self.preferred.push((above, a));
        }
        holds
    }

    fn want_zero(&mut self, never_negative: Node) -> bool {
        let zero = self.constant(0);
        self.want(never_negative, zero)
    }

    /// Requires the sample's value of an input in every launch. No checkpoint may be open.
    pub fn fix(&mut self, input: Input, ty: Type) {
        let Some(node) = self.input(input, ty).filter(|_| self.sample.is_some()) else { return };
        let value = self.entries[node.0 as usize].sample;
        let constant = self.constant(value);
        self.require(node, constant);
        self.require(constant, node);
        self.fixed.insert(input, value);
    }

    /// The value of an input that has been fixed.
    pub fn fixed(&self, input: Input) -> Option<i64> {
        self.fixed.get(&input).copied()
    }

    /// An input as an operand, which is a constant if the input has been fixed.
    pub fn operand(&self, b: &mut Builder, input: Input) -> Value {
        self.fixed(input).map_or_else(|| b.input(input, Type::I64), Value::i64)
    }

    pub fn want_equal(&mut self, input: Input, value: i64) -> bool {
        let Some(node) = self.input(input, Type::I64) else { return false };
        let value = self.constant(value);
        self.all(|conditions| conditions.want(node, value) && conditions.want(value, node))
    }

    pub fn want_multiple(&mut self, input: Input, ty: Type, divisor: i64) -> bool {
        let remainder = self.input(input, ty).map(|node| self.with(Binary::Mod, node, divisor));
        remainder.is_some_and(|remainder| self.want_zero(remainder))
    }

    pub fn want_disjoint(&mut self, a: u16, b: u16) -> bool {
        let overlap = self.node(Expr::Overlap(a.min(b), a.max(b)), (0, 1));
        a != b && self.want_zero(overlap)
    }

    /// Whether no array of one set shares memory with one of the other.
    pub fn want_apart(&mut self, a: Origins, b: Origins) -> bool {
        !a.meets(b) && self.all(|conditions| a.slots().all(|a| b.slots().all(|b| conditions.want_disjoint(a, b))))
    }

    /// Whether the launch has at least this many work-items.
    pub fn want_items(&mut self, least: u64) -> bool {
        let sizes: Vec<_> = (0..3).filter_map(|axis| self.input(Input::GlobalSize(axis), Type::I64)).collect();
        let least = self.constant(least.min(i64::MAX as u64) as i64);
        let items = sizes.into_iter().reduce(|a, b| self.binary(Binary::Mul, a, b));
        items.is_some_and(|items| self.want(least, items))
    }

    /// Whether the grid is at least this long on an axis.
    pub fn want_length(&mut self, axis: u8, least: i64) -> bool {
        let least = self.constant(least);
        self.input(Input::GlobalSize(axis), Type::I64).is_some_and(|size| self.want(least, size))
    }

    /// Runs `test`, and drops the conditions that it added unless it succeeds.
    pub fn all(&mut self, test: impl FnOnce(&mut Self) -> bool) -> bool {
        let (before, holds) = (self.checkpoint(), test(self));
        if !holds {
            self.drop_required_since(before);
        }

        holds
    }

    /// An expression as text. `slot_names` are the names of the kernel's arguments.
    pub fn text(&self, node: Node, slot_names: &[String]) -> String {
        self.text_within(node, slot_names, &mut { SHOWN_OPERATIONS })
    }

    fn text_within(&self, node: Node, slot_names: &[String], operations: &mut u32) -> String {
        match self.expr(node) {
            Expr::Const(constant) => constant.to_string(),
            Expr::Input(input, _) => print::input_name(input, slot_names),
            Expr::Overlap(a, b) => format!("overlap({}, {})", slot_names[usize::from(a)], slot_names[usize::from(b)]),
            Expr::Binary(..) if *operations == 0 => "...".to_owned(),
            Expr::Binary(op, a, b) => {
                *operations -= 1;
                let [a, b] = [a, b].map(|operand| self.text_within(operand, slot_names, operations));
                format!("{}({a}, {b})", print::words(&op))
            }
        }
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint(self.required.len(), self.preferred.len())
    }

    /// For an optimisation that was given up. What it wanted is still preferred, so a later launch may get it.
    pub fn drop_required_since(&mut self, checkpoint: Checkpoint) {
        self.required.truncate(checkpoint.0);
    }

    /// For a fact that is not worth a variant of its own.
    pub fn drop_preferred_since(&mut self, checkpoint: Checkpoint) {
        self.preferred.truncate(checkpoint.1);
    }

    pub fn rewind(&mut self, checkpoint: Checkpoint) {
        self.drop_required_since(checkpoint);
        self.drop_preferred_since(checkpoint);
    }

    /// Whether a condition has been required since the checkpoint.
    pub fn has_required_since(&self, checkpoint: Checkpoint) -> bool {
        self.required.len() > checkpoint.0
    }
}
