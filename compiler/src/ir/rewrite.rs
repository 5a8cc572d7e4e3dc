//! Copies statements under fresh names, for inlining, unrolling and coarsening.

use rustc_hash::FxHashMap;

use super::*;

/// What the ids of the original stand for in the copy. An id with no entry stands for itself.
#[derive(Clone, Default)]
pub struct Renaming {
    pub values: FxHashMap<u32, Value>,
    pub vars: FxHashMap<u32, Var>,
    pub labels: FxHashMap<Label, Label>,
    pub allocs: FxHashMap<Allocation, Allocation>,
}

impl Renaming {
    pub fn value(&self, value: Value) -> Value {
        value.temp().and_then(|temp| self.values.get(&temp.id).copied()).unwrap_or(value)
    }

    pub fn define(&mut self, b: &mut Builder, original: Temp) -> Temp {
        let copy = b.temp(original.ty);
        if let Some(name) = b.ids.names.get(&original.id).cloned() {
            b.name(copy.into(), &name);
        }
        self.values.insert(original.id, copy.into());
        copy
    }

    pub fn rename_label(&mut self, b: &mut Builder, original: Label) -> Label {
        let copy = b.label();
        self.labels.insert(original, copy);
        copy
    }

    pub fn copy_inst(&mut self, b: &mut Builder, inst: &Inst) {
        let args: Values = inst.args.iter().map(|&arg| self.value(arg)).collect();
        let var = |var: &Var| *self.vars.get(&var.id).unwrap_or(var);
        let mut op = match &inst.op {
            Op::Get(original) => Op::Get(var(original)),
            Op::Set(original) => Op::Set(var(original)),
            other => other.clone(),
        };
        if let Some(alloc) = op.access_mut().and_then(|access| access.space.alloc_mut()) {
            *alloc = *self.allocs.get(alloc).unwrap_or(alloc);
        }
        if let [result] = inst.results[..]
            && let Some(value) = fold(&op, &args, result.ty)
        {
            self.values.insert(result.id, value);
            return;
        }
        let results = inst.results.iter().map(|&result| self.define(b, result)).collect();
        b.push(Inst { op, args, results, span: inst.span });
    }

    /// Appends a copy of `body`, with new temporaries and labels.
    pub fn copy(&mut self, b: &mut Builder, body: &[Stmt]) {
        for stmt in body {
            let copy = match stmt {
                Stmt::Inst(inst) => {
                    self.copy_inst(b, inst);
                    continue;
                }
                Stmt::If { condition, then, otherwise, span } => Stmt::If {
                    condition: self.value(*condition),
                    then: b.nested(|b| self.copy(b, then)),
                    otherwise: b.nested(|b| self.copy(b, otherwise)),
                    span: *span,
                },
                Stmt::Block { label, body } => {
                    Stmt::Block { label: self.rename_label(b, *label), body: b.nested(|b| self.copy(b, body)) }
                }
                Stmt::Loop { label, counter, body, span } => Stmt::Loop {
                    label: self.rename_label(b, *label),
                    counter: counter.map(|(temp, count)| (self.define(b, temp), self.value(count))),
                    body: b.nested(|b| self.copy(b, body)),
                    span: *span,
                },
                Stmt::Exit(label) => Stmt::Exit(*self.labels.get(label).unwrap_or(label)),
            };
            b.body.push(copy);
        }
    }
}
