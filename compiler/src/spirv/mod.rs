//! Writes a Vulkan compute module from the listing of an optimised LLVM module.
//!
//! Every float operation is marked `NoContraction`: what may be fused already has been, and drivers reassociate
//! whatever is not marked.

mod function;
mod instruction;
mod module;
mod operation;
mod structure;

use rspirv::binary::{Assemble, Disassemble};

use crate::error::Error;
use crate::front::TypedKernel;
use crate::llvm::Unit;
use crate::llvm::listing::Listing;

impl From<rspirv::dr::Error> for Error {
    fn from(error: rspirv::dr::Error) -> Error {
        Error::bug(error.to_string())
    }
}

pub fn write(listing: &Listing, unit: &Unit, typed: &TypedKernel) -> Result<Vec<u32>, Error> {
    let mut module = module::Writer::new(unit, typed);
    let ids: Vec<_> = listing.functions.iter().map(|_| module.b.id()).collect();
    for (index, listed) in listing.functions.iter().enumerate() {
        function::write(&mut module, listed, &ids, index)?;
    }
    Ok(module.finish(ids[0]).assemble())
}

pub fn disassemble(words: &[u32]) -> Result<String, Error> {
    Ok(rspirv::dr::load_words(words).map_err(|error| Error::bug(error.to_string()))?.disassemble())
}
