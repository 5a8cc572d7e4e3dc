//! Names this build of the compiler by its sources, so that a cache never serves another build's code.

use std::path::Path;
use std::{fs, io};

fn add(hasher: &mut blake3::Hasher, path: &Path) -> io::Result<()> {
    if path.is_file() {
        return hasher.update_reader(fs::File::open(path)?).map(drop);
    }
    let mut entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    entries.sort();
    entries.iter().try_for_each(|entry| add(hasher, entry))
}

fn main() -> io::Result<()> {
    let mut hasher = blake3::Hasher::new();
    for path in ["src", "../Cargo.lock"] {
        println!("cargo::rerun-if-changed={path}");
        add(&mut hasher, Path::new(path))?;
    }
    println!("cargo::rustc-env=LAPILLI_BUILD={}", hasher.finalize());
    Ok(())
}
