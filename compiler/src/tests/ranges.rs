//! Checks range analysis against an interpreter, on random integer programs with branches and loops.
//!
//! The bounds are found for one sample launch, and must then hold in every launch that meets the conditions.

use fastrand::Rng;
use rustc_hash::FxHashMap;

use super::conditions::{fit, integer, launch};
use super::fixture;
use crate::abi::conditions::{ConditionBuilder, Fit, Node};
use crate::abi::launch::{Argument, Launch};
use crate::analysis::bounds::{Bounds, Interval};
use crate::analysis::ranges::{Stage, Verdicts, analyse};
use crate::ir::Sign::{Signed, Unsigned};
use crate::ir::*;

fn random_body(b: &mut Builder, rng: &mut Rng, mut values: Vec<Value>, vars: &[Var], depth: u32) {
    for _ in 0..rng.u32(2..8) {
        let [x, y] = [(); 2].map(|()| match rng.u32(..4) {
            0 => Value::i64(integer(rng)),
            _ => values[rng.usize(..values.len())],
        });
        let (sign, var) = ([Signed, Unsigned][rng.usize(..2)], vars[rng.usize(..vars.len())]);
        let how = [Comparison::Eq, Comparison::Ne, Comparison::Lt, Comparison::Le][rng.usize(..4)];
        let holds = b.compare(how, sign, x, y);
        match rng.u32(..if depth == 0 { 9 } else { 12 }) {
            0 | 1 => b.set(var, x),
            2 | 3 => values.push(b.get(var)),
            4 => values.push(b.select(holds, x, y)),
            5 => values.push(b.op([Op::Shl, Op::Shr(sign)][rng.usize(..2)].clone(), &[x, Value::i64(rng.i64(0..64))])),
            6..9 => {
                let ops = [Op::Add, Op::Sub, Op::Mul, Op::And, Op::Or, Op::Xor];
                let op = rng.choice([&ops[..], &[Op::Div(sign), Op::Mod(sign), Op::Min(sign), Op::Max(sign)]].concat());
                values.push(b.op(op.unwrap(), &[x, y]));
            }
            9 => {
                let [then, otherwise] =
                    [(); 2].map(|()| b.nested(|b| random_body(b, rng, values.clone(), vars, depth - 1)));
                b.branch(holds, then, otherwise);
            }
            _ => {
                let (counter, count) = (b.temp(Type::I64), b.min(x, Value::i64(5)));
                let inside = [&values[..], &[counter.into()]].concat();
                b.count(counter, count, |b| random_body(b, rng, inside, vars, depth - 1));
            }
        }
    }
}

fn random_function(rng: &mut Rng) -> Function {
    let mut function = Function::default();
    Builder::rebuild(&mut function, |b, _| {
        let mut values: Vec<_> = (0..3).map(|slot| b.input(Input::Scalar(slot, 0), Type::I64)).collect();
        values.push(b.work_id(Id::Global(0), Type::I64));
        let vars = [b.var(Type::I64), b.var(Type::I64)];
        vars.iter().for_each(|&var| b.set(var, values[rng.usize(..4)]));
        random_body(b, rng, values, &vars, 2);
    });
    function
}

struct Interpreter<'a> {
    launch: &'a Launch,
    position: u64,
    builder: &'a ConditionBuilder<'a>,
    intervals: &'a Verdicts<Interval>,
    values: FxHashMap<u32, Const>,
    /// How many results lay within bounds that were narrower than their type.
    bounded: usize,
}

impl Interpreter<'_> {
    fn bound(&self, node: Node) -> i64 {
        self.builder.expr(node).evaluate(self.launch, |operand| self.bound(operand))
    }

    /// Describes the first result that lies outside its bounds.
    fn run(&mut self, body: &[Stmt]) -> Result<(), String> {
        for stmt in body {
            let value = |arg: &Value| arg.constant().unwrap_or_else(|| self.values[&arg.temp().unwrap().id]);
            let args: Vec<_> = stmt.operands().iter().map(value).collect();
            match stmt {
                Stmt::If { then, otherwise, .. } => self.run(if args[0].bits == 1 { then } else { otherwise })?,
                Stmt::Loop { counter: Some((counter, _)), body, .. } => {
                    for index in 0..args[0].signed() {
                        self.values.insert(counter.id, Const::new(Type::I64, index as u64));
                        self.run(body)?;
                    }
                }
                Stmt::Inst(Inst { op: Op::Set(var), .. }) => self.values.extend([(var.id, args[0])]),
                Stmt::Inst(inst) => {
                    let result = self.result(inst, &args);
                    self.values.insert(inst.results[0].id, result);
                    if let Some(interval) = self.intervals.get(stmt) {
                        let bounds = self.bound(interval.low)..=self.bound(interval.high);
                        if !bounds.contains(&result.signed()) {
                            return Err(format!("{:?} of {args:?} is {result:?}, outside {bounds:?}", inst.op));
                        }
                        self.bounded += usize::from(bounds != (i64::MIN..=i64::MAX));
                    }
                }
                other => panic!("{other:?} is never generated"),
            }
        }
        Ok(())
    }

    fn result(&self, inst: &Inst, args: &[Const]) -> Const {
        match &inst.op {
            Op::Get(var) => self.values[&var.id],
            Op::Id(_) => Const::new(Type::I64, self.position),
            Op::Input(input) => Const::new(Type::I64, self.launch.input(*input).unwrap()),
            op => evaluate(op, args, inst.results[0].ty).unwrap(),
        }
    }
}

fn interval_of_result(bounds: &mut Bounds, stmt: &Stmt, _: usize) -> Option<Interval> {
    let Stmt::Inst(inst) = stmt else { return None };
    inst.results.first().filter(|result| result.ty == Type::I64).map(|&result| bounds.of(result.into()))
}

#[test]
fn every_value_lies_within_its_bounds_in_each_launch_that_fits() {
    let (target, mut bounded) = (fixture::target("gpu"), 0);
    for seed in 0..20_000 {
        let rng = &mut Rng::with_seed(seed);
        let (function, sample) = (random_function(rng), launch(rng));
        let mut builder = ConditionBuilder::new(Some(&sample));
        let intervals =
            analyse(&function, &mut builder, &target, Stage::EliminatingChecks, &interval_of_result).verdicts;
        assert_ne!(fit(&mut builder, &sample), Fit::Wrong, "seed {seed}");
        for changes in 0..6 {
            let mut launch = sample.clone();
            for _ in 0..changes.min(2) {
                launch.arguments[rng.usize(..3)] = Argument::Number([integer(rng) as u64, 0]);
            }
            if fit(&mut builder, &launch) != Fit::Wrong {
                let (position, values) = (rng.u64(..launch.global[0]), FxHashMap::default());
                let mut interpreter = Interpreter {
                    launch: &launch,
                    position,
                    builder: &builder,
                    intervals: &intervals,
                    values,
                    bounded,
                };
                if let Err(problem) = interpreter.run(&function.body) {
                    let text = print::function(&function, &Allocations::default(), &["a", "b", "c"].map(String::from));
                    panic!("seed {seed}: {problem}\n{text}{sample:?}\n{launch:?}");
                }
                bounded = interpreter.bounded;
            }
        }
    }
    assert!(bounded > 500_000, "only {bounded} results had bounds worth checking");
}
