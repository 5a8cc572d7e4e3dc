//! Detects the one x86 instruction that LLVM 22 is known to miscompile.
//!
//! LLVM gives `vpternlog` a wrong truth table when it folds both a blend and a load into it, as it would for
//! `x & M | y & ~M if c else x`. The back end derives that pattern from many others, so it cannot be avoided in the
//! IR. The object code is searched instead.

/// Whether the code may contain an AVX-512 `vpternlog` with merge masking. The operands are not examined, because the
/// load may have been hoisted out again after the fold.
pub fn may_be_miscompiled(code: &[u8]) -> bool {
    const EVEX: u8 = 0x62;
    const OPCODE: u8 = 0x25;
    code.array_windows().any(|&[prefix, map, legacy, masking, opcode]| {
        let is_ternary = (prefix, map & 0b111, legacy & 0b11, opcode) == (EVEX, 0b011, 0b01, OPCODE);
        let blends = masking & 0b111 != 0 && masking >> 7 == 0;
        is_ternary && blends
    })
}
