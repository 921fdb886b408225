//! A handoff is untrusted even when its seal is good. Each of these is refused before anything is written.

pub mod forgery;

use forgery::Forgery;
use git_handoff::{
    git::{Item, Mode, Oid, index::Staging, object::HashKind},
    sidecar::{
        frames::{self, Kind},
        manifest::{Attachment, FileState, Retired},
    },
};

const UNSAFE: &str = "not safe to write";
const SPELLINGS: [&str; 8] =
    [".git", ".GIT", ".Git.", ".git ", "git~1", ".git::$INDEX_ALLOCATION", ".g\u{200c}it", ".."];

fn absent_object() -> Oid {
    HashKind::Sha1.blob_id(b"nobody has this")
}

fn with_gitlink(forgery: &mut Forgery, path: &str) {
    forgery.list(path, FileState::Indexed).index = Staging::Staged(Item { mode: Mode::Submodule, id: forgery.tip() });
}

fn with_operation(honest: &Forgery, path: &str, text: &str) -> Forgery {
    honest.with(|forgery| _ = forgery.top().operation.files.insert(path.into(), text.into()))
}

#[test]
fn the_same_tools_make_a_handoff_that_lands() {
    let mut forgery = Forgery::new();
    forgery.commit(&[("100644", "committed", forgery.object("blob", b"one"))]);
    forgery.carry("dir/carried", Mode::File, "two");
    with_gitlink(&mut forgery, "lib");
    forgery.submodule("lib", "lib");
    forgery.pull("").done();
    let read = ["committed", "dir/carried", "lib/planted"].map(|path| forgery.desk.read(path));
    assert_eq!(read, ["one", "two", "planted"]);
}

#[test]
fn unsafe_paths_in_the_manifest() {
    let honest = Forgery::new();
    let absolute = format!("{}/outside/file", honest.desk.world().display());
    let odd = ["dir/../../escaped", "dir/.git/config", "./a.txt", "dir//x", "dir/", "", "a\0b", &absolute];
    for path in SPELLINGS.map(|name| format!("{name}/config")).into_iter().chain(odd.map(String::from)) {
        honest.with(|forgery| _ = forgery.carry(&path, Mode::File, "planted")).is_refused(UNSAFE);
    }
    let path = "../../../outside/file";
    honest.with(|forgery| _ = forgery.list(path, FileState::Deleted)).is_refused(UNSAFE);
    honest.with(|forgery| forgery.top().retired.push(Retired { path: path.into(), since: 1 })).is_refused(UNSAFE);
    honest.with(|forgery| _ = forgery.carry(".gitmodules", Mode::Symlink, "a.txt")).is_refused(UNSAFE);
    let attach = |forgery: &mut Forgery| {
        let content = forgery.carry("x", Mode::File, "planted").clone();
        forgery.manifest.attachments.push(Attachment {
            group: "with".into(),
            name: path.into(),
            executable: false,
            content,
        });
    };
    honest.with(attach).is_refused(UNSAFE);
}

#[test]
fn unsafe_paths_in_a_commit() {
    let honest = Forgery::new();
    let blob = honest.object("blob", b"planted");
    let folder = honest.tree(&[("100644", "config", blob)]);
    for name in SPELLINGS {
        honest.with(|forgery| forgery.commit(&[("40000", name, folder)])).is_refused(UNSAFE);
    }
    honest.with(|forgery| forgery.commit(&[("100644", "../escaped", blob)])).is_refused("malformed");
    honest.with(|forgery| forgery.commit(&[("100644", "/escaped", blob)])).is_refused("malformed");
}

#[test]
fn a_path_through_a_symlink_that_comes_with_it() {
    let honest = Forgery::new();
    let outside = "../../../outside";
    let (target, folder) =
        (honest.object("blob", outside.as_bytes()), honest.tree(&[("100644", "file", honest.object("blob", b"x"))]));
    let through = honest.with(|forgery| _ = forgery.carry("link/file", Mode::File, "planted"));
    through.with(|forgery| _ = forgery.carry("link", Mode::Symlink, outside)).is_refused("lies under");
    through.with(|forgery| forgery.commit(&[("120000", "link", target)])).is_refused("lies under");
    let twice = [("120000", "link", target), ("40000", "link", folder)];
    honest.with(|forgery| forgery.commit(&twice)).is_refused("repeated name");
}

