//! Folds the reads of captured NumPy arrays, whose contents are constant for one typing of a kernel.
//!
//! ```text
//! x = load weights + 8       =>   x = 0.375
//! x = load next + 4 * i      =>   x = within (load next + 4 * i), 0, 255
//! ```
//!
//! The second form tells range analysis the least and the greatest element, so that an index from a table needs no check.

use super::simplify;
use crate::ir::*;
use crate::typed::Table;

pub fn fold_tables(function: &mut Function, tables: &[Table]) {
    if tables.is_empty() {
        return;
    }
    let definitions = definitions(&function.body);
    let offset = |mut place: Value| {
        let mut offset = 0i64;
        loop {
            match definitions.get(&place.temp()?.id)? {
                Inst { op: Op::Input(_), .. } => return usize::try_from(offset).ok(),
                Inst { op: Op::Add, args, .. } => (place, offset) = (args[0], offset.checked_add(args[1].known()?)?),
                _ => return None,
            }
        }
    };
    Builder::rebuild(function, |b, body| {
        b.expand(body, &mut |b, inst| {
            let Op::Load(Access { space: Space::Global(origins), storage }) = inst.op else { return b.push(inst) };
            let Some(table) = tables.iter().find(|table| origins == Origins::of(table.slot)) else {
                return b.push(inst);
            };
            let (size, ty) = (storage.size() as usize, storage.register());
            let value = match offset(inst.args[0]).and_then(|offset| table.bytes.get(offset..)?.get(..size)) {
                Some(bytes) => Value::Const(element(bytes, ty)),
                None if ty.is_integer() => {
                    let all = || table.bytes.chunks_exact(size).map(|bytes| element(bytes, ty).signed());
                    let [low, high] = [all().min(), all().max()].map(|end| Value::integer(ty, end.unwrap_or(0)));
                    let loaded = b.typed(inst.op, &inst.args, ty);
                    b.op(Op::Within, &[loaded, low, high])
                }
                None => return b.push(inst),
            };
            b.define(inst.results[0], value);
        });
    });
    simplify(function);
}

fn element(bytes: &[u8], ty: Type) -> Const {
    Const::new(ty, bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
}
