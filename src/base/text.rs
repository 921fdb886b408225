//! Turns values, and users' own words, into text that is safe to print or to paste.

use super::bytes::Bytes;

/// "1 commit", "3 commits".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// "11.0 GiB".
pub fn size(bytes: u64) -> String {
    let units = [(1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")];
    match units.into_iter().find(|(length, _)| bytes >= *length) {
        Some((length, unit)) => format!("{:.1} {unit}", bytes as f64 / length as f64),
        None => count(bytes as usize, "byte"),
    }
}

/// One shell word, whatever it holds.
pub fn shell_word(word: impl AsRef<[u8]>) -> String {
    let word = String::from_utf8_lossy(word.as_ref());
    shlex::Quoter::new().allow_nul(true).quote(&word).unwrap_or_default().into_owned()
}

/// Without the control characters by which text could drive a terminal. Line breaks and tabs stay.
pub fn printable(text: &str) -> String {
    let shown = |c: char| if c.is_control() && c != '\n' && c != '\t' { '\u{fffd}' } else { c };
    text.replace("\r\n", "\n").chars().map(shown).collect()
}

/// The first few of `paths`, and how many more there are.
pub fn some_of<'a>(paths: impl IntoIterator<Item = &'a Bytes>) -> String {
    const SHOWN: usize = 8;
    let mut paths = paths.into_iter();
    let shown: Vec<String> = paths.by_ref().take(SHOWN).map(Bytes::to_string).collect();
    match paths.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// The start of a Git command for the repository in `folder`, which is empty for the current one.
pub fn git_in(folder: &Bytes) -> String {
    if folder.is_empty() { "git".into() } else { format!("git -C {}", shell_word(folder)) }
}