#[test]
fn a_path_through_a_symlink_that_is_there() {
    let mut forgery = Forgery::new();
    forgery.desk.sh("ln -s $world/outside link");
    forgery.carry("link/file", Mode::File, "planted");
    forgery.pull_in_vain(&Forgery::framed(&forgery.payload()), "").conflicts(&["link"]);
    // Where the incoming side wins, it is the link that gives way.
    forgery.pull("--theirs").done();
    assert_eq!(forgery.desk.sh("test ! -L link; cat link/file; echo; cat $world/outside/file"), "planted\nprecious");
}

#[test]
fn a_deletion_through_a_symlink_deletes_nothing() {
    let mut forgery = Forgery::new();
    forgery.desk.sh("ln -s $world/outside link");
    forgery.list("link/file", FileState::Deleted);
    forgery.pull("--theirs").done();
    assert_eq!(forgery.desk.sh("cat $world/outside/file"), "precious");
}

#[test]
fn names_that_fold_together() {
    let honest = Forgery::new();
    honest.desk.git("config core.ignoreCase true");
    for (first, mode, second) in [
        ("notes", Mode::File, "NOTES"),
        ("caf\u{e9}", Mode::File, "cafe\u{301}"),
        ("link", Mode::Symlink, "LINK/file"),
        ("other", Mode::File, "A.TXT"),
    ] {
        let mut forgery = honest.clone();
        forgery.carry(first, mode, "../../../outside");
        forgery.carry(second, Mode::File, "planted");
        forgery.is_refused("this file system takes");
    }
}

