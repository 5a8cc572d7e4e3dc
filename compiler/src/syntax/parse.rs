//! Turns rustpython-parser's tree for one function into ours.

use rustc_hash::FxHashMap;
use rustpython_parser::ast::{self, Ranged};
use rustpython_parser::text_size::TextRange;
use rustpython_parser::{Mode, parse as parse_python};
use unicode_normalization::UnicodeNormalization;

use super::*;
use crate::error::Refusal;
use crate::limits;
use crate::source::Source;

type Result<T> = std::result::Result<T, Refusal>;

/// Parses the function in `source`, whose spans will carry `index`.
pub fn parse(source: &Source, index: u32) -> Result<FunctionDef> {
    let start = Span { source: index, start: 0, end: 0 };
    if source.text.len() > limits::SOURCE_BYTES {
        let message = format!("`{}` has more than {} bytes of source", source.function, limits::SOURCE_BYTES);
        return Err(Refusal::new(start, message).hint("Move data into arrays, and repeated code into loops."));
    }
    // Wrapping keeps every column, which removing the indentation would not.
    let (text, shift) = match source.lambda {
        Some((from, to)) => (format!("({})", source.text.get(from..to).unwrap_or("")), from as i64 - 1),
        None if source.text.trim_start_matches('\x0c').starts_with([' ', '\t']) => {
            (format!("if 1:\n{}", source.text), -6)
        }
        None => (source.text.clone(), 0),
    };
    let mut converter = Converter { source, index, shift, depth: 0, symbols: Vec::new(), known: FxHashMap::default() };
    let module = parse_python(&text, Mode::Module, "").map_err(|error| {
        Refusal::new(converter.span(TextRange::empty(error.offset)), format!("cannot parse this: {}", error.error))
            .hint("Kernels are written in the syntax of Python 3.11.")
    })?;
    let statements = module.as_module().map_or(&[][..], |module| &module.body);
    let definition = match statements.first() {
        Some(ast::Stmt::If(wrapper)) => wrapper.body.first(),
        other => other,
    };
    let (span, params, body) = match definition {
        Some(ast::Stmt::FunctionDef(def)) => {
            let span = converter.name_span(def);
            (span, converter.params(&def.args, span)?, converter.block(&def.body)?)
        }
        Some(ast::Stmt::Expr(ast::StmtExpr { value, .. })) if let ast::Expr::Lambda(lambda) = &**value => {
            let span = converter.span(lambda.range);
            let params = converter.params(&lambda.args, span)?;
            (span, params, vec![Stmt { kind: StmtKind::Return(Some(converter.expr(&lambda.body)?)), span }])
        }
        Some(ast::Stmt::AsyncFunctionDef(def)) => {
            let refusal = Refusal::new(converter.span(def.range), "an `async` function cannot run on a device");
            return Err(refusal.hint("Remove `async`; launches are queued without it."));
        }
        _ => {
            let refusal = Refusal::new(start, format!("the source of `{}` is no longer here", source.function));
            return Err(refusal.hint("Its file has changed since it was imported: import it again."));
        }
    };
    Ok(FunctionDef { span, params, body, symbols: converter.symbols })
}

struct Converter<'a> {
    source: &'a Source,
    index: u32,
    /// From an offset in the parsed text to one in the source.
    shift: i64,
    depth: usize,
    symbols: Vec<SymbolInfo>,
    known: FxHashMap<Arc<str>, Symbol>,
}

/// Python compares identifiers in this form.
fn identifier(name: &str) -> Arc<str> {
    name.nfkc().collect::<String>().into()
}

