//! A record of where paths join with different types. CPython cannot see that, so the simulator is told.

use std::sync::Arc;

use super::Scope;
use super::value::Val;
use crate::dtype::Scalar;
use crate::source::Span;

/// The line and byte column at which a node starts, then those at which it ends.
pub type Site = [u32; 4];

pub struct Promotion {
    pub span: Span,
    pub site: Site,
    /// The turn of each enclosing unrolled loop to which this applies.
    pub turns: Vec<(Site, u32)>,
    pub place: Place,
}

pub enum Place {
    /// A variable, after an `if` or a loop.
    After(Arc<str>, Promoted),
    /// A variable, on entering a loop and on going round it.
    Turn(Arc<str>, Promoted),
    /// The value of an expression.
    Value(Promoted),
    Return(Promoted),
    /// No join: a variable is given a value of this type, which is of interest only to the user.
    Bound(Arc<str>, String),
    /// What holds within the function that is called here.
    Call(Arc<[Promotion]>),
}

#[derive(PartialEq, Eq)]
pub enum Promoted {
    Unchanged,
    Number(Scalar),
    Tuple(Vec<Promoted>),
}

/// The place and the resulting type of each join of different types, with those in callees.
pub(super) fn joins(promotions: &[Promotion]) -> Vec<(Site, &Promoted)> {
    let mut found = Vec::new();
    for promotion in promotions {
        match &promotion.place {
            Place::Call(inner) => found.extend(joins(inner)),
            Place::Bound(..) => {}
            Place::After(_, ty) | Place::Turn(_, ty) | Place::Value(ty) | Place::Return(ty) => {
                found.push((promotion.site, ty))
            }
        }
    }
    found
}

impl Promoted {
    pub(super) fn of(val: &Val) -> Promoted {
        match (val, val.items()) {
            (Val::Number(number), _) => Promoted::Number(number.ty),
            (_, Some(items)) => Promoted::Tuple(items.iter().map(Promoted::of).collect()),
            _ => Promoted::Unchanged,
        }
    }
}

impl Scope<'_, '_> {
    fn site(&self, span: Span) -> Option<Site> {
        let start = self.typer.sources.position(span.source, span.start)?;
        let end = self.typer.sources.position(span.source, span.end)?;
        Some([start.0, start.1, end.0, end.1])
    }

    pub(super) fn record(&mut self, span: Span, place: Place) {
        if let Some(site) = self.site(span) {
            let turns = self.turns.iter().filter_map(|&(span, turn)| Some((self.site(span)?, turn))).collect();
            self.promotions.push(Promotion { span, site, turns, place });
        }
    }
}