#[test]
fn content_that_is_not_as_listed() {
    let mut honest = Forgery::new();
    let (cause, sha256) = ("length and SHA-256", honest.carry("x", Mode::File, "listed").sha256);
    honest.with(|forgery| _ = forgery.contents.insert(sha256, b"forged".into())).is_refused(cause);
    honest.with(|forgery| forgery.carry("w", Mode::File, "other").size -= 1).is_refused(cause);
    honest.with(|forgery| forgery.carry("w", Mode::File, "other").size += 1).is_refused(cause);
    honest.with(|forgery| forgery.carry("w", Mode::File, "other").blob = Some(absent_object())).is_refused(cause);

    let payload = honest.payload();
    let renamed = bstr::ByteSlice::replace(&payload[..], r#""path":"x""#, r#""path":"y""#);
    for (payload, cause) in [
        (renamed, "not the one that the capsule names"),
        ([&payload[..], b"more"].concat(), "more bytes than it lists"),
        (payload[..payload.len() - 1].into(), "damaged"),
    ] {
        honest.pull_in_vain(&Forgery::framed(&payload), "").blocked("handoff-invalid").mentions(cause);
    }
}

#[test]
fn missing_objects() {
    let (honest, absent) = (Forgery::new(), absent_object());
    honest.with(|forgery| forgery.top().position.tip = Some(absent)).is_refused("missing");
    honest.with(|forgery| forgery.commit(&[("100644", "blob", absent)])).is_refused("missing");
    honest.with(|forgery| forgery.commit(&[("40000", "tree", absent)])).is_refused(&absent.to_string());
    let staged = Staging::Staged(Item { mode: Mode::File, id: absent });
    honest.with(|forgery| forgery.list("x", FileState::Indexed).index = staged).is_refused("missing");
}

#[test]
fn an_id_that_is_used_again_for_other_content() {
    let mut forgery = Forgery::new();
    forgery.pull("").done();
    forgery.pull("").unchanged();
    forgery.carry("x", Mode::File, "planted");
    forgery.is_refused("with other content");
}

#[test]
fn an_operation_that_would_move_another_ref_or_run_a_program() {
    let honest = Forgery::new();
    for (path, text, cause) in [
        ("rebase-merge/head-name", "refs/heads/main\n", "another branch"),
        ("rebase-merge/git-rebase-todo", "update-ref refs/heads/main\n", "another branch"),
        ("rebase-merge/update-refs", "refs/heads/main\n", "other branches"),
        ("rebase-merge/refs-to-delete", "refs/heads/main\n", "not its own"),
        ("BISECT_START", "main\n", "another branch"),
        ("rebase-merge/strategy", "evil\n", "not built in"),
        ("sequencer/opts", "[Options]\n\tStrategy = evil\n", "not built in"),
        ("rebase-apply/apply-opt", " '--unsafe-paths'\n", "no option"),
        ("rebase-merge/autostash", &absent_object().to_string(), "does not travel"),
        ("hooks/post-checkout", "#!/bin/sh\n", "no such file"),
        ("rebase-merge/../config", "[core]\n", "no such file"),
    ] {
        with_operation(&honest, path, text).is_refused(cause);
    }
    let move_main = |forgery: &mut Forgery| {
        let tip = forgery.tip();
        forgery.top().operation.commits.insert(tip);
        forgery.top().operation.refs.insert("refs/heads/main".into(), tip);
    };
    honest.with(move_main).is_refused("has no ref");
    honest.with(|forgery| forgery.top().position.branch = Some("../../config".into())).is_refused("no branch name");
}

#[test]
fn exec_lines_need_a_yes() {
    let honest = Forgery::new();
    for line in ["exec touch ran", "x touch ran", " \texec\ttouch ran\r"] {
        let forgery = with_operation(&honest, "rebase-merge/git-rebase-todo", &format!("noop\n{line}\n"));
        forgery.pull_in_vain(&Forgery::framed(&forgery.payload()), "").blocked("operation-exec").mentions("touch ran");
    }
    with_operation(&honest, "rebase-merge/git-rebase-todo", "exec touch ran\n").pull("--yes").done();
    assert!(!honest.desk.has("ran"));
}

#[test]
fn submodules_that_lead_elsewhere() {
    let honest = Forgery::new();
    let absolute = format!("{}/outside", honest.desk.world().display());
    for path in ["../../../outside", ".git/hooks", ".GIT", &absolute] {
        honest.with(|forgery| forgery.submodule(path, "lib")).is_refused(UNSAFE);
    }
    honest.with(|forgery| forgery.submodule("", "lib")).is_refused("repeated");
    let linked = honest.with(|forgery| with_gitlink(forgery, "lib"));
    for name in ["../hooks", "../../../../../outside", "a/../..", ".", ""] {
        linked.with(|forgery| forgery.submodule("lib", name)).is_refused(UNSAFE);
    }
    let nested = |forgery: &mut Forgery| {
        with_gitlink(forgery, "other");
        forgery.submodule("lib", "lib");
        forgery.submodule("other", "lib/hooks");
    };
    linked.with(nested).is_refused("inside another");
    let behind_link = |forgery: &mut Forgery| {
        forgery.carry("lib", Mode::Symlink, "../../../outside");
        forgery.submodule("lib", "lib");
    };
    honest.with(behind_link).is_refused("no submodule at");
    honest.with(|forgery| forgery.submodule("dir", "lib")).is_refused("no submodule at");
}

#[test]
fn a_nested_repository_is_no_submodule() {
    let mut forgery = Forgery::new();
    forgery.desk.sh("git init -q vendor; cd vendor; save own own");
    forgery.submodule("vendor", "vendor");
    forgery.is_refused("no submodule at");
}

#[test]
fn claims_past_the_limits() {
    let honest = Forgery::new();
    let payload = honest.payload();
    let after_capsule = 8 + u64::from_be_bytes(payload[..8].try_into().unwrap()) as usize;
    let huge = u64::MAX.to_be_bytes();
    let mut bomb = flate2::write::DeflateEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut bomb, &[0; 1 << 20]).unwrap();
    for (frames, cause) in [
        (Forgery::framed(&huge), "the capsule claims"),
        (Forgery::framed(&[&payload[..after_capsule], &huge].concat()), "the manifest claims"),
        (vec![Kind::Data as u8, 0xff, 0xff, 0xff, 0xff], "a frame claims"),
        (frames::encode(Kind::Deflated, &bomb.finish().unwrap()), "does not inflate"),
    ] {
        honest.pull_in_vain(&frames, "").blocked("handoff-invalid").mentions(cause);
    }
    honest.with(|forgery| forgery.capsule.note = "n".repeat(4001)).is_refused("note is too long");

    honest.desk.git("config handoff.maxPaths 2");
    for forgery in [
        honest.with(|forgery| forgery.carry("x", Mode::File, "small").size = u64::MAX),
        honest.with(|forgery| forgery.needs.parts[0].history_bytes = 3 << 30),
        honest.with(|forgery| ["x", "y", "z"].into_iter().for_each(|path| _ = forgery.list(path, FileState::Deleted))),
    ] {
        forgery.pull_in_vain(&Forgery::framed(&forgery.payload()), "").blocked("too-large");
    }
}
