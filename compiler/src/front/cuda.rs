//! The parts of `lapilli.cuda` that cannot be written in the kernel language.

use std::sync::Arc;

use super::builtin::Builtin;
use super::call::Args;
use super::value::Val;
use super::work_item::{ApiFunction, ItemQuery, Level};
use super::{Res, Scope};
use crate::ir::dtype::{DType, Element};
use crate::ir::{Op, Sign, Value};

/// The lanes of a warp.
pub const WARP: u32 = 32;

named_enum! {
    /// Its name is that within `lapilli.cuda`.
    CudaFunction { SharedArray = "shared.array", LocalArray = "local.array", RequireWarps = "require_warps", Fma = "fma", }
}

impl Scope<'_, '_> {
    /// The value of a name that the host knows as built in. Most are functions, but one such as `threadIdx.x` is a number.
    /// The name of one that cannot exist on Vulkan holds the refusal and its hint.
    pub(super) fn import_builtin(&mut self, qualified: String) -> Res<Val> {
        if let Some((message, hint)) = qualified.strip_prefix("refused.").and_then(|text| text.split_once('\n')) {
            return self.refuse_with(message, hint);
        }
        match qualified.strip_prefix("register.").map(|register| register.split_once('.')) {
            None => Ok(Val::Builtin(Builtin::parse(&qualified), Arc::from(qualified))),
            Some(Some((query, axis))) if let (Some(function), Ok(axis)) = (ApiFunction::named(query), axis.parse()) => {
                self.api_function(
                    function,
                    query,
                    Args { positional: vec![Val::int(Value::i64(axis))], ..Args::default() },
                )
            }
            Some(_) => {
                let position = self.item_query(ItemQuery::LinearId(Level::Local), "laneid", Args::default())?;
                let position = self.integer(&position, "the position")?;
                Ok(Val::int(self.b.op(Op::Mod(Sign::Signed), &[position, Value::i64(WARP.into())])))
            }
        }
    }

    pub(super) fn cuda_function(&mut self, function: CudaFunction, name: &str, args: Args) -> Res<Val> {
        match function {
            CudaFunction::SharedArray => {
                self.require_groups("a shared array")?;
                let [shape, dtype, _] = self.take(name, args, ["shape", "dtype", "alignment?"])?;
                let (shape, element) = (self.shape_argument(&shape)?, self.element_type(&dtype)?);
                if shape != [0] {
                    return Ok(self.allocate(true, &shape, element)?.into());
                }
                // A shape of zero asks for the memory that the launch supplies, which every such array names.
                self.typer.tally.is_entangled = true;
                match &self.typer.dynamic_shared {
                    Some((other, _)) if *other != element => self.refuse_with(
                        format!("dynamic shared memory is already an array of {other}, and Vulkan gives it one type"),
                        "Give one of the arrays a constant size, or cast its elements with `x.view(dtype)`.",
                    ),
                    known => {
                        let length = i64::from(self.typer.env.dynamic_shared_bytes() / element.size().max(1));
                        let alloc = known.as_ref().map(|known| known.1);
                        let view = match alloc {
                            Some(alloc) => self.shared_view(alloc, element.clone(), length),
                            None => self.allocate(true, &[length], element.clone())?,
                        };
                        self.typer.dynamic_shared = view.space.alloc().map(|alloc| (element, alloc));
                        Ok(view.into())
                    }
                }
            }
            CudaFunction::LocalArray => {
                let [shape, dtype, _] = self.take(name, args, ["shape", "dtype", "alignment?"])?;
                self.filled(&shape, &dtype, Element::Number(DType::F64), None)
            }
            CudaFunction::Fma => {
                let vals = self.take(name, args, ["a", "b", "c"])?;
                let numbers = self.real_arguments("fma", &vals)?;
                let floats = self.as_floats(&numbers)?;
                self.library("fused_multiply_add", &floats)
            }
            CudaFunction::RequireWarps => {
                let (target, lanes) = (self.typer.target, self.typer.target.subgroup_size);
                if lanes.is_multiple_of(WARP) {
                    return Ok(Val::None);
                }
                self.typer.needs_warps = true;
                self.refuse_with(
                    format!("a warp has {WARP} lanes, and the subgroups of {} have only {lanes}", target.name),
                    "Run it on the CPU device, or use `lp.subgroup`, which works for any size.",
                )
            }
        }
    }
}
