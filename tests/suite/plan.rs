//! The landing plan, on random versions of a few paths that can stand in each other's way.

use fastrand::Rng;
use git_handoff::{
    git::{Item, Mode, index::Staging, object::HashKind},
    landing::plan::{Action, Decision, Found, Resolution, Row, Side, Version, plan},
};

const PATHS: [&str; 4] = ["a", "a/b", "a/b/c", "d"];

/// Files that one worktree, index or commit could hold: none lies under another.
fn files(random: &mut Rng) -> [Option<Item>; 4] {
    let nested = random.usize(..4);
    std::array::from_fn(|at| {
        let mode = [Mode::File, Mode::File, Mode::Executable, Mode::Symlink][random.usize(..4)];
        let is_there = if at == 3 { random.u8(..4) > 0 } else { at == nested };
        is_there.then(|| Item { mode, id: HashKind::Sha1.blob_id(&[random.u8(..2)]) })
    })
}

fn rows(random: &mut Rng) -> Vec<Row> {
    let mut earlier = vec![files(random)];
    let mut next = || {
        let files = if random.bool() { files(random) } else { earlier[random.usize(..earlier.len())] };
        earlier.push(files);
        files
    };
    let [head, base_index, base_files, index, found, incoming_index, incoming_files] = [(); 7].map(|()| next());
    let side = |index: Option<Item>, file: Option<Item>| Side {
        index: index.into(),
        file: file.map(|item| Version { item, raw: Some(item) != index }),
    };
    let has_base = random.bool();
    let row = |at: usize| Row {
        path: PATHS[at].into(),
        index: index[at].into(),
        found: found[at].map_or(Found::Nothing, |Item { mode, id }| Found::File {
            mode,
            raw: Some(id),
            added: Some(id),
        }),
        head: head[at],
        base: has_base.then(|| side(base_index[at], base_files[at])),
        stale: None,
        incoming: side(incoming_index[at], incoming_files[at]),
        leave_index: false,
        leave_file: false,
        listed_as_deleted: incoming_index[at].is_some() || random.bool(),
    };
    (0..PATHS.len()).map(row).collect()
}

fn file_here(row: &Row) -> Option<Item> {
    if let Found::File { mode, raw: Some(id), .. } = row.found { Some(Item { mode, id }) } else { None }
}

fn file_of(side: &Side) -> Option<Item> {
    side.file.map(|version| version.item)
}

/// The row as it is once `decision` is applied.
fn applied(row: &Row, decision: Decision) -> Row {
    let mut row = row.clone();
    if decision.index == Action::Take {
        row.index = row.incoming.index.clone();
    }
    if decision.file == Action::Take {
        let found = |Item { mode, id }| Found::File { mode, raw: Some(id), added: Some(id) };
        row.found = file_of(&row.incoming).map_or(Found::Nothing, found);
    }
    row
}

fn for_each_plan(resolution: Resolution, mut check: impl FnMut(&[Row], &[Decision])) {
    for seed in 0..5000 {
        let rows = rows(&mut Rng::with_seed(seed));
        check(&rows, &plan(&rows, resolution).unwrap_or_else(|error| panic!("seed {seed}: {error}: {rows:?}")));
    }
}

fn has_conflict(decisions: &[Decision]) -> bool {
    decisions.iter().any(|decision| decision.has(Action::Conflict))
}

#[test]
fn only_a_version_that_is_safe_elsewhere_is_replaced() {
    let mut replaced = 0;
    for_each_plan(Resolution::Refuse, |rows, decisions| {
        for (row, decision) in rows.iter().zip(decisions) {
            let sides = || row.base.iter().chain([&row.incoming]);
            let files: Vec<_> = sides().map(file_of).chain([row.head]).collect();
            let staged: Vec<_> = sides().map(|side| side.index.item()).chain(files.clone()).collect();
            assert!(decision.file != Action::Take || files.contains(&file_here(row)), "{row:#?}");
            assert!(decision.index != Action::Take || staged.contains(&row.index.item()), "{row:#?}");
            replaced += usize::from(decision.has(Action::Take));
        }
    });
    assert!(replaced > 1000, "{replaced}");
}

#[test]
fn a_change_from_the_other_side_arrives_or_is_a_conflict() {
    for_each_plan(Resolution::Refuse, |rows, decisions| {
        for (row, decision) in rows.iter().zip(decisions).filter(|_| !has_conflict(decisions)) {
            let (after, origin) = (applied(row, *decision), row.base.clone().unwrap_or(row.head.into()));
            let incoming = file_of(&row.incoming);
            let is_only_absent = incoming.is_none() && row.index == Staging::Absent && !row.listed_as_deleted;
            if is_only_absent {
                assert_eq!(after.found, row.found, "{row:#?}");
            } else if incoming != file_of(&origin) {
                assert_eq!(file_here(&after), incoming, "{row:#?}");
            }
            assert!(row.incoming.index == origin.index || after.index == row.incoming.index, "{row:#?}");
        }
    });
}

#[test]
fn the_result_can_exist_and_needs_no_second_landing() {
    for resolution in [Resolution::Refuse, Resolution::Theirs, Resolution::Ours] {
        for_each_plan(resolution, |rows, decisions| {
            if has_conflict(decisions) {
                return assert_eq!(resolution, Resolution::Refuse, "{rows:?}");
            }
            let after: Vec<Row> = rows.iter().zip(decisions).map(|(row, decision)| applied(row, *decision)).collect();
            let nested = &after[..3];
            assert!(nested.iter().filter_map(file_here).count() <= 1, "{resolution:?} {rows:?}");
            assert!(nested.iter().filter_map(|row| row.index.item()).count() <= 1, "{resolution:?} {rows:?}");
            let again = plan(&after, resolution).unwrap();
            assert!(again.iter().all(|decision| !decision.has(Action::Take)), "{resolution:?} {rows:?}");
        });
    }
}
