//! Dead-code elimination: removes the statements on which no side effect and no result depends.

use fixedbitset::FixedBitSet;

use crate::ir::{Body, Function, Op, Stmt, Value};

pub fn remove_dead(function: &mut Function) {
    let mut live = Live { ids: FixedBitSet::with_capacity(function.ids.count as usize), grew: true };
    function.results.iter().for_each(|&result| live.mark(result));
    while std::mem::take(&mut live.grew) {
        live.scan(&function.body);
    }
    live.sweep(&mut function.body);
}

struct Live {
    ids: FixedBitSet,
    /// Whether a variable has become live, so that a `Set` which was already passed may matter.
    grew: bool,
}

impl Live {
    fn mark(&mut self, value: Value) {
        self.ids.extend(value.temp().map(|temp| temp.id as usize));
    }

    /// Whether a statement matters, given whether anything in its bodies does.
    fn matters(&self, stmt: &Stmt, inner: bool) -> bool {
        match stmt {
            Stmt::Inst(inst) => match inst.op {
                Op::Set(var) => self.ids[var.id as usize],
                ref op => op.has_effect() || inst.results.iter().any(|temp| self.ids[temp.id as usize]),
            },
            Stmt::Exit(_) | Stmt::Loop { counter: None, .. } => true,
            _ => inner,
        }
    }

    fn scan(&mut self, body: &[Stmt]) -> bool {
        let mut any = false;
        for stmt in body.iter().rev() {
            let inner = stmt.bodies().fold(false, |inner, body| self.scan(body) | inner);
            if self.matters(stmt, inner) {
                any = true;
                stmt.operands().iter().for_each(|&operand| self.mark(operand));
                if let Stmt::Inst(inst) = stmt
                    && let Op::Get(var) = inst.op
                {
                    self.grew |= !self.ids.put(var.id as usize);
                }
            }
        }
        any
    }

    fn sweep(&self, body: &mut Body) {
        body.retain_mut(|stmt| {
            stmt.bodies_mut().for_each(|body| self.sweep(body));
            self.matters(stmt, stmt.bodies().any(|body| !body.is_empty()))
        });
    }
}
