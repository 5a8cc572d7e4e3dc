//! Checks that the modules of the compiler depend on each other in one direction.

use std::fs;
use std::path::{Path, PathBuf};

/// Each module may use only those before it.
const LAYERS: &str = "limits scoped source error ir abi host typed syntax analysis passes \
                      front gpu cpu llvm spirv pipeline search variant inspect elements";

fn files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.with_extension("rs")],
    }
}

/// The names that follow `prefix`, alone or as the items of a braced list.
fn names_after<'a>(code: &'a str, prefix: &str) -> Vec<&'a str> {
    let name = |path: &'a str| path.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
    let items = |rest: &'a str| {
        rest.strip_prefix('{').map_or(vec![rest], |list| list.split(';').next().unwrap().split(',').collect())
    };
    code.split(prefix).skip(1).flat_map(items).map(name).collect()
}

#[test]
fn each_module_uses_only_lower_layers() {
    let (root, layers) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), Vec::from_iter(LAYERS.split_whitespace()));
    for entry in fs::read_dir(&root).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        if ["lib", "tests"].contains(&module) {
            continue;
        }
        let level = layers.iter().position(|&layer| layer == module).unwrap_or_else(|| panic!("{module} has no layer"));
        for file in files(&path) {
            let text = fs::read_to_string(&file).unwrap();
            let code = Vec::from_iter(text.lines().filter(|line| !line.trim_start().starts_with("//"))).join("\n");
            for used in names_after(&code, "crate::") {
                assert!(layers[..=level].contains(&used) || used.is_empty(), "{} uses {used}", file.display());
            }
        }
    }
}
