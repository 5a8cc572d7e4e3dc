//! Tiles: small arrays of constant shape that a whole group holds, a few elements in each work-item's registers.
//!
//! The user's code is written for one group. Every work-item runs it, with the same numbers and its own share of each tile.
//! A tile is a compound of those registers, so joins, calls and structs need nothing new. Its [`TileLayout`] says which
//! elements they are, and tiles of different layouts meet through shared memory.

mod api;
mod elementwise;
mod exchange;
mod layout;
mod memory;
pub mod once;
mod plan;
mod product;
mod reduction;
mod units;

use std::sync::Arc;

use super::join::varying;
use super::ufunc::Ufunc;
use super::value::{Number, Tag, Val};
use super::{Res, Scope};
use crate::abi::matrix::TileLayout;
use crate::ir::dtype::{DType, Scalar};
use crate::source::Span;
pub use api::TileFunction;
use layout::{Bits, COLUMNS, ROWS};
pub use plan::Plan;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tile {
    /// A tile with one axis is one row.
    extents: [i64; 2],
    ndim: usize,
    dtype: DType,
    form: Form,
    origin: Option<Origin>,
}

/// What a tile's parts are. Only the first form has a layout. The others are computed in whichever layout their user wants.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Form {
    /// The registers. Elements of less than four bytes are packed into words.
    Held(TileLayout),
    /// The number that every element is.
    Uniform,
    /// None: each element is its own index along this axis.
    Indices(usize),
    /// The operands of an element-wise operation or of a cast.
    Map(Ufunc),
    Cast,
    /// Two factors. It waits to see whether it is added to a tile, and lasts no longer than its expression.
    Product,
}

/// The load that gave a tile its layout, and where that is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Origin {
    span: Span,
    scope: u32,
    loops: usize,
}

fn bits_of(extents: [i64; 2]) -> Bits {
    extents.map(|extent| (extent as u64).next_power_of_two().ilog2() as usize)
}

fn spelled(shape: &[i64]) -> String {
    if let [length] = shape { format!("({length},)") } else { format!("({}, {})", shape[0], shape[1]) }
}

/// Whether elements of this type are held as bits, several to a word.
fn is_packed(dtype: DType) -> bool {
    dtype.size() < 4 && dtype != DType::Bool
}

impl Tile {
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &[i64] {
        &self.extents[2 - self.ndim..]
    }

    pub fn describe(&self) -> String {
        format!("tile of {} with shape {}", self.dtype.name(), spelled(self.shape()))
    }

    fn bits(&self) -> Bits {
        bits_of(self.extents)
    }

    fn layout(&self) -> Option<&TileLayout> {
        if let Form::Held(layout) = &self.form { Some(layout) } else { None }
    }

    fn with_form(&self, form: Form) -> Tile {
        Tile { form, ..self.clone() }
    }

    fn of(self, parts: impl IntoIterator<Item = Val>) -> Val {
        Val::compound(Tag::Tile(Arc::new(self)), parts)
    }
}

impl Val {
    pub fn tile(&self) -> Option<&Tile> {
        if let Val::Compound(Tag::Tile(tile), _) = self { Some(tile) } else { None }
    }

    pub fn is_tile(&self) -> bool {
        self.tile().is_some()
    }

    pub fn is_pending_product(&self) -> bool {
        self.tile().is_some_and(|tile| tile.form == Form::Product)
    }

    /// Swaps the two axes of a tile, and gives the result this many.
    fn turned(&self, ndim: usize) -> Val {
        let Some(tile) = self.tile() else { return self.clone() };
        let form = match &tile.form {
            Form::Held(layout) => Form::Held(layout.transposed()),
            Form::Indices(axis) => Form::Indices(1 - axis),
            other => other.clone(),
        };
        let extents = [tile.extents[COLUMNS], tile.extents[ROWS]];
        Tile { extents, ndim, dtype: tile.dtype, form, origin: None }.of(self.parts().iter().map(|part| part.turned(2)))
    }

