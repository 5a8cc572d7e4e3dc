//! Control-flow joins. Finds a common type for each live variable, and builds the phi that merges its values.
//!
//! The IR has no phi instruction, so a [`Phi`] is a set of IR variables that each incoming edge writes and the join
//! reads. The types are known only after every edge has been typed, so each edge ends in an empty block that is filled
//! in later.
//!
//! A *pattern* is a [`Val`] in which each leaf that differs between the edges is replaced by a [`varying`] placeholder.
//! Only those leaves need an IR variable. The others, constants included, pass through the join unchanged.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::effects::Owner;
use super::value::{Enum, Lazy, Number, Tag, Val, View};
use super::{Res, Scope, Stop};
use crate::ir::{Label, Space, Stmt, Temp, Type, Value, Var};
use crate::source::Span;
use crate::syntax::{Symbol, SymbolSet};
use crate::typed::{Annotation, Promoted};

/// The state of one of the user's local variables.
#[derive(Clone, PartialEq)]
pub struct Binding {
    pub val: Val,
    /// Whether the variable has been assigned on the path that was taken.
    pub defined: Value,
}

/// A control-flow edge into a join, with the state of the variables along it.
pub struct Edge {
    /// An empty block at the end of the edge. It later receives the conversions and the writes to the phis.
    pub fixup: Label,
    pub locals: Vec<Option<Binding>>,
    pub value: Val,
    pub span: Span,
}

/// Which kind of join this is, for liveness and for the simulator.
#[derive(Clone, Copy)]
pub enum JoinPoint {
    After(Span),
    Header(Span),
    Value(Span),
    Return,
}

const VARYING: u32 = u32::MAX;

pub fn varying(ty: Type) -> Value {
    Temp { id: VARYING, ty }.into()
}

fn is_varying(value: Value) -> bool {
    value.temp().is_some_and(|temp| temp.id == VARYING)
}

fn common(a: Value, b: Value) -> Value {
    if a == b { a } else { varying(a.ty()) }
}

fn all_common(a: &[Value], b: &[Value]) -> Vec<Value> {
    a.iter().zip(b).map(|(&a, &b)| common(a, b)).collect()
}

impl Promoted {
    pub(super) fn of(val: &Val) -> Promoted {
        match val {
            Val::Number(number) => Promoted::Number(number.ty),
            Val::Compound(Tag::Tuple(_) | Tag::Struct(_), items) => {
                Promoted::Tuple(items.iter().map(Promoted::of).collect())
            }
            _ => Promoted::Unchanged,
        }
    }
}

impl Binding {
    pub fn of(val: Val) -> Binding {
        Binding { val, defined: Value::TRUE }
    }

    fn map(&self, f: &mut impl FnMut(Value) -> Value) -> Binding {
        Binding { val: self.val.map(f), defined: f(self.defined) }
    }

    fn leaves(&self) -> impl Iterator<Item = Value> + use<> {
        self.val.leaves().into_iter().chain([self.defined])
    }

    /// Marks as varying each leaf whose id is `first_id` or later, since it is out of scope at the join.
    pub fn pattern(&self, first_id: u32) -> Binding {
        self.map(&mut |value| {
            if value.temp().is_some_and(|temp| temp.id >= first_id) { varying(value.ty()) } else { value }
        })
    }
}

/// Merges one value at a join. It has an IR variable for each varying leaf of its pattern.
pub struct Phi {
    pub pattern: Binding,
    vars: Vec<Var>,
}

impl Scope<'_, '_> {
    /// Ends the current path with an edge that carries `value`.
    pub(super) fn edge(&mut self, value: Val) -> Edge {
        let fixup = self.b.label();
        self.b.body.push(Stmt::Block { label: fixup, body: Vec::new() });
        Edge { fixup, locals: self.locals.clone(), value, span: self.b.span }
    }

