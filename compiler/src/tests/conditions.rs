//! Random expressions of a launch's inputs, against plain arithmetic.

use fastrand::Rng;

use crate::abi::conditions::Binary::{self, Add, Div, Max, Min, Mod, Mul, Sub};
use crate::abi::conditions::{ConditionBuilder, Conditions, Fit, Node};
use crate::abi::launch::{Argument, Launch, Strided};
use crate::ir::{Input, Type};

pub fn integer(rng: &mut Rng) -> i64 {
    let edge = [0, 0, 0, 0, 100, 1 << 31, -1 << 31, 1 << 32, 1 << 62, i64::MAX][rng.usize(..10)];
    edge.wrapping_add(rng.i64(-4..9))
}

/// Three integers as arguments, and a short grid.
pub fn launch(rng: &mut Rng) -> Launch {
    let arguments = (0..3).map(|_| Argument::Number([integer(rng) as u64, 0])).collect();
    Launch { arguments, global: [rng.u64(1..6), 1, 1], local: [1; 3], groups: [1; 3] }
}

/// The builder simplifies as it goes, so each expression is also kept as it was written.
enum Tree {
    Constant(i64),
    Input(Input),
    Binary(Binary, Box<[Tree; 2]>),
}

impl Tree {
    fn random(rng: &mut Rng, depth: u32) -> Tree {
        match rng.u32(..if depth == 0 { 3 } else { 7 }) {
            0 => Tree::Constant(integer(rng)),
            1 => Tree::Input(Input::Scalar(rng.u16(..3), 0)),
            2 => Tree::Input(Input::GlobalSize(0)),
            _ => {
                let op = rng.choice([Add, Sub, Mul, Div, Mod, Min, Max]).unwrap();
                Tree::Binary(op, Box::new([Tree::random(rng, depth - 1), Tree::random(rng, depth - 1)]))
            }
        }
    }

    fn build(&self, builder: &mut ConditionBuilder) -> Node {
        match self {
            Tree::Constant(value) => builder.constant(*value),
            Tree::Input(input) => builder.input(*input, Type::I64).unwrap(),
            Tree::Binary(op, operands) => {
                let [a, b] = operands.each_ref().map(|operand| operand.build(builder));
                builder.binary(*op, a, b)
            }
        }
    }

    fn value(&self, launch: &Launch) -> i64 {
        let (op, [a, b]) = match self {
            Tree::Constant(value) => return *value,
            Tree::Input(input) => return launch.input(*input).unwrap() as i64,
            Tree::Binary(op, operands) => (op, operands.each_ref().map(|operand| i128::from(operand.value(launch)))),
        };
        let exact = match op {
            Add => a + b,
            Sub => a - b,
            Mul => a * b,
            Div => a.div_euclid(b.max(1)),
            Mod => a.rem_euclid(b.max(1)),
            Min => a.min(b),
            Max => a.max(b),
        };
        exact.clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }
}

pub fn fit(builder: &mut ConditionBuilder, launch: &Launch) -> Fit {
    let cost = builder.constant(1);
    Conditions::new(builder, cost).evaluate(launch, &mut Vec::new()).0
}

#[test]
fn the_static_range_of_an_expression_holds_in_every_launch() {
    for seed in 0..20_000 {
        let (rng, mut builder) = (&mut Rng::with_seed(seed), ConditionBuilder::new(None));
        let tree = Tree::random(rng, 3);
        let node = tree.build(&mut builder);
        let (low, high) = builder.range(node);
        assert!((low..=high).contains(&tree.value(&launch(rng))), "seed {seed}");
    }
}

#[test]
fn a_variant_fits_exactly_the_launches_that_meet_what_was_assumed() {
    for seed in 0..5_000 {
        let rng = &mut Rng::with_seed(seed);
        let sample = launch(rng);
        let (mut builder, mut assumed) = (ConditionBuilder::new(Some(&sample)), Vec::new());
        for _ in 0..4 {
            let [a, b] = [(); 2].map(|()| Tree::random(rng, 2));
            let [x, y] = [&a, &b].map(|tree| tree.build(&mut builder));
            let holds = builder.assume(x, y);
            assert_eq!(holds, a.value(&sample) <= b.value(&sample), "seed {seed}");
            assumed.extend(holds.then_some((a, b)));
        }
        for other in [sample.clone(), launch(rng), launch(rng), launch(rng)] {
            let meets = assumed.iter().all(|(a, b)| a.value(&other) <= b.value(&other));
            assert_eq!(fit(&mut builder, &other), if meets { Fit::Best } else { Fit::Wrong }, "seed {seed}");
        }
    }
}

#[test]
fn a_launch_that_has_a_wanted_fact_asks_for_its_own_variant() {
    let of_size = |size| Launch { global: [size, 1, 1], ..Launch::default() };
    let sample = of_size(10);
    let mut builder = ConditionBuilder::new(Some(&sample));
    assert!(!builder.want_multiple(Input::GlobalSize(0), Type::I64, 4));
    assert_eq!([7, 8].map(|size| fit(&mut builder, &of_size(size))), [Fit::Best, Fit::Right]);
}

#[test]
fn a_failed_group_of_assumptions_leaves_no_condition() {
    let sample = Launch { global: [8, 1, 1], ..Launch::default() };
    let mut builder = ConditionBuilder::new(Some(&sample));
    assert!(!builder.all(|builder| builder.want_length(0, 8) && builder.want_length(0, 9)));
    assert_eq!(builder.required, []);
}

#[test]
fn the_span_of_an_array_is_that_of_its_elements() {
    for seed in 0..2_000 {
        let rng = &mut Rng::with_seed(seed);
        let (rows, columns) = (rng.i64(1..5), rng.i64(1..5));
        let strides = [64, 8].map(|stride| if rng.bool() { stride } else { -stride });
        let array =
            Strided { address: 1 << 12, itemsize: 4, shape: vec![rows, columns].into(), strides: strides[..].into() };
        let place = |row: i64, column: i64| array.address.wrapping_add_signed(row * strides[0] + column * strides[1]);
        let places = || (0..rows).flat_map(|row| (0..columns).map(move |column| place(row, column)));
        assert_eq!(array.span(), places().min().unwrap()..places().max().unwrap() + 4);
        let (row, column) = (rng.i64(0..rows), rng.i64(0..columns));
        assert_eq!(array.indices_at(place(row, column) + 3), Some(vec![row as u64, column as u64]));
        assert_eq!(array.indices_at(place(row, column) + 4), None);
    }
}
