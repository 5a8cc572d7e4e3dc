//! Compares two listings, of our IR, LLVM's or SPIR-V.
//!
//! One more instruction renumbers all that follow, which is no change worth showing. So rows are aligned with their
//! numbered values blanked out. An aligned pair is then equal only if one renumbering, the same for the whole function,
//! makes it so.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use similar::{Algorithm, DiffOp, capture_diff_slices_deadline};

/// The unchanged rows that are shown on each side of a change.
const CONTEXT: usize = 3;
/// After this, the alignment is still right, but may show more rows than it had to.
const DEADLINE: Duration = Duration::from_millis(100);

/// A row's text around its numbered values, those values, and the function that they are local to.
struct Row<'a> {
    text: &'a str,
    shape: String,
    ids: Vec<(usize, &'a str)>,
    defines: bool,
}

fn rows(listing: &str) -> Vec<Row<'_>> {
    let mut function = 0;
    let row = |text| {
        function += usize::from(str::starts_with(text, "define "));
        // LLVM's comments list a block's predecessors.
        let (mut rest, mut shape, mut ids) =
            (text.split("  ; preds").next().unwrap_or(text).trim_end(), String::new(), Vec::new());
        let is_word = |c: char| c.is_alphanumeric() || "_.%$".contains(c);
        while let Some(first) = rest.chars().next() {
            let end = if is_word(first) { rest.find(|c| !is_word(c)).unwrap_or(rest.len()) } else { first.len_utf8() };
            let (word, is_id) = (
                &rest[..end],
                "%$L".contains(first) && end > 1 && rest[1..end].bytes().all(|byte| byte.is_ascii_digit()),
            );
            shape.push_str(if is_id { &word[..1] } else { word });
            ids.extend(is_id.then_some((function, word)));
            rest = &rest[end..];
        }
        Row { text, defines: shape.trim_start().starts_with("% = "), shape, ids }
    };
    listing.lines().map(row).collect()
}

/// A one-to-one map from the old listing's values to the new one's.
#[derive(Default)]
struct Renumbering<'a> {
    forward: FxHashMap<(usize, &'a str), (usize, &'a str)>,
    backward: FxHashMap<(usize, &'a str), (usize, &'a str)>,
}

impl<'a> Renumbering<'a> {
    /// Pairs two values unless either has a partner already, and says whether they are a pair.
    fn pair(&mut self, old: (usize, &'a str), new: (usize, &'a str)) -> bool {
        if !self.forward.contains_key(&old) && !self.backward.contains_key(&new) {
            self.forward.insert(old, new);
            self.backward.insert(new, old);
        }
        self.forward.get(&old) == Some(&new)
    }
}

/// A unified diff. Each row starts with `-`, `+`, a space, or for a gap, `@@`.
pub fn diff(old: &str, new: &str) -> Vec<String> {
    let (old, new) = (rows(old), rows(new));
    let [before, after] = [&old, &new].map(|rows| Vec::from_iter(rows.iter().map(|row| row.shape.as_str())));
    let steps = capture_diff_slices_deadline(Algorithm::Myers, &before, &after, Some(Instant::now() + DEADLINE));
    let aligned = |step: &DiffOp| step.old_range().zip(step.new_range());
    let is_equal = |step: &DiffOp| matches!(step, DiffOp::Equal { .. });

    let mut renumbering = Renumbering::default();
    for (a, b) in steps.iter().filter(|step| is_equal(step)).flat_map(aligned) {
        if old[a].defines {
            renumbering.pair(old[a].ids[0], new[b].ids[0]);
        }
    }
    // Each row, with its place in the new listing.
    let mut all: Vec<(char, &str, usize)> = Vec::new();
    for step in &steps {
        if !is_equal(step) {
            all.extend(step.old_range().map(|a| ('-', old[a].text, step.new_range().start)));
            all.extend(step.new_range().map(|b| ('+', new[b].text, b)));
            continue;
        }
        for (a, b) in aligned(step) {
            match old[a].ids.iter().zip(&new[b].ids).all(|(&old, &new)| renumbering.pair(old, new)) {
                true => all.push((' ', new[b].text, b)),
                false => all.extend([('-', old[a].text, b), ('+', new[b].text, b)]),
            }
        }
    }
    let (mut shown, mut is_in_gap) = (Vec::new(), true);
    for (index, &(mark, text, place)) in all.iter().enumerate() {
        let is_near =
            all[index.saturating_sub(CONTEXT)..].iter().take(index.min(CONTEXT) + CONTEXT + 1).any(|row| row.0 != ' ');
        shown.extend((is_near && is_in_gap).then(|| format!("@@ line {} @@", place + 1)));
        shown.extend(is_near.then(|| format!("{mark}{text}")));
        is_in_gap = !is_near;
    }
    shown
}
