//! The code that gives a cell its arrays. Each is a file that both processes map.
//!
//! A variable may keep a view past its cell, so a mapping is never undone. The other side never shrinks a file.

use serde::Deserialize;

#[derive(Deserialize)]
pub struct Array {
    name: String,
    path: String,
    /// NumPy's name for it.
    dtype: String,
    shape: Vec<usize>,
    is_writable: bool,
}

/// A crate, as evcxr's `:dep` takes it.
pub type Dependency = &'static str;

const NDARRAY: Dependency = r#"ndarray = "0.17""#;
const MEMMAP: Dependency = r#"memmap2 = "0.9""#;

impl Array {
    fn element(&self) -> Result<(String, Option<Dependency>), String> {
        let sized = |prefix: &str, letter: &str| Some((format!("{letter}{}", self.dtype.strip_prefix(prefix)?), None));
        let complex = |part: &str| Some((format!("num_complex::Complex<{part}>"), Some(r#"num-complex = "0.4""#)));
        let found = match &*self.dtype {
            "bool" => Some(("bool".to_owned(), None)),
            "float16" => Some(("half::f16".to_owned(), Some(r#"half = "2""#))),
            "bfloat16" => Some(("half::bf16".to_owned(), Some(r#"half = "2""#))),
            "complex64" => complex("f32"),
            "complex128" => complex("f64"),
            "float32" | "float64" => sized("float", "f"),
            _ => sized("int", "i").or_else(|| sized("uint", "u")),
        };
        found.ok_or_else(|| format!("`{}` has dtype {}, which Rust has no type for", self.name, self.dtype))
    }

    pub fn dependencies(&self) -> Result<impl Iterator<Item = Dependency>, String> {
        Ok([NDARRAY, MEMMAP].into_iter().chain(self.element()?.1))
    }

    /// One statement on one line.
    pub fn binding(&self) -> Result<String, String> {
        let (Array { name, path, shape, .. }, element) = (self, self.element()?.0);
        let (binding, view) = if self.is_writable { ("let mut", "ArrayViewMut") } else { ("let", "ArrayView") };
        let axes = if shape.len() > 6 { "IxDyn".to_owned() } else { format!("Ix{}", shape.len()) };
        let extents = if shape.len() > 6 { format!("&{shape:?}[..]") } else { format!("{shape:?}") };
        let file = format!("std::fs::File::options().read(true).write(true).open({path:?}).unwrap()");
        let start = format!("Box::leak(Box::new(memmap2::MmapMut::map_mut(&{file}).unwrap())).as_mut_ptr()");
        let ty = format!("ndarray::{view}<'static, {element}, ndarray::{axes}>");
        Ok(format!(
            "{binding} {name}: {ty} = unsafe {{ ndarray::{view}::from_shape_ptr({extents}, {start} as *mut {element}) }};"
        ))
    }
}
