//! Computes the cache key of a variant's code: a hash of everything that the code is built from.
//!
//! That is mainly the lowered IR, which already reflects captured values, callees, types and launch conditions. Source
//! positions are left out, so moving a function or editing a comment keeps the key.

use std::hash::{Hash, Hasher};

use crate::analysis::effects::used_allocations;
use crate::ir::{Function, Op, Routine, Stmt, walk};
use crate::llvm::{self, Unit};
use crate::typed::TypedKernel;

pub type Fingerprint = [u8; 32];

/// Buffers the bytes to hash, because BLAKE3 is slow when fed a few at a time.
#[derive(Default)]
struct Bytes(Vec<u8>);

impl Hasher for Bytes {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        self.0.len() as u64
    }
}

pub fn of(unit: &Unit, typed: &TypedKernel) -> Fingerprint {
    let mut bytes = Bytes::default();
    let build = (env!("LAPILLI_BUILD"), inkwell::support::get_llvm_version());
    (
        build,
        &typed.target,
        typed.options.debug,
        &typed.slot_names,
        unit.disjoint,
        unit.constant,
        unit.expands,
        unit.declares_constant,
    )
        .hash(&mut bytes);
    for alloc in used_allocations(&unit.function.body) {
        let length = unit.allocs.measure(crate::ir::Input::AllocationLength(alloc), |_| None);
        (&unit.allocs[alloc].name, unit.allocs[alloc].cell, length).hash(&mut bytes);
    }
    add(&mut bytes, &unit.function, typed);
    llvm::callees(&unit.function.body).iter().for_each(|routine| add(&mut bytes, &routine.function, typed));
    blake3::hash(&bytes.0).into()
}

pub fn of_routine(routine: &Routine, typed: &TypedKernel) -> Fingerprint {
    let mut bytes = Bytes::default();
    typed.target.features.hash(&mut bytes);
    add(&mut bytes, &routine.function, typed);
    blake3::hash(&bytes.0).into()
}

fn add(bytes: &mut Bytes, function: &Function, typed: &TypedKernel) {
    (&function.name, &function.params, &function.results, function.body.len()).hash(bytes);
    walk(&function.body, &mut |stmt| {
        (std::mem::discriminant(stmt), stmt.operands(), stmt.label()).hash(bytes);
        stmt.bodies().for_each(|body| body.len().hash(bytes));
        let name = |id: u32| function.ids.names.get(&id);
        match stmt {
            Stmt::Inst(inst) => {
                match &inst.op {
                    Op::Call(routine) => routine.function.name.hash(bytes),
                    Op::Get(var) | Op::Set(var) => (&inst.op, name(var.id)).hash(bytes),
                    other => other.hash(bytes),
                }
                inst.results.iter().for_each(|temp| (temp, name(temp.id)).hash(bytes));
                // Debug code embeds source lines, so there they are part of the key.
                let location = typed.options.debug.then(|| typed.sources.locate(inst.span)).flatten();
                location.map(|at| (at.file, at.line)).hash(bytes);
            }
            Stmt::Loop { counter, .. } => counter.map(|(temp, _)| (temp, name(temp.id))).hash(bytes),
            Stmt::Exit(label) => label.hash(bytes),
            _ => {}
        }
    });
}
