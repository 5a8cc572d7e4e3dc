//! Tests of the compiler alone, with no Python and no device. The tests of behaviour are in the top `tests/` folder.

#![expect(clippy::unwrap_used, clippy::panic, reason = "a test fails by panicking")]

mod conditions;
mod fixture;
mod layers;
mod layout;
mod passes;
mod ranges;
mod verifier;
