//! A record of where paths join with different types. CPython cannot see that, so the simulator is told.

use super::Scope;
use super::value::Val;
use crate::source::Span;
use crate::typed::{Place, Promoted, Promotion, Site};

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
