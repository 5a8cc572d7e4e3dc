//! `print`, `assert` and `raise`: turns values into a message for the host to format.

use std::sync::Arc;

use super::call::Args;
use super::value::{Tag, Val};
use super::{Res, Scope, Stop};
use crate::host::HostValue;
use crate::ir::{Conversion, Exception, Message, Op, Piece, Value};
use crate::limits;
use crate::syntax::Expr;

/// A message with the values of its numbers.
#[derive(Default)]
struct Text {
    pieces: Vec<Piece>,
    values: Vec<Value>,
}

impl Text {
    fn push(&mut self, text: &str) {
        self.pieces.push(Piece::Text(text.to_owned()));
    }
}

impl Scope<'_, '_> {
    pub(super) fn formatted(&mut self, value: &Expr, conversion: Conversion, spec: Option<&Expr>) -> Res<Val> {
        fn constant_text(val: &Val) -> Option<String> {
            match val {
                Val::Str(text) => Some(text.to_string()),
                Val::Compound(Tag::Text | Tag::Formatted { .. }, parts) => parts.iter().map(constant_text).collect(),
                other => other.known().map(|value| value.to_string()),
            }
        }
        let val = self.eval(value)?;
        let spec = spec.map_or(Ok(Val::Str("".into())), |spec| self.eval(spec))?;
        match constant_text(&spec) {
            Some(spec) => Ok(Val::compound(Tag::Formatted { conversion, spec: spec.into() }, [val])),
            None => self.refuse("a format specification must be known when the kernel is compiled"),
        }
    }

    fn write(&mut self, text: &mut Text, val: &Val, conversion: Conversion, spec: &str) -> Res<()> {
        let val = &self.unboxed(val)?;
        self.refuse_overridden(val, &["str", "repr", "format"])?;
        match (val.as_number(), val) {
            (Some(number), _) => {
                if let Some(problem) =
                    self.typer.env.format_problem(number.ty, spec).filter(|_| conversion == Conversion::Format)
                {
                    return self.refuse(format!("cannot format {} as `{spec}`: {problem}", number.ty));
                }
                text.pieces.push(Piece::Number { ty: number.ty, conversion, spec: spec.to_owned() });
                text.values.extend(Val::from(number).leaves());
            }
            _ if !spec.is_empty() => {
                return self.refuse(format!("in a kernel, only a number takes a format such as `{spec}`"));
            }
            (_, Val::Str(string)) if conversion == Conversion::Repr => text.push(&format!("'{string}'")),
            (_, Val::Str(string)) => text.push(string),
            (_, Val::None) => text.push("None"),
            (_, Val::DType(element)) => text.push(&element.to_string()),
            (_, Val::Compound(Tag::Text, parts)) => {
                parts.iter().try_for_each(|part| self.write(text, part, Conversion::Str, ""))?
            }
            (_, Val::Compound(Tag::Formatted { conversion, spec }, parts)) => {
                self.write(text, &parts[0], *conversion, spec)?
            }
            (_, Val::ScalarType(dtype)) => text.push(&format!("<class '{}.{}'>", dtype.package(), dtype.name())),
            (_, Val::Compound(Tag::Tuple(_) | Tag::Struct(_), _))
                if let Some(HostValue::Constructor(class, _)) = self.member(val, "__init__") =>
            {
                text.push(&format!("{}(", class.name));
                let items = self.fields_of(val, class.fields.iter().map(|field| field.as_str().into()))?;
                for (index, (field, item)) in class.fields.iter().zip(&items).enumerate() {
                    text.push(&format!("{}{field}=", if index > 0 { ", " } else { "" }));
                    self.write(text, item, Conversion::Repr, "")?;
                }
                text.push(")");
            }
            (_, Val::Compound(Tag::Tuple(class), items)) if !class.is_list() => {
                text.push("(");
                self.write_all(text, items, ", ", Conversion::Repr)?;
                text.push(if items.len() == 1 { ",)" } else { ")" });
            }
            _ => {
                let message = format!("a kernel cannot print {}", val.describe());
                return self.refuse_with(message, "It can print strings, numbers and tuples of them.");
            }
        }
        if text.values.len() > limits::MESSAGE_VALUES {
            return self.refuse(format!("a message holds at most {} numbers", limits::MESSAGE_VALUES));
        }
        Ok(())
    }

    fn write_all(&mut self, text: &mut Text, items: &[Val], separator: &str, conversion: Conversion) -> Res<()> {
        for (index, item) in items.iter().enumerate() {
            text.push(if index > 0 { separator } else { "" });
            self.write(text, item, conversion, "")?;
        }
        Ok(())
    }

    pub(super) fn print(&mut self, args: Args) -> Res<Val> {
        let keywords = Args { keywords: args.keywords, ..Args::default() };
        let [separator, end, _] = self.take("print", keywords, ["sep?", "end?", "flush?"])?;
        let string = |val: Val, default: &str| match val {
            Val::None => Ok(default.into()),
            Val::Str(text) => Ok(text),
            _ => self.refuse::<Arc<str>>("`sep` and `end` must be constant strings"),
        };
        let (separator, end) = (string(separator, " ")?, string(end, "\n")?);
        let mut text = Text::default();
        self.write_all(&mut text, &args.positional, &separator, Conversion::Str)?;
        text.push(&end);
        self.b.effect(Op::Print(Arc::new(Message { exception: None, pieces: text.pieces })), &text.values);
        Ok(Val::None)
    }

    fn fail_unless(&mut self, condition: Value, exception: Exception, arguments: &[Val]) -> Res<()> {
        let mut text = Text::default();
        match arguments {
            [] => {}
            [only] => self.write(&mut text, only, Conversion::Str, "")?,
            several => self.write(&mut text, &Val::tuple(several.iter().cloned()), Conversion::Str, "")?,
        }
        self.b.check(condition, Message { exception: Some(exception), pieces: text.pieces }, &text.values);
        if condition == Value::FALSE { Err(Stop::Diverged) } else { Ok(()) }
    }

    pub(super) fn raise(&mut self, exception: &Val) -> Res<()> {
        match exception {
            Val::Exception(class) | Val::Compound(Tag::Raised(class), _) => {
                self.fail_unless(Value::FALSE, Exception::Host(*class), exception.parts())
            }
            other => self.refuse(format!("only an exception can be raised, not {}", other.describe())),
        }
    }

    pub(super) fn assert(&mut self, test: &Expr, message: Option<&Expr>) -> Res<()> {
        let (span, exception) = (self.b.span, Exception::Named("AssertionError"));
        let condition = self.condition(test)?;
        self.b.span = span;
        let Some(message) = message.filter(|_| condition != Value::TRUE) else {
            return self.fail_unless(condition, exception, &[]);
        };
        // The message is evaluated only on failure.
        let locals = self.locals.clone();
        let (failure, _) = self.nested(|this| {
            let message = this.eval(message)?;
            this.b.span = span;
            this.fail_unless(Value::FALSE, exception, &[message])
        })?;
        self.locals = locals;
        self.b.branch(condition, Vec::new(), failure);
        if condition == Value::FALSE { Err(Stop::Diverged) } else { Ok(()) }
    }
}
