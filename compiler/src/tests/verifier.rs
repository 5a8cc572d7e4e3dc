//! Each rule of the IR, broken on purpose.

use crate::analysis::barriers;
use crate::ir::verify::{self, Stage};
use crate::ir::*;

fn built(build: impl FnOnce(&mut Builder, Value)) -> Function {
    let mut function = Function::default();
    Builder::rebuild(&mut function, |b, _| {
        let position = b.work_id(Id::Global(0), Type::I64);
        build(b, position);
    });
    function
}

#[test]
fn a_broken_rule_is_named() {
    type Case = (&'static str, fn(&mut Builder, Value));
    let cases: [Case; 7] = [
        ("defined twice", |b, x| b.define(x.temp().unwrap(), Value::i64(0))),
        ("used where it is not defined", |b, x| {
            let mut inner = x;
            b.when(Value::TRUE, |b| inner = b.add(x, x));
            b.add(inner, x);
        }),
        ("cannot take", |b, x| drop(b.multiple(Op::Mul, &[x, Value::i32(2)], &[Type::I64]))),
        ("is no bool", |b, x| b.branch(x, Vec::new(), Vec::new())),
        ("cannot take", |b, x| {
            let var = b.var(Type::F32);
            b.set(var, x);
        }),
        ("which is not around it", |b, _| {
            let label = b.label();
            b.block(label, |_| {});
            b.exit(label);
        }),
        ("follows the exit", |b, x| {
            let label = b.label();
            b.block(label, |b| {
                b.exit(label);
                b.add(x, x);
            });
        }),
    ];
    for (expected, build) in cases {
        let problem = verify::function(&built(build), Stage::Typed).unwrap_err();
        assert!(problem.contains(expected), "{problem}");
    }
}

#[test]
fn a_check_may_not_outlast_lowering() {
    let function = built(|b, _| b.check(Value::FALSE, Message::fault("IndexError", ""), &[]));
    assert_eq!([Stage::Typed, Stage::Control].map(|stage| verify::function(&function, stage).is_ok()), [true, false]);
}

#[test]
fn a_barrier_may_depend_on_the_group_but_not_on_the_work_item() {
    let under = |id| {
        built(|b, _| {
            let position = b.work_id(id, Type::I64);
            let is_first = b.eq(position, Value::i64(0));
            b.when(is_first, |b| b.effect(Op::Barrier(Scope::Group), &[]));
        })
    };
    assert_eq!([Id::Group(0), Id::Local(0)].map(|id| barriers::are_uniform(&under(id))), [true, false]);
}
