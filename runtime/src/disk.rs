//! The cache on disk. Every failure here is a miss, which costs a compilation and nothing else.
//!
//! An entry is one file, named by its key. It holds a hash of the key and the contents, and then the contents. It is
//! written beside its place and renamed, so processes may share a folder.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use lapilli_compiler::Fingerprint;

const DEFAULT_BYTES: u64 = 256 << 20;
const EXTENSION: &str = "lapilli";
const WRITABLE_BY_OTHERS: u32 = 0o022;

pub fn folder() -> Option<PathBuf> {
    let chosen = std::env::var_os("LAPILLI_CACHE_DIR").filter(|path| !path.is_empty());
    chosen.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("lapilli")))
}

fn limit() -> u64 {
    crate::adapter::setting("LAPILLI_CACHE_BYTES").unwrap_or(DEFAULT_BYTES)
}

fn path(key: &Fingerprint) -> Option<PathBuf> {
    Some(folder()?.join(blake3::Hash::from(*key).to_hex().as_str()).with_extension(EXTENSION))
}

pub fn load(key: &Fingerprint) -> Option<Vec<u8>> {
    let path = path(key).filter(|path| path.is_file())?;
    let mut file = File::open(path).ok()?;
    // What is here is run as code, so nobody else may have written it.
    let about = file.metadata().ok()?;
    (about.uid() == rustix::process::geteuid().as_raw()
        && about.mode() & WRITABLE_BY_OTHERS == 0
        && about.len() <= limit())
    .then_some(())?;
    let (mut check, mut contents) = ([0; blake3::OUT_LEN], Vec::new());
    file.read_exact(&mut check).and_then(|()| file.read_to_end(&mut contents)).ok()?;
    file.set_modified(SystemTime::now()).ok();
    (blake3::keyed_hash(key, &contents) == check).then_some(contents)
}

pub fn store(key: &Fingerprint, contents: &[u8]) {
    /// The folder is pruned at a process's first write, and again after each eighth of the limit.
    static UNTIL_PRUNING: AtomicU64 = AtomicU64::new(0);
    let write = |(folder, path): (PathBuf, PathBuf)| {
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let mut file = tempfile::Builder::new().suffix(&format!(".{EXTENSION}")).tempfile_in(&folder)?;
        file.write_all(&[blake3::keyed_hash(key, contents).as_bytes(), contents].concat())?;
        file.persist(path).map_err(io::Error::from)
    };
    folder().zip(path(key)).map(write);
    if UNTIL_PRUNING.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(contents.len() as u64)).is_err() {
        UNTIL_PRUNING.store(limit() / 8, Relaxed);
        prune(limit() - limit() / 8);
    }
}

/// When each entry was last used, its size and its path. Other files in the folder are not ours.
fn entries() -> Vec<(SystemTime, u64, PathBuf)> {
    let files = folder().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
    let entry = |file: fs::DirEntry| {
        let (about, path) = (file.metadata().ok()?, file.path());
        (path.extension()? == EXTENSION).then_some((about.modified().ok()?, about.len(), path))
    };
    files.filter_map(entry).collect()
}

/// The number of entries, and their bytes.
pub fn usage() -> (usize, u64) {
    let entries = entries();
    (entries.len(), entries.iter().map(|entry| entry.1).sum())
}

/// Deletes the entries that were used longest ago, until the rest fit.
pub fn prune(mut room: u64) {
    let mut entries = entries();
    entries.sort_unstable();
    for (_, bytes, path) in entries.into_iter().rev() {
        if bytes > room {
            fs::remove_file(path).ok();
        }
        room = room.saturating_sub(bytes);
    }
}
