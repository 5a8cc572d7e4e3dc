//! What the pure operations compute, for constant folding and for work done on the host.

use rustc_hash::FxHashMap;

use super::{Comparison, Const, Label, Math, Op, Routine, Sign, Stmt, Type, Value};

/// The most statements that are interpreted to fold one call while compiling.
const FOLDING_STEPS: u64 = 100_000;

/// The result of a single-valued operation on constants, unless it depends on more than they do.
pub fn evaluate(op: &Op, args: &[Const], ty: Type) -> Option<Const> {
    let integer = |value: i128| Const::new(ty, value as u64);
    // A double holds the exact sum, product, quotient or root closely enough to round to a single once.
    let float = |value: f64| Const::from_float(ty, value);
    Some(match (op, args) {
        (Op::Add, [a, b]) if ty.is_float() => float(a.float() + b.float()),
        (Op::Sub, [a, b]) if ty.is_float() => float(a.float() - b.float()),
        (Op::Mul | Op::FusableMul, [a, b]) if ty.is_float() => float(a.float() * b.float()),
        (Op::Add, [a, b]) => Const::new(ty, a.bits.wrapping_add(b.signed() as u64)),
        (Op::Sub, [a, b]) => Const::new(ty, a.bits.wrapping_sub(b.bits)),
        (Op::Mul, [a, b]) => Const::new(ty, a.bits.wrapping_mul(b.bits)),
        (Op::Div(sign), [a, b]) => integer(floor_divide(a.integer(*sign), b.integer(*sign)).0),
        (Op::Mod(sign), [a, b]) => integer(floor_divide(a.integer(*sign), b.integer(*sign)).1),
        (Op::Min(sign), [a, b]) => integer(a.integer(*sign).min(b.integer(*sign))),
        (Op::Max(sign), [a, b]) => integer(a.integer(*sign).max(b.integer(*sign))),
        (Op::And, [a, b]) => Const::new(ty, a.bits & b.bits),
        (Op::Or, [a, b]) => Const::new(ty, a.bits | b.bits),
        (Op::Xor, [a, b]) => Const::new(ty, a.bits ^ b.bits),
        (Op::Shl, [a, b]) => Const::new(ty, a.bits << (b.bits % u64::from(ty.bits()))),
        (Op::Shr(sign), [a, b]) => integer(a.integer(*sign) >> (b.bits % u64::from(ty.bits()))),
        (Op::Compare(how, _), [a, b]) if a.ty.is_float() => integer(compare(*how, a.float(), b.float()).into()),
        (Op::Compare(how, sign), [a, b]) => integer(compare(*how, a.integer(*sign), b.integer(*sign)).into()),
        (Op::Select, [condition, a, b]) => *if condition.bits == 1 { a } else { b },
        (Op::Convert(sign), [a]) => convert(*a, *sign, ty),
        (Op::Bitcast | Op::Observe | Op::Hint | Op::Likely, [a]) => Const::new(ty, a.bits),
        (Op::Within | Op::Aligned, [a, ..]) => *a,
        (Op::Math(math), _) => evaluate_math(*math, args, ty)?,
        (Op::WrapIndex, [index, extent]) if index.signed() < 0 => Const::new(ty, index.bits.wrapping_add(extent.bits)),
        (Op::WrapIndex, [index, _]) => *index,
        (Op::RangeLength, [start, stop, step]) => {
            let [start, stop, step] = [start, stop, step].map(|value| i128::from(value.signed()));
            integer((-floor_divide(start - stop, step).0).clamp(0, i64::MAX.into()))
        }
        (Op::RangeItem, [start, _, step, index]) => {
            Const::new(ty, start.bits.wrapping_add(step.bits.wrapping_mul(index.bits)))
        }
        (Op::Call(routine) | Op::Library(routine), _) => evaluate_within(routine, args, ty, FOLDING_STEPS)?,
        _ => return None,
    })
}

fn floor_divide(a: i128, b: i128) -> (i128, i128) {
    let b = if b == 0 { 1 } else { b };
    let quotient = a / b - i128::from(a % b != 0 && (a < 0) != (b < 0));
    (quotient, a - quotient * b)
}

fn compare<T: PartialOrd>(how: Comparison, a: T, b: T) -> bool {
    match how {
        Comparison::Eq => a == b,
        Comparison::Ne => a != b,
        Comparison::Lt => a < b,
        Comparison::Le => a <= b,
    }
}

fn convert(value: Const, sign: Sign, ty: Type) -> Const {
    match (value.ty.is_float(), ty) {
        (true, Type::F32 | Type::F64) => Const::from_float(ty, value.float()),
        (true, _) => Const::new(ty, value.float() as i128 as u64),
        (false, Type::F32) => Const::new(ty, (value.integer(sign) as f32).to_bits().into()),
        (false, Type::F64) => Const::from_float(ty, value.integer(sign) as f64),
        (false, _) => Const::new(ty, value.integer(sign) as u64),
    }
}