    /// Types the two arms of a branch, and joins their values and variables. A constant condition types only one arm.
    pub(super) fn fork(
        &mut self,
        condition: Value,
        point: JoinPoint,
        then: impl FnOnce(&mut Self) -> Res<Val>,
        otherwise: impl FnOnce(&mut Self) -> Res<Val>,
    ) -> Res<Val> {
        match condition {
            Value::TRUE => return then(self),
            Value::FALSE => return otherwise(self),
            _ => {}
        }
        let first_id = self.b.ids.count;
        let before = self.locals.clone();
        let (then, first) = self.nested(|this| then(this).map(|value| this.edge(value)))?;
        self.locals = before;
        let (otherwise, second) = self.nested(|this| otherwise(this).map(|value| this.edge(value)))?;
        self.b.branch(condition, then, otherwise);
        self.join(first.into_iter().chain(second).collect(), first_id, point)
    }

    /// One of two values, in their common type.
    pub(super) fn choose(&mut self, condition: Value, a: Val, b: Val) -> Res<Val> {
        let span = self.b.span;
        let chosen = self.fork(condition, JoinPoint::Value(span), |_| Ok(a.clone()), |_| Ok(b.clone()))?;
        // The type must not depend on whether the condition happens to be constant.
        match self.unify(&a, &b) {
            Some(pattern) => self.coerce(&chosen, &pattern),
            None => Ok(chosen),
        }
    }

    pub(super) fn live_at(&self, point: JoinPoint) -> Vec<Symbol> {
        let listed = |set: Option<&SymbolSet>| set.into_iter().flat_map(SymbolSet::ones).collect();
        match point {
            JoinPoint::After(span) => listed(self.def.liveness.after.get(&span.start)),
            JoinPoint::Header(span) => listed(self.def.liveness.at_header.get(&span.start)),
            JoinPoint::Value(_) => (0..self.locals.len()).collect(),
            JoinPoint::Return => Vec::new(),
        }
    }

    /// Continues typing where `edges` meet. Temporaries from `first_id` on are out of scope there.
    pub(super) fn join(&mut self, edges: Vec<Edge>, first_id: u32, point: JoinPoint) -> Res<Val> {
        if edges.is_empty() {
            return Err(Stop::Diverged);
        }
        self.locals.fill(None);
        for symbol in self.live_at(point) {
            let incoming: Vec<_> = edges.iter().map(|edge| (edge, edge.locals[symbol].as_ref())).collect();
            self.locals[symbol] = self.join_one(&incoming, first_id, Some(symbol), point)?;
        }
        let values: Vec<_> = edges.iter().map(|edge| Binding::of(edge.value.clone())).collect();
        let incoming: Vec<_> = edges.iter().zip(values.iter().map(Some)).collect();
        Ok(self.join_one(&incoming, first_id, None, point)?.map_or(Val::None, |binding| binding.val))
    }

    fn join_one(
        &mut self,
        incoming: &[(&Edge, Option<&Binding>)],
        first_id: u32,
        symbol: Option<Symbol>,
        point: JoinPoint,
    ) -> Res<Option<Binding>> {
        let mut pattern = incoming[0].1.map(|binding| binding.pattern(first_id));
        for (edge, binding) in &incoming[1..] {
            let span = if let JoinPoint::Return = point { edge.span } else { self.b.span };
            pattern = self.merge(pattern, binding.map(|binding| binding.pattern(first_id)), symbol, span)?;
        }
        let Some(pattern) = pattern else { return Ok(None) };
        let phi = self.new_phi(pattern, symbol);
        self.write_phi(&phi, incoming, point)?;
        Ok(Some(self.read_phi(&phi)))
    }

