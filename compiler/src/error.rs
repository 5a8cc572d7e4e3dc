//! The two ways in which compilation fails: a refusal of the user's code, or a bug of ours.

use std::fmt;

use crate::source::{Location, Sources, Span};

/// A refusal on its way out of the compiler, still in terms of spans.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub message: String,
    pub span: Span,
    pub hint: Option<String>,
    /// The calls that led to `span`, innermost first.
    pub callers: Vec<Span>,
}

impl Refusal {
    pub fn new(span: Span, message: impl Into<String>) -> Self {
        Refusal { message: message.into(), span, hint: None, callers: Vec::new() }
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Adds the nearest of `candidates` as a hint, if one is near enough to be what was meant.
    pub fn suggest<S: AsRef<str>>(self, name: &str, candidates: impl IntoIterator<Item = S>) -> Self {
        let distance = |other: &S| strsim::damerau_levenshtein(&name.to_lowercase(), &other.as_ref().to_lowercase());
        let nearest = candidates.into_iter().filter(|other| other.as_ref() != name).min_by_key(distance);
        match nearest {
            Some(other) if distance(&other) <= name.chars().count() / 3 => {
                self.hint(format!("Did you mean `{}`?", other.as_ref()))
            }
            _ => self,
        }
    }

    pub fn resolve(self, sources: &Sources) -> Error {
        Error::Refused(Box::new(Diagnostic {
            message: self.message,
            location: sources.locate(self.span),
            hint: self.hint,
            callers: self.callers.iter().filter_map(|&span| sources.locate(span)).collect(),
        }))
    }
}

/// A refusal as the user reads it.
#[derive(Debug)]
pub struct Diagnostic {
    pub message: String,
    pub location: Option<Location>,
    pub hint: Option<String>,
    pub callers: Vec<Location>,
}

const CALLERS_SHOWN: usize = 3;

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        if let Some(location) = &self.location {
            write!(f, "\n{location}")?;
        }
        for caller in self.callers.iter().take(CALLERS_SHOWN) {
            write!(f, "\n  called from {}", caller.heading())?;
        }
        self.hint.iter().try_for_each(|hint| write!(f, "\n{hint}"))
    }
}

#[derive(Debug)]
pub enum Error {
    Refused(Box<Diagnostic>),
    /// A failure past the front end, with the IR that caused it.
    Bug {
        message: String,
        ir: String,
    },
}

impl Error {
    pub(crate) fn bug(message: impl Into<String>) -> Self {
        Error::Bug { message: message.into(), ir: String::new() }
    }
}
