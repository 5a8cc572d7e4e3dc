//! Function source, positions in it, and how a position is shown to the user.

use std::fmt;
use std::sync::Arc;

use unicode_width::UnicodeWidthStr;

/// The whole lines that hold one function.
#[derive(Debug, PartialEq, Eq)]
pub struct Source {
    pub function: String,
    /// The file or cell, as the user knows it.
    pub file: String,
    pub first_line: u32,
    pub text: String,
    /// Where a lambda lies in `text`. A `def` has all of it.
    pub lambda: Option<(usize, usize)>,
}

/// A range of bytes in one of a kernel's [`Sources`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    pub source: u32,
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// Marks library code, which takes the span of the user's call when it is linked.
    pub const NONE: Span = Span { source: u32::MAX, start: 0, end: 0 };

    pub fn or(self, fallback: Span) -> Span {
        if self.source == Span::NONE.source { fallback } else { self }
    }
}

/// A line of the file that holds one of a kernel's [`Sources`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Line {
    pub source: u32,
    pub number: u32,
}

/// Rows of text, each with the line of source that it comes from.
pub type Annotated = Vec<(String, Option<Line>)>;

/// Every function that went into one kernel.
#[derive(Clone, Debug, Default)]
pub struct Sources(Vec<(Arc<Source>, Vec<u32>)>);

impl Sources {
    pub fn add(&mut self, source: Arc<Source>) -> u32 {
        let breaks = source.text.match_indices('\n').map(|(at, _)| at as u32 + 1);
        let line_starts = std::iter::once(0).chain(breaks).collect();
        self.0.push((source, line_starts));
        self.0.len() as u32 - 1
    }

    pub fn iter(&self) -> impl Iterator<Item = &Source> {
        self.0.iter().map(|entry| &*entry.0)
    }

    pub fn line(&self, span: Span) -> Option<Line> {
        Some(Line { source: span.source, number: self.position(span.source, span.start)?.0 })
    }

    pub fn text(&self, span: Span) -> &str {
        let source = self.0.get(span.source as usize);
        source.and_then(|(source, _)| source.text.get(span.start as usize..span.end as usize)).unwrap_or("")
    }

    /// The line of the file, and the column in bytes, of an offset.
    pub fn position(&self, source: u32, offset: u32) -> Option<(u32, u32)> {
        let (source, line_starts) = self.0.get(source as usize)?;
        let index = line_starts.partition_point(|&start| start <= offset) - 1;
        Some((source.first_line + index as u32, offset - line_starts[index]))
    }

    pub fn locate(&self, span: Span) -> Option<Location> {
        let (line, column) = self.position(span.source, span.start)?;
        let source = &self.0[span.source as usize].0;
        let text = source.text.get((span.start - column) as usize..)?.lines().next().unwrap_or("");
        let start = text.floor_char_boundary(column as usize);
        let end = text.floor_char_boundary((column + span.end - span.start) as usize);
        Some(Location {
            file: source.file.clone(),
            function: source.function.clone(),
            line,
            before: text[..start].trim_start().to_owned(),
            marked: text[start..end].to_owned(),
            after: text[end..].trim_end().to_owned(),
        })
    }
}

/// A line of source, cut around the part that matters.
#[derive(Clone, Debug)]
pub struct Location {
    pub file: String,
    pub function: String,
    pub line: u32,
    before: String,
    marked: String,
    after: String,
}

/// How many characters of each part of a line are shown; generated code can have very long lines.
const EXCERPT: usize = 100;

impl Location {
    pub fn text(&self) -> String {
        format!("{}{}{}", self.before, self.marked, self.after)
    }

    pub fn heading(&self) -> String {
        format!("{}, line {}, in {}", self.file, self.line, self.function)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let head = |part: &str| match part.char_indices().nth(EXCERPT) {
            Some((cut, _)) => format!("{}...", &part[..cut]),
            None => part.to_owned(),
        };
        let before = match self.before.char_indices().nth_back(EXCERPT) {
            Some((cut, _)) => format!("...{}", &self.before[cut..]),
            None => self.before.clone(),
        };
        let [before, marked, after] = [before, head(&self.marked), head(&self.after)].map(|s| s.replace('\t', " "));
        writeln!(f, "  {}", self.heading())?;
        writeln!(f, "    {before}{marked}{after}")?;
        write!(f, "    {}{}", " ".repeat(before.width()), "^".repeat(marked.width().max(1)))
    }
}