impl Converter<'_> {
    fn span(&self, range: TextRange) -> Span {
        let offset = |at: u32| (i64::from(at) + self.shift).clamp(0, self.source.text.len() as i64) as u32;
        Span { source: self.index, start: offset(range.start().into()), end: offset(range.end().into()) }
    }

    fn name_span(&self, def: &ast::StmtFunctionDef) -> Span {
        let whole = self.span(def.range);
        let from = def.decorator_list.last().map_or(whole.start, |last| self.span(last.range()).end);
        let rest = self.source.text.get(from as usize..).unwrap_or("");
        let keyword = rest.find("def").map_or(0, |at| at + "def".len());
        let start = from + (keyword + rest[keyword..].find(def.name.as_str()).unwrap_or(0)) as u32;
        Span { start, end: start + def.name.len() as u32, ..whole }
    }

    fn symbol(&mut self, name: &str, binds: bool) -> Symbol {
        let name = identifier(name);
        let symbol = *self.known.entry(name.clone()).or_insert_with(|| {
            self.symbols.push(SymbolInfo { name, local: false });
            self.symbols.len() - 1
        });
        self.symbols[symbol].local |= binds;
        symbol
    }

    fn params(&mut self, args: &ast::Arguments, span: Span) -> Result<Vec<Param>> {
        if args.kwarg.is_some() {
            return Err(Refusal::new(span, "`**` parameters are not supported in kernels").hint("Name each parameter."));
        }
        let params = (args.posonlyargs.iter().map(|arg| (&arg.def, ParamKind::PositionalOnly)))
            .chain(args.args.iter().map(|arg| (&arg.def, ParamKind::Ordinary)))
            .chain(args.vararg.iter().map(|arg| (&**arg, ParamKind::Rest)))
            .chain(args.kwonlyargs.iter().map(|arg| (&arg.def, ParamKind::KeywordOnly)));
        Ok(params.map(|(arg, kind)| Param { symbol: self.symbol(&arg.arg, true), kind }).collect())
    }

    fn deeper<T>(&mut self, span: Span, convert: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == limits::NESTING {
            let message = format!("this is nested more than {} levels deep", limits::NESTING);
            return Err(Refusal::new(span, message).hint("Split it into several statements."));
        }
        self.depth += 1;
        let result = convert(self);
        self.depth -= 1;
        result
    }

    fn block(&mut self, body: &[ast::Stmt]) -> Result<Vec<Stmt>> {
        body.iter()
            .map(|stmt| {
                let span = self.span(stmt.range());
                Ok(Stmt { kind: self.deeper(span, |this| this.stmt(stmt, span))?, span })
            })
            .collect()
    }

    fn stmt(&mut self, stmt: &ast::Stmt, span: Span) -> Result<StmtKind> {
        use ast::Stmt as S;
        let unsupported = |what, hint| StmtKind::Unsupported(Unsupported { what, hint });
        Ok(match stmt {
            S::Expr(s) => StmtKind::Expr(self.expr(&s.value)?),
            S::Assign(s) => StmtKind::Assign(self.exprs(&s.targets)?, self.expr(&s.value)?),
            S::AnnAssign(s) => match (self.expr(&s.target)?, &s.value) {
                (target, Some(value)) => StmtKind::Assign(vec![target], self.expr(value)?),
                (_, None) => StmtKind::Pass,
            },
            S::AugAssign(s) => StmtKind::Augment(self.expr(&s.target)?, binary_op(s.op), self.expr(&s.value)?),
            S::If(s) => StmtKind::If(self.expr(&s.test)?, self.block(&s.body)?, self.block(&s.orelse)?),
            S::While(s) => {
                StmtKind::Loop(LoopHead::While(self.expr(&s.test)?), self.block(&s.body)?, self.block(&s.orelse)?)
            }
            S::For(s) => {
                let head = LoopHead::For { target: self.expr(&s.target)?, iterable: self.expr(&s.iter)? };
                StmtKind::Loop(head, self.block(&s.body)?, self.block(&s.orelse)?)
            }
            S::Break(_) => StmtKind::Break,
            S::Continue(_) => StmtKind::Continue,
            S::Pass(_) => StmtKind::Pass,
            S::Return(s) => StmtKind::Return(self.optional(&s.value)?),
            S::Assert(s) => StmtKind::Assert(self.expr(&s.test)?, self.optional(&s.msg)?),
            S::Raise(s) => match (&s.exc, &s.cause) {
                (Some(exception), None) => StmtKind::Raise(self.expr(exception)?),
                _ => unsupported("re-raising", "Name the exception alone, as in `raise ValueError(\"...\")`."),
            },
            S::Global(_) | S::Nonlocal(_) => {
                let refusal = Refusal::new(span, "a kernel cannot assign to a variable outside it");
                return Err(refusal.hint("Reading one needs no declaration. Write results to an array."));
            }
            S::Try(_) | S::TryStar(_) => {
                unsupported("`try`", "Test the condition with `if`, or catch the exception around the launch.")
            }
            S::With(_) | S::AsyncWith(_) => unsupported("`with`", "Put the `with` around the launch."),
            S::Import(_) | S::ImportFrom(_) => unsupported("`import`", "Import it outside the function."),
            S::FunctionDef(_) | S::AsyncFunctionDef(_) => {
                unsupported("a nested `def`", "Define the function outside, and pass it what it needs.")
            }
            S::ClassDef(_) | S::TypeAlias(_) => unsupported("defining a type", "Use a tuple or a structured dtype."),
            S::Delete(_) => unsupported("`del`", "Remove it: a variable that is no longer used costs nothing."),
            S::Match(_) => unsupported("`match`", "Use `if` and `elif`."),
            S::AsyncFor(_) => unsupported("`async for`", "Use `for`."),
        })
    }

    fn exprs(&mut self, exprs: &[ast::Expr]) -> Result<Vec<Expr>> {
        exprs.iter().map(|expr| self.expr(expr)).collect()
    }

    fn optional(&mut self, expr: &Option<Box<ast::Expr>>) -> Result<Option<Expr>> {
        expr.as_deref().map(|expr| self.expr(expr)).transpose()
    }

    fn boxed(&mut self, expr: &ast::Expr) -> Result<Box<Expr>> {
        self.expr(expr).map(Box::new)
    }

    fn expr(&mut self, expr: &ast::Expr) -> Result<Expr> {
        let span = self.span(expr.range());
        Ok(Expr { kind: self.deeper(span, |this| this.expr_kind(expr, span))?, span })
    }

    fn expr_kind(&mut self, expr: &ast::Expr, span: Span) -> Result<ExprKind> {
        use ast::Expr as E;
        let unsupported = |what, hint| ExprKind::Unsupported(Unsupported { what, hint });
        Ok(match expr {
            E::Constant(e) => literal(&e.value),
            E::Name(e) => ExprKind::Name(self.symbol(&e.id, e.ctx == ast::ExprContext::Store)),
            E::List(e) if e.ctx == ast::ExprContext::Load => ExprKind::List(self.exprs(&e.elts)?),
            E::Tuple(ast::ExprTuple { elts, .. }) | E::List(ast::ExprList { elts, .. }) => {
                ExprKind::Tuple(self.exprs(elts)?)
            }
            E::Starred(e) => ExprKind::Starred(self.boxed(&e.value)?),
            E::Attribute(e) => ExprKind::Attribute(self.boxed(&e.value)?, identifier(&e.attr)),
            E::Subscript(e) => ExprKind::Subscript(self.boxed(&e.value)?, self.boxed(&e.slice)?),
            E::Slice(e) => {
                let none = || Expr { kind: ExprKind::Literal(Literal::None), span };
                let mut part = |part| Ok(self.optional(part)?.unwrap_or_else(none));
                ExprKind::Slice(Box::new([part(&e.lower)?, part(&e.upper)?, part(&e.step)?]))
            }
            E::Call(e) => {
                let mut keywords = Vec::new();
                for keyword in &e.keywords {
                    let Some(name) = &keyword.arg else {
                        return Ok(unsupported("`**` in a call", "Name each argument."));
                    };
                    keywords.push((identifier(name), self.expr(&keyword.value)?));
                }
                ExprKind::Call(self.boxed(&e.func)?, self.exprs(&e.args)?, keywords)
            }
            E::UnaryOp(e) => {
                let op = match e.op {
                    ast::UnaryOp::UAdd => UnaryOp::Plus,
                    ast::UnaryOp::USub => UnaryOp::Minus,
                    ast::UnaryOp::Invert => UnaryOp::Invert,
                    ast::UnaryOp::Not => UnaryOp::Not,
                };
                ExprKind::Unary(op, self.boxed(&e.operand)?)
            }
            E::BinOp(e) => ExprKind::Binary(binary_op(e.op), self.boxed(&e.left)?, self.boxed(&e.right)?),
            E::BoolOp(e) => {
                let op = if e.op == ast::BoolOp::And { LogicalOp::And } else { LogicalOp::Or };
                ExprKind::Logical(op, self.exprs(&e.values)?)
            }
            E::Compare(e) => {
                let first = self.boxed(&e.left)?;
                ExprKind::Compare(
                    first,
                    e.ops.iter().map(|&op| compare_op(op)).zip(self.exprs(&e.comparators)?).collect(),
                )
            }
            E::IfExp(e) => {
                ExprKind::Conditional(Box::new([self.expr(&e.test)?, self.expr(&e.body)?, self.expr(&e.orelse)?]))
            }
            E::NamedExpr(e) => match self.expr(&e.target)?.kind {
                ExprKind::Name(symbol) => ExprKind::Named(symbol, self.boxed(&e.value)?),
                _ => unsupported("this target of `:=`", "Assign to a name."),
            },
            E::JoinedStr(e) => ExprKind::Joined(self.exprs(&e.values)?),
            E::FormattedValue(e) => ExprKind::Formatted {
                value: self.boxed(&e.value)?,
                conversion: match e.conversion {
                    ast::ConversionFlag::None => Conversion::Format,
                    ast::ConversionFlag::Str => Conversion::Str,
                    _ => Conversion::Repr,
                },
                spec: self.optional(&e.format_spec)?.map(Box::new),
            },
            E::Yield(_) | E::YieldFrom(_) | E::Await(_) => {
                let refusal = Refusal::new(span, "a generator cannot run on a device");
                return Err(refusal.hint("Write the values to an array in a `for` loop."));
            }
            E::ListComp(_) | E::SetComp(_) | E::DictComp(_) | E::GeneratorExp(_) => {
                unsupported("a comprehension or generator", "Write a `for` loop, or an array expression.")
            }
            E::Dict(_) | E::Set(_) => unsupported("a dict or set", "Use a tuple or an array."),
            E::Lambda(_) => unsupported("a nested `lambda`", "Define the function outside, and pass it what it needs."),
        })
    }
}

