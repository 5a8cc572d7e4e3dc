//! Which variables may still be read where paths join. Only those need a common type.

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::{Expr, ExprKind, FunctionDef, LoopHead, Stmt, StmtKind};

pub type SymbolSet = FixedBitSet;

/// The sets are keyed by the offset at which a statement starts.
#[derive(Default)]
pub struct Liveness {
    /// Live after an `if` or a loop.
    pub after: FxHashMap<u32, SymbolSet>,
    /// Live at a loop's header, where each iteration starts.
    pub at_header: FxHashMap<u32, SymbolSet>,
    /// Assigned somewhere in a loop.
    pub assigned: FxHashMap<u32, SymbolSet>,
    /// Live at a loop's header, and named somewhere in the loop.
    pub mentioned: FxHashMap<u32, SymbolSet>,
}

struct Targets<'a> {
    on_break: &'a SymbolSet,
    on_continue: &'a SymbolSet,
}

impl Liveness {
    pub fn of(function: &FunctionDef) -> Liveness {
        let mut liveness = Liveness::default();
        let none = SymbolSet::with_capacity(function.symbols.len());
        liveness.block(&function.body, none.clone(), &Targets { on_break: &none, on_continue: &none }, true);
        liveness
    }

    /// What is live before `body`. A loop needs one unrecorded pass to learn what its next iteration reads.
    fn block(&mut self, body: &[Stmt], mut live: SymbolSet, targets: &Targets, record: bool) -> SymbolSet {
        for stmt in body.iter().rev() {
            if record && matches!(stmt.kind, StmtKind::If(..) | StmtKind::Loop(..)) {
                self.after.insert(stmt.span.start, live.clone());
            }
            match &stmt.kind {
                StmtKind::If(_, then, otherwise) => {
                    let other = self.block(otherwise, live.clone(), targets, record);
                    live = self.block(then, live, targets, record);
                    live.union_with(&other);
                }
                StmtKind::Loop(head, body, otherwise) => {
                    let mut header = self.block(otherwise, live.clone(), targets, record);
                    let mut next =
                        self.block(body, header.clone(), &Targets { on_break: &live, on_continue: &header }, false);
                    match head {
                        LoopHead::While(test) => read(test, &mut next),
                        LoopHead::For { target, .. } => write(target, &mut next),
                    }
                    header.union_with(&next);
                    if record {
                        self.block(body, header.clone(), &Targets { on_break: &live, on_continue: &header }, true);
                        let [mut assigned, mut mentioned] = [(); 2].map(|()| SymbolSet::with_capacity(live.len()));
                        collect(stmt, &mut assigned, &mut mentioned);
                        self.assigned.insert(stmt.span.start, assigned);
                        self.mentioned.insert(stmt.span.start, &mentioned & &header);

                        self.at_header.insert(stmt.span.start, header.clone());
                    }
                    live = header;
                }
                StmtKind::Assign(assigned, _) => assigned.iter().rev().for_each(|target| write(target, &mut live)),
                StmtKind::Break => live.clone_from(targets.on_break),
                StmtKind::Continue => live.clone_from(targets.on_continue),
                StmtKind::Return(_) | StmtKind::Raise(_) => live.clear(),
                _ => {}
            }
            evaluated(stmt).into_iter().for_each(|expr| read(expr, &mut live));
        }
        live
    }
}

/// The expressions that a statement evaluates before anything else.
fn evaluated(stmt: &Stmt) -> Vec<&Expr> {
    match &stmt.kind {
        StmtKind::Expr(value) | StmtKind::Assign(_, value) | StmtKind::Raise(value) | StmtKind::If(value, ..) => {
            vec![value]
        }
        StmtKind::Loop(LoopHead::While(value) | LoopHead::For { iterable: value, .. }, ..) => vec![value],
        StmtKind::Augment(target, _, value) => vec![target, value],
        StmtKind::Return(value) => value.iter().collect(),
        StmtKind::Assert(test, message) => [test].into_iter().chain(message).collect(),
        _ => Vec::new(),
    }
}

fn read(expr: &Expr, live: &mut SymbolSet) {
    match expr.kind {
        ExprKind::Name(symbol) => live.insert(symbol),
        _ => expr.children().into_iter().for_each(|child| read(child, live)),
    }
}

fn write(target: &Expr, live: &mut SymbolSet) {
    match &target.kind {
        ExprKind::Name(symbol) => live.remove(*symbol),
        ExprKind::Tuple(_) | ExprKind::Starred(_) => {
            target.children().into_iter().rev().for_each(|item| write(item, live))
        }
        _ => read(target, live),
    }
}

fn collect(stmt: &Stmt, assigned: &mut SymbolSet, mentioned: &mut SymbolSet) {
    fn bound(target: &Expr, assigned: &mut SymbolSet) {
        match &target.kind {
            ExprKind::Name(symbol) => assigned.insert(*symbol),
            ExprKind::Tuple(items) => items.iter().for_each(|item| bound(item, assigned)),
            _ => {}
        }
    }
    let targets = match &stmt.kind {
        StmtKind::Assign(targets, _) => &targets[..],
        StmtKind::Augment(target, ..) | StmtKind::Loop(LoopHead::For { target, .. }, ..) => {
            std::slice::from_ref(target)
        }
        _ => &[],
    };
    targets.iter().for_each(|target| bound(target, assigned));
    evaluated(stmt).into_iter().chain(targets).for_each(|expr| read(expr, mentioned));
    if let StmtKind::If(_, first, second) | StmtKind::Loop(_, first, second) = &stmt.kind {
        first.iter().chain(second).for_each(|stmt| collect(stmt, assigned, mentioned));
    }
}
