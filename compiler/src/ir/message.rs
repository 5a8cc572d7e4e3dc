//! Text that a kernel prints or raises. The device sends the numbers; the host formats them.

use crate::ir::dtype::Scalar;

/// Names a Python object. The same object has the same handle throughout one compilation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Handle(pub u32);

/// What makes text of a value: `str`, `repr`, or the value's own `__format__`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Conversion {
    Str,
    Repr,
    Format,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Piece {
    Text(String),
    /// Makes a print one step of a trace, in which this name or target, if any, got the value that follows. It takes the
    /// number of times that the work-item has been here before.
    Step(Option<String>),
    /// Makes a print the start of a launch's trace.
    Start,
    /// Takes the next value, or the next two if it is complex. `spec` is as in an f-string.
    Number {
        ty: Scalar,
        conversion: Conversion,
        spec: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Exception {
    /// One of Python's or of Lapilli's.
    Named(&'static str),
    Host(Handle),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Message {
    /// None for a print.
    pub exception: Option<Exception>,
    pub pieces: Vec<Piece>,
}

impl Piece {
    /// A number as `str` shows it.
    pub fn number(ty: Scalar) -> Piece {
        Piece::Number { ty, conversion: Conversion::Str, spec: String::new() }
    }
}

impl Message {
    /// A fault in which each `{}` stands for a Python int.
    pub fn fault(exception: &'static str, template: &str) -> Message {
        let mut pieces = Vec::new();
        for (index, text) in template.split("{}").enumerate() {
            if index > 0 {
                pieces.push(Piece::number(Scalar::INT));
            }
            pieces.push(Piece::Text(text.to_owned()));
        }
        Message { exception: Some(Exception::Named(exception)), pieces }
    }

    pub fn is_of_trace(&self) -> bool {
        matches!(self.pieces.first(), Some(Piece::Step(_) | Piece::Start))
    }

    /// The template for a tuple of this many ints.
    pub fn tuple(length: usize) -> String {
        format!("({}{})", vec!["{}"; length].join(", "), if length == 1 { "," } else { "" })
    }
}