fn literal(constant: &ast::Constant) -> ExprKind {
    let unsupported = |what, hint| ExprKind::Unsupported(Unsupported { what, hint });
    ExprKind::Literal(match constant {
        ast::Constant::None => Literal::None,
        ast::Constant::Ellipsis => Literal::Ellipsis,
        ast::Constant::Bool(value) => Literal::Bool(*value),
        ast::Constant::Int(value) => {
            i64::try_from(value).map_or_else(|_| Literal::LongInt(value.to_string()), Literal::Int)
        }
        ast::Constant::Float(value) => Literal::Float(*value),
        ast::Constant::Complex { imag, .. } => Literal::Imaginary(*imag),
        ast::Constant::Str(text) => Literal::Str(text.clone()),
        ast::Constant::Bytes(_) | ast::Constant::Tuple(_) => {
            return unsupported("a bytes literal", "Use a uint8 array.");
        }
    })
}

fn binary_op(op: ast::Operator) -> BinaryOp {
    match op {
        ast::Operator::Add => BinaryOp::Add,
        ast::Operator::Sub => BinaryOp::Sub,
        ast::Operator::Mult => BinaryOp::Mul,
        ast::Operator::MatMult => BinaryOp::MatMul,
        ast::Operator::Div => BinaryOp::Div,
        ast::Operator::Mod => BinaryOp::Mod,
        ast::Operator::Pow => BinaryOp::Pow,
        ast::Operator::LShift => BinaryOp::Shl,
        ast::Operator::RShift => BinaryOp::Shr,
        ast::Operator::BitOr => BinaryOp::Or,
        ast::Operator::BitXor => BinaryOp::Xor,
        ast::Operator::BitAnd => BinaryOp::And,
        ast::Operator::FloorDiv => BinaryOp::FloorDiv,
    }
}

fn compare_op(op: ast::CmpOp) -> CompareOp {
    match op {
        ast::CmpOp::Eq => CompareOp::Eq,
        ast::CmpOp::NotEq => CompareOp::Ne,
        ast::CmpOp::Lt => CompareOp::Lt,
        ast::CmpOp::LtE => CompareOp::Le,
        ast::CmpOp::Gt => CompareOp::Gt,
        ast::CmpOp::GtE => CompareOp::Ge,
        ast::CmpOp::Is => CompareOp::Is,
        ast::CmpOp::IsNot => CompareOp::IsNot,
        ast::CmpOp::In => CompareOp::In,
        ast::CmpOp::NotIn => CompareOp::NotIn,
    }
}
