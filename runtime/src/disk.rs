//! The disk cache. Any failure counts as a miss, so it only costs a compilation.
//!
//! An entry is one file, named by its key. It holds a checksum keyed by that key, followed by the contents. It is
//! written to a temporary file and renamed, so several processes can share a folder.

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

fn encode(key: &Fingerprint, contents: &[u8]) -> Vec<u8> {
    [blake3::keyed_hash(key, contents).as_bytes(), contents].concat()
}

/// The contents of an entry, unless it is damaged or belongs to another key.
fn decode<'a>(key: &Fingerprint, entry: &'a [u8]) -> Option<&'a [u8]> {
    let (checksum, contents) = entry.split_first_chunk::<{ blake3::OUT_LEN }>()?;
    (blake3::keyed_hash(key, contents) == *checksum).then_some(contents)
}

pub fn load(key: &Fingerprint) -> Option<Vec<u8>> {
    let path = path(key).filter(|path| path.is_file())?;
    let mut file = File::open(path).ok()?;
    // The contents are executed, so reject a file that another user could have written.
    let about = file.metadata().ok()?;
    (about.uid() == rustix::process::geteuid().as_raw()
        && about.mode() & WRITABLE_BY_OTHERS == 0
        && about.len() <= limit())
    .then_some(())?;
    let mut entry = Vec::new();
    file.read_to_end(&mut entry).ok()?;
    file.set_modified(SystemTime::now()).ok();
    decode(key, &entry).map(<[u8]>::to_vec)
}

pub fn store(key: &Fingerprint, contents: &[u8]) {
    /// The bytes left to write before the next pruning. A process prunes at its first write, and then after writing
    /// each eighth of the limit.
    static UNTIL_PRUNING: AtomicU64 = AtomicU64::new(0);
    let write = |(folder, path): (PathBuf, PathBuf)| {
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let mut file = tempfile::Builder::new().suffix(&format!(".{EXTENSION}")).tempfile_in(&folder)?;
        file.write_all(&encode(key, contents))?;
        file.persist(path).map_err(io::Error::from)
    };
    folder().zip(path(key)).map(write);
    if UNTIL_PRUNING.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(contents.len() as u64)).is_err() {
        UNTIL_PRUNING.store(limit() / 8, Relaxed);
        prune(limit() - limit() / 8);
    }
}

/// The last use, size and path of each entry. Files with other extensions are not ours, and are skipped.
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

/// Deletes the least recently used entries until the rest fit in `room` bytes.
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

#[cfg(test)]
mod tests;
