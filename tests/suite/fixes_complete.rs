//! Every blocker code in the source is documented, and some test runs its fix.

use std::{collections::BTreeSet, fs, path::Path};

use regex::bytes::Regex;
use walkdir::WalkDir;

/// The ways in which a test names a code whose fix it runs.
const RUNS_A_FIX: [&str; 4] = [
    r#"(?m)^    \w+: "(CODE)","#,
    r#"\b(?:run_fix|check)\(\s*"(CODE)""#,
    r#"\b(?:the_fix_clears|mends)\(.*"(CODE)"\);"#,
    r#"\.blocked\("CODE"\)\.fix\("(CODE)"\)"#,
];

/// Tests that run a fix for each code in a list of their own.
const LOOPS: [&str; 2] = ["each_fault_of_a_clone_is_mended_by_its_fix", "whatever_a_crash_leaves_is_mended"];

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn sources(folder: &str) -> Vec<String> {
    let paths = WalkDir::new(root().join(folder)).into_iter().map(|entry| entry.unwrap().into_path());
    let is_source = |path: &Path| path.extension().is_some_and(|ending| ending == "rs");
    paths.filter(|path| is_source(path)).map(|path| fs::read_to_string(path).unwrap()).collect()
}

/// What the one group of `pattern` matches in `text`. In it, `CODE` stands for any code.
fn codes(pattern: &str, text: &str) -> BTreeSet<String> {
    let pattern = Regex::new(&format!("(?-u){}", pattern.replace("CODE", "[a-z][a-z-]*"))).unwrap();
    pattern.captures_iter(text.as_bytes()).map(|found| String::from_utf8_lossy(&found[1]).into()).collect()
}

/// Every string in `text` that is shaped like a code of two words or more.
fn likely_codes(text: &str) -> BTreeSet<String> {
    codes(r#""([a-z]+-CODE)""#, text)
}

fn raised() -> BTreeSet<String> {
    let mut raised = BTreeSet::new();
    for source in sources("src") {
        raised.extend(codes(r#"Blocker::new\(\s*"(CODE)""#, &source));
        for name in codes(r"Blocker::new\(\s*([A-Z_]+),", &source) {
            let value = codes(&format!(r#"const {name}: &str = "(CODE)""#), &source);
            assert!(!value.is_empty(), "the code {name} is not defined in the file that raises it");
            raised.extend(value);
        }
        // A function that chooses among several codes.
        for function in source.split("fn ").filter(|text| !codes(r"Blocker::new\(\s*([a-z_]+),", text).is_empty()) {
            let choices = likely_codes(function);
            assert!(!choices.is_empty(), "cannot tell which codes this raises: fn {function}");
            raised.extend(choices);
        }
    }
    raised
}

#[test]
fn the_documented_codes_are_those_that_are_raised() {
    let page = fs::read_to_string(root().join("docs/json.md")).unwrap();
    let (_, tables) = page.split_once("\n## Blockers\n").unwrap();
    let first_cells: String = tables.lines().filter_map(|line| line.strip_prefix('|')?.split('|').next()).collect();
    let (documented, raised) = (codes("`(CODE)`", &first_cells), raised());
    let differing: Vec<_> = raised.symmetric_difference(&documented).collect();
    assert!(differing.is_empty(), "in only one of src/ and docs/json.md: {differing:?}");
}

#[test]
fn some_test_runs_the_fix_of_each_code() {
    let tests = sources("tests/suite").concat();
    let mut tested: BTreeSet<String> = RUNS_A_FIX.iter().flat_map(|pattern| codes(pattern, &tests)).collect();
    for name in LOOPS {
        let (_, rest) = tests.split_once(&format!("fn {name}(")).expect(name);
        tested.extend(likely_codes(rest.split("\n}\n").next().unwrap()));
    }
    let untested: Vec<_> = raised().difference(&tested).cloned().collect();
    assert!(untested.is_empty(), "no test runs the fix of {untested:?}; add a row to tests/suite/fixes.rs");
}
