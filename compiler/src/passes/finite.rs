//! Makes each float operation fault if it gives an infinity from finite operands, or a NaN from operands that have none.
//!
//! ```text
//! y = log x   =>   y = log x; check.FloatingPointError (finite y or nan x or infinite x and not nan y), x, y
//! ```
//!
//! It runs on each of the user's functions as it is typed, while a math function is still one operation.

use crate::ir::dtype::{DType, Scalar};
use crate::ir::*;

/// The exponent of a float16.
const HALF_EXPONENT: i32 = 0x7C00;
const BFLOAT16_EXPONENT: i32 = 0x7F80;

pub fn check_finite(function: &mut Function) {
    Builder::rebuild(function, |b, body| {
        b.expand(body, &mut |b, inst| {
            b.push(inst.clone());
            check(b, &inst);
        });
    });
}

fn check(b: &mut Builder, inst: &Inst) {
    if !inst.args.iter().any(|operand| operand.ty().is_float()) {
        return;
    }
    let mut results: Values = inst.results.iter().map(|&temp| b.observe(temp.into())).collect();
    let mut operands: Values = inst.args.iter().map(|&arg| b.observe(arg)).collect();
    let name = match &inst.op {
        Op::Add => "+".to_owned(),
        Op::Sub => "-".to_owned(),
        Op::Mul | Op::FusableMul => "*".to_owned(),
        Op::Convert(_) if results[0].ty() == Type::F32 => "float32".to_owned(),
        Op::Math(math) if math.is_approximate() => math.name().to_owned(),
        Op::Library(routine) => routine.function.name.split('.').next().unwrap_or_default().to_owned(),
        Op::Atomic(Atomic::Add, ..) => {
            operands[0] = results[0];
            results[0] = b.add(operands[0], operands[1]);
            "+".to_owned()
        }
        _ => return,
    };
    let (name, is_finite) = match name.trim_start_matches("fast_") {
        own @ ("half_bits" | "bfloat16_bits") => {
            let (dtype, mask) =
                if own == "half_bits" { ("float16", HALF_EXPONENT) } else { ("bfloat16", BFLOAT16_EXPONENT) };
            let exponent = b.and(results[0], Value::i32(mask));
            results[0] = Value::float(Type::F32, f64::INFINITY);
            (dtype, b.ne(exponent, Value::i32(mask)))
        }
        "divide" => ("/", are_finite(b, &results)),
        "half_power" => ("sqrt", are_finite(b, &results)),
        "floor_divide" => ("//", are_finite(b, &results)),
        "modulo" => ("%", are_finite(b, &results)),
        other => (other, are_finite(b, &results)),
    };
    let were_finite = are_finite(b, &operands);
    let (were_numbers, are_numbers) = (have_no_nan(b, &operands), have_no_nan(b, &results));
    let (had_infinity, had_nan) = (b.not(were_finite), b.not(were_numbers));
    let passes_infinity_on = b.and(had_infinity, are_numbers);
    let is_inherited = b.or(had_nan, passes_infinity_on);
    let is_innocent = b.or(is_finite, is_inherited);
    b.check(is_innocent, message(name, &operands, &results), &[operands, results].concat());
}

fn are_finite(b: &mut Builder, values: &[Value]) -> Value {
    values.iter().filter(|value| value.ty().is_float()).fold(Value::TRUE, |all, &value| {
        let size = b.math(Math::Abs, &[value]);
        let is_finite = b.lt(size, Value::float(value.ty(), f64::INFINITY));
        b.and(all, is_finite)
    })
}

fn have_no_nan(b: &mut Builder, values: &[Value]) -> Value {
    values.iter().filter(|value| value.ty().is_float()).fold(Value::TRUE, |all, &value| {
        let is_number = b.eq(value, value);
        b.and(all, is_number)
    })
}

/// Reads as "1.0 / 0.0 gives inf", or as "log(-1.0) gives nan".
fn message(name: &str, operands: &[Value], results: &[Value]) -> Message {
    let text = |text: &str| Piece::Text(text.to_owned());
    let number = |value: &Value| {
        Piece::number(Scalar::of(match value.ty() {
            Type::F32 => DType::F32,
            Type::F64 => DType::F64,
            Type::I64 | Type::Ptr => DType::I64,
            Type::I32 => DType::I32,
            Type::Bool => DType::Bool,
        }))
    };
    let list = |values: &[Value], separator: &str| -> Vec<Piece> {
        values.iter().flat_map(|value| [text(separator), number(value)]).skip(1).collect()
    };
    let call = match name.starts_with(char::is_alphabetic) {
        true => [vec![text(&format!("{name}("))], list(operands, ", "), vec![text(")")]].concat(),
        false => list(operands, &format!(" {name} ")),
    };
    let pieces = [call, vec![text(" gives ")], list(results, ", ")].concat();
    Message { exception: Some(Exception::Named("FloatingPointError")), pieces }
}
