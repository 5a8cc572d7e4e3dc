//! Moves float arithmetic on a launch's scalars to the host, which passes the results as inputs.
//!
//! ```text
//! x = input dt; y = mul x, 0.5; z = convert y : f32   =>   z = input computed.2 : f32
//! ```
//!
//! Such work is the same for every work-item. And a Python float that only meets float32 then needs no float64 on the
//! device.

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::simplify;
use crate::abi::launch::Launch;
use crate::error::Error;
use crate::ir::*;

/// The largest function that the host runs with a launch.
const CALL_SIZE: usize = 5_000;

type Operands = SmallVec<[Const; 4]>;

/// The steps whose results are the [`Input::Computed`] values. An operand's id is the index of an earlier step.
#[derive(Debug, Default)]
pub struct HostProgram(Vec<Step>);

#[derive(Debug)]
struct Step {
    op: Op,
    args: Values,
    ty: Type,
    /// Interpreting a call is slow, and its arguments seldom change.
    last_call: Mutex<Option<(Operands, Const)>>,
}

impl HostProgram {
    pub fn run(&self, launch: &Launch, results: &mut Vec<Const>) -> Result<(), Error> {
        results.clear();
        for step in &self.0 {
            let operand = |arg: &Value| match *arg {
                Value::Const(constant) => constant,
                Value::Temp(temp) => results[temp.id as usize],
            };
            let args: Operands = step.args.iter().map(operand).collect();
            let result = match &step.op {
                Op::Input(input) => launch.input(*input).map(|bits| Const::new(step.ty, bits)),
                Op::Call(routine) => step.call(routine, args),
                op => evaluate(op, &args, step.ty),
            };
            results.push(result.ok_or_else(|| Error::bug(format!("the host cannot evaluate {:?}", step.op)))?);
        }
        Ok(())
    }
}

impl Step {
    /// The only loops in a pure routine are the library's, which end, so it needs no limit on its steps.
    fn call(&self, routine: &Routine, args: Operands) -> Option<Const> {
        let mut last = self.last_call.lock();
        if last.as_ref().is_none_or(|last| last.0 != args) {
            *last = evaluate_within(routine, &args, self.ty, u64::MAX).map(|result| (args, result));
        }
        last.as_ref().map(|last| last.1)
    }
}

pub fn precompute(function: &mut Function) -> HostProgram {
    let mut on_host: FxHashMap<u32, Inst> = FxHashMap::default();
    let mut moved = FxHashSet::default();
    walk_insts(&function.body, &mut |inst| {
        let is_available = match &inst.op {
            Op::Input(input) => matches!(input, Input::Scalar(..) | Input::Extent(..) | Input::GlobalSize(_)),
            Op::Call(routine) => routine.size <= CALL_SIZE,
            Op::Id(_) | Op::MayOverlap(..) => false,
            other => other.is_pure(),
        };
        if is_available && inst.args.iter().filter_map(|arg| arg.temp()).all(|temp| on_host.contains_key(&temp.id)) {
            let result = inst.results[0];
            on_host.insert(result.id, inst.clone());
            if inst.args.iter().any(|arg| arg.ty().is_float() || result.ty.is_float()) {
                moved.insert(result.id);
            }
        }
    });
    if moved.is_empty() {
        return HostProgram::default();
    }
    let mut needed = Vec::new();
    walk(&function.body, &mut |stmt| {
        if !matches!(stmt, Stmt::Inst(inst) if inst.results.iter().any(|temp| moved.contains(&temp.id))) {
            needed.extend(stmt.operands().iter().filter_map(|arg| arg.temp()).filter(|temp| moved.contains(&temp.id)));
        }
    });
    let (mut program, mut steps) = (HostProgram::default(), FxHashMap::default());
    for temp in needed {
        schedule(temp, &on_host, &mut program, &mut steps);
    }
    walk_mut(&mut function.body, &mut |stmt| {
        if let Stmt::Inst(inst) = stmt
            && let Some(step) =
                inst.results.first().filter(|temp| moved.contains(&temp.id)).and_then(|temp| steps.get(&temp.id))
        {
            inst.op = Op::Input(Input::Computed(*step));
            inst.args.clear();
        }
    });
    simplify(function);
    program
}

fn schedule(
    temp: Temp,
    on_host: &FxHashMap<u32, Inst>,
    program: &mut HostProgram,
    steps: &mut FxHashMap<u32, u32>,
) -> u32 {
    if let Some(&step) = steps.get(&temp.id) {
        return step;
    }
    let inst = &on_host[&temp.id];
    let operand = |&arg: &Value| match arg {
        Value::Temp(temp) => Temp { id: schedule(temp, on_host, program, steps), ..temp }.into(),
        constant => constant,
    };
    let args = inst.args.iter().map(operand).collect();
    program.0.push(Step { op: inst.op.clone(), args, ty: temp.ty, last_call: Mutex::default() });
    *steps.entry(temp.id).or_insert(program.0.len() as u32 - 1)
}
