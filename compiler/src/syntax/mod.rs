//! Our own tree for one Python function. Only `parse` knows the parser's.
//!
//! What kernels cannot do is kept as an `Unsupported` node, so that it may stand in a dead branch.

mod liveness;
mod parse;

use std::sync::Arc;

pub use liveness::{Liveness, SymbolSet};
pub use parse::parse;

use crate::ir::Conversion;
use crate::source::Span;

/// An index into [`FunctionDef::symbols`].
pub type Symbol = usize;

pub struct FunctionDef {
    /// The function's name, where it stands in the source.
    pub span: Span,
    pub params: Vec<Param>,
    pub body: Vec<Stmt>,
    pub symbols: Vec<SymbolInfo>,
}

pub struct SymbolInfo {
    pub name: Arc<str>,
    pub local: bool,
}

pub struct Param {
    pub symbol: Symbol,
    pub kind: ParamKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ParamKind {
    PositionalOnly,
    Ordinary,
    Rest,
    KeywordOnly,
}

pub struct Unsupported {
    pub what: &'static str,
    pub hint: &'static str,
}

pub struct Stmt {
    pub kind: StmtKind,
    pub span: Span,
}

pub enum StmtKind {
    Expr(Expr),
    Assign(Vec<Expr>, Expr),
    Augment(Expr, BinaryOp, Expr),
    If(Expr, Vec<Stmt>, Vec<Stmt>),
    /// The head, the body and the `else` clause.
    Loop(LoopHead, Vec<Stmt>, Vec<Stmt>),
    Break,
    Continue,
    Return(Option<Expr>),
    Assert(Expr, Option<Expr>),
    Raise(Expr),
    Pass,
    Unsupported(Unsupported),
}

pub enum LoopHead {
    While(Expr),
    For { target: Expr, iterable: Expr },
}

pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

pub enum ExprKind {
    Literal(Literal),
    Name(Symbol),
    Tuple(Vec<Expr>),
    List(Vec<Expr>),
    Starred(Box<Expr>),
    Attribute(Box<Expr>, Arc<str>),
    Subscript(Box<Expr>, Box<Expr>),
    Slice(Box<[Expr; 3]>),
    Call(Box<Expr>, Vec<Expr>, Vec<(Arc<str>, Expr)>),
    Unary(UnaryOp, Box<Expr>),
    Binary(BinaryOp, Box<Expr>, Box<Expr>),
    Logical(LogicalOp, Vec<Expr>),
    Compare(Box<Expr>, Vec<(CompareOp, Expr)>),
    /// The condition, then the two values.
    Conditional(Box<[Expr; 3]>),
    Named(Symbol, Box<Expr>),
    /// The parts of an f-string.
    Joined(Vec<Expr>),
    Formatted {
        value: Box<Expr>,
        conversion: Conversion,
        spec: Option<Box<Expr>>,
    },
    Unsupported(Unsupported),
}

pub enum Literal {
    None,
    Ellipsis,
    Bool(bool),
    Int(i64),
    /// The digits of an integer past the range of int64.
    LongInt(String),
    Float(f64),
    Imaginary(f64),
    Str(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnaryOp {
    Plus,
    Minus,
    Invert,
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    Div,
    FloorDiv,
    Mod,
    Pow,
    Shl,
    Shr,
    And,
    Or,
    Xor,
    MatMul,
}

impl UnaryOp {
    /// The name of its function in Python's `operator` module.
    pub fn function(self) -> &'static str {
        ["pos", "neg", "invert", "not_"][self as usize]
    }
}

impl BinaryOp {
    /// The name of its function in Python's `operator` module.
    pub fn function(self) -> &'static str {
        ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift", "and_", "or_", "xor", "matmul"]
            [self as usize]
    }

    pub fn symbol(self) -> &'static str {
        ["+", "-", "*", "/", "//", "%", "**", "<<", ">>", "&", "|", "^", "@"][self as usize]
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LogicalOp {
    And,
    Or,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CompareOp {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
    Is,
    IsNot,
    In,
    NotIn,
}

impl CompareOp {
    /// The name of its function in Python's `operator` module, for the six that compare values.
    pub fn function(self) -> Option<&'static str> {
        ["eq", "ne", "lt", "le", "gt", "ge"].get(self as usize).copied()
    }

    pub fn symbol(self) -> &'static str {
        ["==", "!=", "<", "<=", ">", ">=", "is", "is not", "in", "not in"][self as usize]
    }
}

impl Expr {
    pub fn children(&self) -> Vec<&Expr> {
        match &self.kind {
            ExprKind::Literal(_) | ExprKind::Name(_) | ExprKind::Unsupported(_) => Vec::new(),
            ExprKind::Tuple(items) | ExprKind::List(items) | ExprKind::Logical(_, items) | ExprKind::Joined(items) => {
                items.iter().collect()
            }
            ExprKind::Starred(a) | ExprKind::Attribute(a, _) | ExprKind::Unary(_, a) | ExprKind::Named(_, a) => vec![a],
            ExprKind::Subscript(a, b) | ExprKind::Binary(_, a, b) => vec![a, b],
            ExprKind::Slice(parts) | ExprKind::Conditional(parts) => parts.iter().collect(),
            ExprKind::Call(callee, args, keywords) => {
                [&**callee].into_iter().chain(args).chain(keywords.iter().map(|keyword| &keyword.1)).collect()
            }
            ExprKind::Compare(first, rest) => [&**first].into_iter().chain(rest.iter().map(|link| &link.1)).collect(),
            ExprKind::Formatted { value, spec, .. } => [&**value].into_iter().chain(spec.as_deref()).collect(),
        }
    }
}