    fn with_ndim(&self, ndim: usize) -> Val {
        self.tile().map_or_else(|| self.clone(), |tile| Tile { ndim, ..tile.clone() }.of(self.parts().to_vec()))
    }
}

impl Scope<'_, '_> {
    fn items(&self) -> u32 {
        self.typer.tiles.items(self.typer.target)
    }

    fn coalesced(&self, tile: &Tile) -> TileLayout {
        TileLayout::coalesced(tile.bits(), tile.dtype, self.items())
    }

    /// Checks a new tile's size. It has no parts yet.
    fn new_tile(&mut self, shape: &[i64], dtype: DType) -> Res<Tile> {
        let extents = match *shape {
            [columns @ 1..=i64::MAX] => [1, columns],
            [rows @ 1..=i64::MAX, columns @ 1..=i64::MAX] => [rows, columns],
            _ => {
                return self.refuse("a tile has one or two axes, and no extent of 0");
            }
        };
        let elements = 1u128 << bits_of(extents).iter().sum::<usize>();
        let limit = plan::most_elements(self.typer.target);
        if elements > limit.into() {
            let (shape, device) = (spelled(shape), &self.typer.target.name);
            return self.refuse_with(
                format!(
                    "a tile of shape {shape} takes room for {elements} elements, and the limit on {device} is {limit}"
                ),
                "Use smaller tiles, and loop over them. Each extent is rounded up to a power of two.",
            );
        }
        let largest = &mut self.typer.tiles.found.largest;
        *largest = (*largest).max(elements as u64);
        Ok(Tile { extents, ndim: shape.len(), dtype, form: Form::Uniform, origin: None })
    }

    /// A tile that an operation is about to use.
    fn tile_operand(&mut self, val: &Val) -> Res<(Tile, Val)> {
        // How it is typed depends on the plan of this kernel.
        self.typer.tally.is_entangled = true;
        let val = self.finish_product(val.clone())?;
        match val.tile() {
            Some(tile) => Ok((tile.clone(), val.clone())),
            None => self.refuse_with(
                format!("this needs a tile, not {}", val.describe()),
                "Make one with `lp.tiles.load` or `lp.tiles.full`.",
            ),
        }
    }

    /// The layout in which tiles of one shape should meet, if any of them has one. A product's is the dearest to change.
    fn meeting_layout<'t>(&self, tiles: impl IntoIterator<Item = &'t Tile>) -> Option<(TileLayout, Option<Origin>)> {
        let held = tiles.into_iter().filter_map(|tile| Some((tile.layout()?, tile)));
        let is_plain = |layout: &TileLayout| {
            let dtypes = [DType::I8, DType::I16, DType::I32, DType::I64, DType::C128];
            dtypes.into_iter().any(|dtype| *layout == TileLayout::coalesced(layout.bits(), dtype, self.items()))
        };
        held.min_by_key(|own| is_plain(own.0)).map(|(layout, tile)| (layout.clone(), tile.origin))
    }

    /// The pattern for a join of two tiles that are not the same.
    pub fn unify_tiles(&mut self, a: &Tile, b: &Tile) -> Option<Val> {
        (a.shape() == b.shape() && a.dtype == b.dtype).then_some(())?;
        let layout = self.meeting_layout([a, b]).map_or_else(|| self.coalesced(a), |chosen| chosen.0);
        let (ty, count) = match is_packed(a.dtype) {
            true => (Scalar::of(DType::U32), (layout.registers() * a.dtype.size() as usize).div_ceil(4)),
            false => (Scalar::of(a.dtype), layout.registers()),
        };
        let register = Val::from(Number::from_parts(ty, |_, register| varying(register)));
        Some(Tile { origin: None, ..a.with_form(Form::Held(layout)) }.of(vec![register; count]))
    }

    /// Puts a tile in the registers of a pattern. None if the pattern is not a tile that has a layout.
    pub fn coerce_tile(&mut self, val: &Val, pattern: &Val) -> Res<Option<Val>> {
        let Some(layout) = pattern.tile().and_then(Tile::layout) else { return Ok(None) };
        Ok(Some(pattern.with_parts(self.held_in(val, layout)?.parts().to_vec())))
    }
}
