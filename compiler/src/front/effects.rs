//! Tracks the side effects that invalidate lazily evaluated values.
//!
//! An array expression is computed where it is used, and an iterator is just the sequence that it walks. That gives
//! Python's result only until something changes the expression's operands, updates the array that it stands for, or
//! advances the iterator. Each such [`Effect`] makes the values that it may touch *stale*, and using a stale value is
//! refused.
//!
//! An array expression of constant shape is stored in private memory when it gets a name, so it never goes stale. When
//! one of run-time shape is refused, `type_kernel` tries again with the launch's extents as constants.

use super::value::{Lazy, Tag, Val};
use super::{Res, Scope};
use crate::ir::Space;
use crate::source::Span;
use crate::syntax::Symbol;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    Write(Space),
    /// A barrier or a fence, after which the writes of other work-items show.
    Synchronisation,
    /// An update in place of an array expression. Only the variable that was updated gets the new value.
    Update(Owner),
    /// A walk through the iterator that was made at this place.
    Iteration(Span),
}

/// Tells which array expressions may be one NumPy array, or views of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Owner {
    /// It has no name yet, so nothing else can refer to it.
    Nobody,
    /// It was first given to this variable of the function being typed.
    Variable(Symbol),
    /// It had a name in a function that called this one.
    Caller,
    Unknown,
}

impl Owner {
    fn may_share_with(self, other: Owner) -> bool {
        let both = [self, other];
        !both.contains(&Owner::Nobody) && (self == other || both.contains(&Owner::Unknown))
    }
}

impl Effect {
    /// Whether the effect can matter to the caller of the function in which it happens.
    pub fn reaches_caller(self) -> bool {
        !matches!(self, Effect::Update(Owner::Nobody | Owner::Variable(_)))
    }
}

impl Val {
    /// The same value, with another owner for each array expression that it holds.
    pub fn with_owners(&self, change: &impl Fn(Owner) -> Owner) -> Val {
        match self {
            Val::Lazy(lazy) => Lazy { owner: change(lazy.owner), ..Lazy::clone(lazy) }.into(),
            Val::Compound(_, parts) if self.is_lazy() => {
                self.with_parts(parts.iter().map(|part| part.with_owners(change)).collect())
            }
            other => other.clone(),
        }
    }

    /// The same value, with an owner for each array expression that has none.
    pub fn owned_by(&self, first: Owner) -> Val {
        self.with_owners(&|owner| if owner == Owner::Nobody { first } else { owner })
    }

    /// The owner of each array expression that it holds.
    pub fn owners(&self) -> Vec<Owner> {
        match self {
            Val::Lazy(lazy) => vec![lazy.owner],
            other => other.parts().iter().flat_map(Val::owners).collect(),
        }
    }

    /// Whether any part of it can go stale.
    pub fn is_lazy(&self) -> bool {
        self.any(&|part| matches!(part, Val::Lazy(_) | Val::Stale(..) | Val::Compound(Tag::Iterator(..), _)))
    }
}

impl Scope<'_, '_> {
    /// Records an effect, and marks as stale the variables that it invalidates.
    pub(super) fn note_effect(&mut self, effect: Effect) {
        let noted = (effect, self.b.span);
        self.effects.push(noted);
        for symbol in (0..self.locals.len()).filter(|_| self.has_lazy_values) {
            if let Some(mut binding) = self.locals[symbol].take() {
                binding.val = self.after(&binding.val, noted);
                self.locals[symbol] = Some(binding);
            }
        }
    }

    /// Notes that the iterators in an iterable are about to be advanced.
    pub(super) fn consume(&mut self, iterable: &Val) -> Res<()> {
        let (mut pending, mut seen) = (vec![iterable], Vec::new());
        while let Some(val) = pending.pop() {
            if let Val::Compound(Tag::Iterator(_, site), parts) = val {
                if seen.contains(site) {
                    return self
                        .refuse_with("this takes items from one iterator in two places", "Use indices instead.");
                }
                seen.push(*site);
                pending.extend(&parts[..]);
            }
        }
        seen.into_iter().for_each(|site| self.note_effect(Effect::Iteration(site)));
        Ok(())
    }

    /// What becomes of a value after an effect.
    fn after(&self, val: &Val, (effect, span): (Effect, Span)) -> Val {
        let is_written = |part: &Val| match (part, effect) {
            (Val::View(view), Effect::Write(space)) => self.typer.allocs.may_alias(view.space, space),
            (Val::View(view), Effect::Synchronisation) => !matches!(view.space, Space::Private(_)),
            _ => false,
        };
        match (val, effect) {
            (Val::Lazy(lazy), Effect::Update(owner)) if lazy.owner.may_share_with(owner) => Val::Stale(effect, span),
            (Val::Lazy(_), _) if val.any(&is_written) => Val::Stale(effect, span),
            (Val::Compound(Tag::Iterator(_, site), _), Effect::Iteration(walked)) if *site == walked => {
                Val::Stale(effect, span)
            }
            (Val::Compound(_, parts), _) => {
                val.with_parts(parts.iter().map(|part| self.after(part, (effect, span))).collect())
            }
            _ => val.clone(),
        }
    }

    /// Refuses a value that is stale, or has become so since `self.effects` had `mark` entries.
    pub(super) fn require_fresh(&mut self, val: Val, mark: usize) -> Res<Val> {
        fn cause(val: &Val) -> Option<(Effect, Span)> {
            match val {
                Val::Stale(effect, span) => Some((*effect, *span)),
                Val::Compound(_, parts) => parts.iter().find_map(cause),
                _ => None,
            }
        }
        if !val.is_lazy() {
            return Ok(val);
        }
        let val = self.effects[mark..].iter().fold(val, |val, &effect| self.after(&val, effect));
        let Some((effect, span)) = cause(&val) else { return Ok(val) };
        let line = self.typer.sources.locate(span).map_or(0, |location| location.line);
        match effect {
            Effect::Iteration(_) => self.refuse_with(
                format!("line {line} has taken items from this iterator, and a kernel cannot resume one"),
                "Make the iterator anew, or use an index.",
            ),
            Effect::Update(_) => self.refuse_unstored(format!("line {line} may have updated it through another name")),
            _ => self.refuse_unstored(format!("line {line} may have written its operands")),
        }
    }

    /// Refuses something that would work if an array expression were kept in memory.
    pub(super) fn refuse_unstored<T>(&mut self, problem: impl std::fmt::Display) -> Res<T> {
        self.typer.needs_extents = true;
        self.refuse_with(
            format!("this array expression is computed where it is used, but {problem}"),
            "It is kept in memory only if it has a name, fits in private memory, and has a shape that depends on nothing \
             but constants and the arguments' shapes. Store it in an array first.",
        )
    }
}
