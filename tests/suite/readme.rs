//! The README's commands work as printed.

use crate::support::{World, assert_holder, product_folder, quote};

const README: &str = include_str!("../../README.md");

fn block_with(text: &str) -> &'static str {
    let mut blocks = README.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
    blocks.find(|block| block.contains(text)).unwrap_or_else(|| panic!("no block of the README has {text}"))
}

#[test]
fn two_folders() {
    let World { laptop, .. } = World::new();
    let shell = laptop.at_home().with("TMPDIR", laptop.home.to_str().unwrap());
    let printed = shell.sh(&format!("{}pwd", block_with("mktemp")));
    let laptop = shell.at(printed.lines().last().unwrap());
    assert_eq!(laptop.git("log --format=%s"), "Add notes\nstart");
    assert_eq!([laptop.read("notes.txt"), laptop.git("status --short")], ["idea\nmore\n", ""]);
    assert_holder(&laptop, &laptop.at("../desk"));
}

/// The programs that Cargo built for the tests stand in for those that it would install.
#[test]
fn the_check_of_an_installation() {
    let World { laptop, .. } = World::new();
    let (_install, check) = block_with("packaging/try").split_once("&&").unwrap();
    laptop.sh(&format!("mkdir ~/.cargo; ln -s {} ~/.cargo/bin", quote(product_folder())));
    laptop.at(env!("CARGO_MANIFEST_DIR")).try_sh(check).exits(0).mentions("Handed main").mentions("Took main");
}
