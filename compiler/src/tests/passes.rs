//! Compares the IR before and after each pass with the snapshots in `compiler/tests/passes/NAME.txt`.
//!
//! ```text
//! === changes: what the case shows          or `keeps:`, if the pass must do nothing
//! gpu, 4096: float32[4096], 3; round=4      the launch and the schedule, as `fixture` reads them
//! def kernel(a, n): ...
//! --- before                                from here on, `UPDATE_EXPECT=1` writes the text
//! ```

use std::path::PathBuf;
use std::{env, fs};

use super::fixture;
use crate::pipeline;

/// These check or convert every kernel, so they lack one of the two kinds of case.
const NEVER_CHANGE: [&str; 1] = ["require-features"];
const ALWAYS_CHANGE: [&str; 4] = ["lower-control", "lower-operations", "plan-lanes", "vectorise-lanes"];

/// The case with its snapshot written anew.
fn rerun(pass: &str, case: &str) -> String {
    let input = case.split("\n--- ").next().unwrap().trim_end();
    let (title, rest) = input.split_once('\n').unwrap();
    let (launch, source) = rest.split_once('\n').unwrap();
    let (launch, fields) = launch.split_once("; ").unwrap_or((launch, ""));
    let ((typed, launch), schedule) = (fixture::kernel(launch, source), fixture::schedule(fields));
    let mut listings = Vec::new();
    pipeline::run(&typed, Some(&launch), schedule, &mut |name, _, compilation| {
        listings.push((name, compilation.text()))
    })
    .unwrap();
    let position = listings.iter().position(|listing| listing.0 == pass).unwrap();
    let (before, after) = (&listings[position - 1].1, &listings[position].1);
    let is_kept = before.split("; assumes").next() == after.split("; assumes").next();
    match title.split_once(':').unwrap().0 {
        "changes" if !is_kept => format!("=== {input}\n--- before\n{before}--- after\n{after}"),
        "keeps" if is_kept => format!("=== {input}\n--- before and after\n{after}"),
        _ => format!("=== {input}\n--- THE TITLE IS UNTRUE\n{before}--- after\n{after}"),
    }
}

#[test]
fn each_pass_matches_its_snapshots() {
    let mut problems = Vec::new();
    for pass in pipeline::all_passes() {
        let path = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(format!("tests/passes/{pass}.txt"));
        let stored = fs::read_to_string(&path).unwrap_or_else(|_| panic!("{} is missing", path.display()));
        let cases: Vec<_> = stored.split("=== ").skip(1).map(|case| rerun(pass, case)).collect();
        let fresh = cases.join("\n");
        if env::var_os("UPDATE_EXPECT").is_some() {
            fs::write(&path, &fresh).unwrap();
        } else {
            problems
                .extend(cases.into_iter().filter(|case| !stored.contains(case)).map(|case| format!("{pass}: {case}")));
        }
        for (marker, exempt) in [("--- before\n", &NEVER_CHANGE[..]), ("--- before and after\n", &ALWAYS_CHANGE)] {
            if fresh.contains(marker) == exempt.contains(&pass) {
                problems.push(format!("{pass}: needs a case that it changes and one that it keeps, or an exemption"));
            }
        }
        if fresh.contains("UNTRUE") {
            problems.push(format!("{pass}: does not do what the title of a case says"));
        }
    }
    assert!(problems.is_empty(), "{}", problems.join("\n"));
}

#[test]
fn an_optional_pass_is_switched_off_by_its_name() {
    for name in pipeline::optional_passes() {
        let runs = |target: &str, disabled: &str| {
            let (mut typed, launch) = fixture::kernel(&format!("{target}, 64: int32[64]"), "def kernel(a):\n a[0] = 1");
            typed.target.pipeline.disabled = vec![disabled.into()];
            let mut ran = false;
            pipeline::run(&typed, Some(&launch), fixture::schedule(""), &mut |pass, _, _| ran |= pass == name).unwrap();
            ran
        };
        assert!(runs("gpu", "") || runs("cpu", ""), "{name} never runs");
        assert!(!runs("gpu", name) && !runs("cpu", name), "{name} runs though it is switched off");
    }
}