fn evaluate_math(math: Math, args: &[Const], ty: Type) -> Option<Const> {
    let first = *args.first()?;
    let x = first.float();
    let arg = |index: usize| args.get(index).map(|value| value.float());
    let sign_bit = 1 << (ty.bits() - 1);
    let result = match math {
        Math::Negate => return Some(Const::new(ty, first.bits ^ sign_bit)),
        Math::Abs => return Some(Const::new(ty, first.bits & !sign_bit)),
        Math::HighestBit => return Some(Const::new(ty, first.bits.checked_ilog2().map_or(u64::MAX, u64::from))),
        Math::BitCount => return Some(Const::new(ty, first.bits.count_ones().into())),
        Math::BitReverse => return Some(Const::new(ty, first.bits.reverse_bits() >> (64 - ty.bits()))),
        Math::PackHalf => return Some(Const::new(ty, half::f16::from_f64(x).to_bits().into())),
        Math::UnpackHalf => half::f16::from_bits(first.bits as u16).into(),
        Math::Divide => x / arg(1)?,
        Math::Sqrt => x.sqrt(),
        Math::InverseSqrt => x.sqrt().recip(),
        Math::Fma | Math::MulAdd if ty == Type::F32 => (x as f32).mul_add(arg(1)? as f32, arg(2)? as f32).into(),
        Math::Fma | Math::MulAdd => x.mul_add(arg(1)?, arg(2)?),
        Math::Floor => x.floor(),
        Math::Ceil => x.ceil(),
        Math::Trunc => x.trunc(),
        Math::RoundEven => x.round_ties_even(),
        Math::Sin => x.sin(),
        Math::Cos => x.cos(),
        Math::Tan => x.tan(),
        Math::Asin => x.asin(),
        Math::Acos => x.acos(),
        Math::Atan => x.atan(),
        Math::Atan2 => x.atan2(arg(1)?),
        Math::Exp => x.exp(),
        Math::Exp2 => x.exp2(),
        Math::Log => x.ln(),
        Math::Log2 => x.log2(),
        Math::Pow => x.powf(arg(1)?),
    };
    Some(Const::from_float(ty, result))
}

/// Runs a routine on constants. Gives up on one that touches the device, fails a check or takes long.
pub fn evaluate_call(routine: &Routine, args: &[Const]) -> Option<Vec<Const>> {
    Interpreter { values: FxHashMap::default(), steps: &mut { FOLDING_STEPS } }.call(routine, args)
}

/// The result of a pure routine, unless that takes more than this many statements.
pub fn evaluate_within(routine: &Routine, args: &[Const], ty: Type, mut steps: u64) -> Option<Const> {
    match &routine.meaning {
        Some(meaning) => evaluate(meaning, args, ty),
        None => Interpreter { values: FxHashMap::default(), steps: &mut steps }.call(routine, args)?.first().copied(),
    }
}

struct Interpreter<'a> {
    values: FxHashMap<u32, Const>,
    steps: &'a mut u64,
}

impl Interpreter<'_> {
    fn call(mut self, routine: &Routine, args: &[Const]) -> Option<Vec<Const>> {
        let function = &routine.function;
        self.values.extend(function.params.iter().map(|param| param.id).zip(args.iter().copied()));
        self.run(&function.body)?;
        function.results.iter().map(|&result| self.value(result)).collect()
    }

    fn value(&self, value: Value) -> Option<Const> {
        value.constant().or_else(|| self.values.get(&value.temp()?.id).copied())
    }

    /// Runs a body, and gives the label by which it was left early, if any.
    fn run(&mut self, body: &[Stmt]) -> Option<Option<Label>> {
        for stmt in body {
            *self.steps = self.steps.checked_sub(1)?;
            let args: Vec<_> = stmt.operands().iter().map(|&arg| self.value(arg)).collect::<Option<_>>()?;
            let exit = match stmt {
                Stmt::Inst(inst) => {
                    let results = self.operate(&inst.op, &args, inst.results.first().map(|temp| temp.ty))?;
                    self.values.extend(inst.results.iter().map(|temp| temp.id).zip(results));
                    None
                }
                Stmt::If { then, otherwise, .. } => self.run(if args[0].bits == 1 { then } else { otherwise })?,
                Stmt::Block { body, .. } => self.run(body)?,
                Stmt::Loop { counter, body, .. } => {
                    let mut exit = None;
                    for iteration in 0..args.first().map_or(i64::MAX, |count| count.signed()) {
                        *self.steps = self.steps.checked_sub(1)?;
                        self.values.extend(counter.map(|(temp, _)| (temp.id, Const::new(temp.ty, iteration as u64))));
                        exit = self.run(body)?;
                        if exit.is_some() {
                            break;
                        }
                    }
                    exit
                }
                Stmt::Exit(label) => Some(*label),
            };
            if exit.is_some() && exit != stmt.label() {
                return Some(exit);
            }
        }
        Some(None)
    }

    fn operate(&mut self, op: &Op, args: &[Const], ty: Option<Type>) -> Option<Vec<Const>> {
        match op {
            Op::Get(var) => Some(vec![self.values.get(&var.id).copied().unwrap_or(Const::new(var.ty, 0))]),
            Op::Set(var) => {
                self.values.insert(var.id, args[0]);
                Some(Vec::new())
            }
            Op::Check(_) => (args[0].bits == 1).then(Vec::new),
            Op::Call(routine) | Op::Library(routine) if routine.meaning.is_none() => {
                Interpreter { values: FxHashMap::default(), steps: self.steps }.call(routine, args)
            }
            _ => evaluate(op, args, ty?).map(|result| vec![result]),
        }
    }
}
