//! Writes a Vulkan compute module from the listing of an optimised LLVM module.
//!
//! Float operations are marked `NoContraction`. An earlier pass has already fused what may be fused, and drivers
//! reassociate whatever is not marked.

mod function;
mod instruction;
mod matrix;
mod module;
mod operation;
mod structure;

use rspirv::binary::{Assemble, Disassemble};
use rspirv::dr::Operand;

use crate::error::Error;
use crate::llvm::Unit;
use crate::llvm::listing::{Kind, Listing};
use crate::source::{Annotated, Line};
use crate::typed::TypedKernel;

impl From<rspirv::dr::Error> for Error {
    fn from(error: rspirv::dr::Error) -> Error {
        Error::bug(error.to_string())
    }
}

fn build(listing: &Listing, unit: &Unit, typed: &TypedKernel) -> Result<rspirv::dr::Module, Error> {
    let mut module = module::Writer::new(unit, typed);
    let ids: Vec<_> = listing.functions.iter().map(|_| module.b.id()).collect();
    for (index, listed) in listing.functions.iter().enumerate() {
        let instructions =
            listing.functions.iter().flat_map(|caller| &caller.blocks).flat_map(|block| &block.instructions);
        let calls =
            instructions.filter(|inst| matches!(inst.kind, Kind::Call(callee) if callee == index)).take(2).count();
        function::write(&mut module, listed, &ids, index, calls)?;
    }
    Ok(module.finish(ids[0]))
}

pub fn write(listing: &Listing, unit: &Unit, typed: &TypedKernel) -> Result<Vec<u32>, Error> {
    Ok(build(listing, unit, typed)?.assemble())
}

/// Disassembles a listing that has source lines. Line markers use no ids, so the text matches the module that [`write`]
/// produces without them.
pub fn disassemble(listing: &Listing, unit: &Unit, typed: &TypedKernel) -> Result<Annotated, Error> {
    let (module, mut annotated, mut line) = (build(listing, unit, typed)?, Vec::new(), None);
    for row in module.disassemble().lines() {
        match row.split_whitespace().collect::<Vec<_>>()[..] {
            ["OpNoLine"] => line = None,
            ["OpLine", _, number, source] => {
                line = source.parse().ok().zip(number.parse().ok()).map(|(source, number)| Line { source, number })
            }
            [id, "=", "OpConstant", ty, "inf" | "-inf" | "NaN"] if let Some(literal) = special_float(&module, id) => {
                annotated.push((format!("{id} = OpConstant {ty} {literal}"), line))
            }
            _ => annotated.push((row.to_owned(), line)),
        }
    }
    Ok(annotated)
}

/// SPIR-V's assembly has no words for an infinity or a NaN. They are hexadecimal floats with one exponent too many.
fn special_float(module: &rspirv::dr::Module, id: &str) -> Option<String> {
    let id = id.strip_prefix('%')?.parse().ok();
    let (is_negative, fraction, exponent) =
        match module.types_global_values.iter().find(|inst| inst.result_id == id)?.operands[..] {
            [Operand::LiteralBit32(bits)] => (bits >> 31 == 1, u64::from(bits) << 41, 128),
            [Operand::LiteralBit64(bits)] => (bits >> 63 == 1, bits << 12, 1024),
            _ => return None,
        };
    let digits = format!("1.{fraction:016x}");
    Some(format!(
        "{}0x{}p+{exponent}",
        if is_negative { "-" } else { "" },
        digits.trim_end_matches('0').trim_end_matches('.')
    ))
}