    /// The least pattern that covers two others, or a refusal. `None` stands for an unassigned variable.
    pub(super) fn merge(
        &mut self,
        a: Option<Binding>,
        b: Option<Binding>,
        symbol: Option<Symbol>,
        span: Span,
    ) -> Res<Option<Binding>> {
        let (a, b) = match (a, b) {
            (Some(a), Some(b)) => (a, b),
            (a, b) => return Ok(a.or(b).map(|only| Binding { defined: varying(Type::Bool), ..only })),
        };
        if let Some(val) = self.unify(&a.val, &b.val) {
            return Ok(Some(Binding { val, defined: common(a.defined, b.defined) }));
        }
        let subject =
            symbol.map_or("the value".to_owned(), |symbol| format!("`{}`", self.def.tree.symbols[symbol].name));
        let (first, second) = (a.val.describe(), b.val.describe());
        self.b.span = span;
        self.typer.needs_extents |= a.val.is_lazy() || b.val.is_lazy();
        let hint = match (&a.val, &b.val) {
            (Val::Number(_), Val::Number(_)) => "Cast one of them, with `np.int64(...)` or `np.uint64(...)`.",
            _ if a.val.is_tile() && b.val.is_tile() => "Give it one shape, and one dtype with `.astype`.",
            (Val::None, _) | (_, Val::None) => "Give it a value on every path.",
            _ if a.val.class().is_some() && a.val.has_cell() != b.val.has_cell() => {
                "One comes from outside the kernel, and the other's fields are assigned: copy it with `dataclasses.replace`."
            }
            (Val::View(a), Val::View(b)) if a.space.alloc().is_some() != b.space.alloc().is_some() => {
                "One is a view of an argument, and the other a new array: start from a `.copy()` of the view."
            }
            _ if first == second => "It must be known when the kernel is compiled: use it within each branch.",
            _ => "Use a separate variable for each type.",
        };
        if first == second {
            return self.refuse_with(format!("{subject} is a different {first} on each path"), hint);
        }
        self.refuse_with(format!("{subject} is {first} on one path and {second} on another"), hint)
    }

    /// The least pattern that covers two values, if their structures and types allow one.
    pub(super) fn unify(&mut self, a: &Val, b: &Val) -> Option<Val> {
        if a == b {
            return Some(a.clone());
        }
        if let Some((own, other)) = a.tile().zip(b.tile()) {
            return self.unify_tiles(own, other);
        }
        let mut parts = |a: &[Val], b: &[Val]| {
            (a.len() == b.len()).then(|| a.iter().zip(b).map(|(a, b)| self.unify(a, b)).collect::<Option<Vec<_>>>())?
        };
        Some(match (a, b) {
            (Val::Member(kind, a), Val::Member(other, b)) if kind.class == other.class => {
                let members: BTreeSet<_> = kind.members.iter().chain(&other.members).copied().collect();
                Val::Member(
                    Arc::new(Enum { class: kind.class.clone(), members: members.into_iter().collect() }),
                    common(*a, *b),
                )
            }
            (stale @ Val::Stale(..), other) | (other, stale @ Val::Stale(..)) if other.is_lazy() => stale.clone(),
            (Val::Compound(tag, a), Val::Compound(other, b)) if tag == other => {
                Val::compound(tag.clone(), parts(a, b)?)
            }
            (Val::Lazy(a), Val::Lazy(b)) if (&a.op, a.dtype, a.shape.len()) == (&b.op, b.dtype, b.shape.len()) => {
                let (shape, operands) = (all_common(&a.shape, &b.shape), parts(&a.operands, &b.operands)?);
                let owner = if a.owner == b.owner { a.owner } else { Owner::Unknown };
                Lazy { op: a.op.clone(), dtype: a.dtype, shape, operands, owner }.into()
            }
            (Val::View(a), Val::View(b)) => self.unify_views(a, b)?.into(),
            _ => {
                let [a, b] = [a, b].map(|val| val.as_number().map(|number| number.ty).or_else(|| val.boxed_number()));
                Number::from_parts(a?.promote(b?)?, |_, register| varying(register)).into()
            }
        })
    }

    fn unify_views(&mut self, a: &View, b: &View) -> Option<View> {
        if a.element != b.element || a.shape.len() != b.shape.len() {
            return None;
        }
        let allocs = &mut self.typer.allocs;
        let space = match (a.space, b.space) {
            (Space::Global(a), Space::Global(b)) => Space::Global(a.union(b)),
            (Space::Shared(x), Space::Shared(y)) | (Space::Private(x), Space::Private(y))
                if allocs[x].cell == allocs[y].cell =>
            {
                allocs.unite(x, y);
                a.space
            }
            _ => return None,
        };
        Some(View {
            element: a.element.clone(),
            space,
            place: common(a.place, b.place),
            shape: all_common(&a.shape, &b.shape),
            strides: all_common(&a.strides, &b.strides),
            writable: common(a.writable, b.writable),
            alignment: a.alignment.min(b.alignment),
        })
    }

    /// Converts the numbers in a value to the types of a pattern that covers it.
    pub(super) fn coerce(&mut self, val: &Val, pattern: &Val) -> Res<Val> {
        if let Some(tile) = self.coerce_tile(val, pattern)? {
            return Ok(tile);
        }
        Ok(match pattern {
            Val::Number(target) => {
                let number = self.number(val, "the value")?;
                self.promote(number, target.ty)?.into()
            }
            Val::Stale(..) => pattern.clone(),
            // These keep their values, but what is known of them is now the pattern's.
            Val::Member(kind, _) => Val::Member(kind.clone(), val.leaves()[0]),
            _ => {
                let parts = val.parts().iter().zip(pattern.parts()).map(|(part, pattern)| self.coerce(part, pattern));
                val.with_parts(parts.collect::<Res<_>>()?)
            }
        })
    }

    pub(super) fn new_phi(&mut self, pattern: Binding, symbol: Option<Symbol>) -> Phi {
        let vars: Vec<_> =
            pattern.leaves().filter(|&leaf| is_varying(leaf)).map(|leaf| self.b.var(leaf.ty())).collect();
        if let Some(symbol) = symbol {
            self.b.ids.names.extend(vars.iter().map(|var| (var.id, self.def.tree.symbols[symbol].name.clone())));
        }
        Phi { pattern, vars }
    }

    /// Makes each edge convert its value to the phi's type and write it to the phi's variables.
    pub(super) fn write_phi(&mut self, phi: &Phi, incoming: &[(&Edge, Option<&Binding>)], point: JoinPoint) -> Res<()> {
        let mut promoted = false;
        for (edge, binding) in incoming.iter().filter(|_| !phi.vars.is_empty()) {
            let (patch, _) = self.nested(|this| {
                let Some(binding) = binding else {
                    phi.vars.last().into_iter().for_each(|&defined| this.b.set(defined, Value::FALSE));
                    return Ok(());
                };
                let val = this.coerce(&binding.val, &phi.pattern.val)?;
                promoted |= Promoted::of(&val) != Promoted::of(&binding.val);
                let leaves = Binding { val, defined: binding.defined }.leaves().zip(phi.pattern.leaves());
                let values = leaves.filter(|&(_, pattern)| is_varying(pattern)).map(|(value, _)| value);
                phi.vars.iter().zip(values).for_each(|(&var, value)| this.b.set(var, value));
                Ok(())
            })?;
            self.patches.entry(edge.fixup).or_default().extend(patch);
        }
        if promoted {
            let span = match point {
                JoinPoint::After(span) | JoinPoint::Header(span) | JoinPoint::Value(span) => span,
                JoinPoint::Return => self.def.tree.span,
            };
            self.annotations.push((span, Annotation::Join(Promoted::of(&phi.pattern.val), incoming.len())));
        }
        Ok(())
    }

    pub(super) fn read_phi(&mut self, phi: &Phi) -> Binding {
        let mut vars = phi.vars.iter();
        phi.pattern.map(&mut |leaf| match is_varying(leaf).then(|| vars.next()).flatten() {
            Some(&var) => self.b.get(var),
            None => leaf,
        })
    }
}
