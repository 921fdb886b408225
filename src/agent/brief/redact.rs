//! Takes secret-shaped values out of text. A pattern is compiled only when the text holds one of its clues.

use std::{path::Path, sync::OnceLock};

use regex::bytes::{Regex, RegexBuilder};

struct Rule {
    /// Lower-case; any match holds one of these.
    clues: &'static [&'static str],
    pattern: &'static str,
    replacement: &'static str,
    compiled: OnceLock<Regex>,
}

const fn rule(clues: &'static [&'static str], pattern: &'static str, replacement: &'static str) -> Rule {
    Rule { clues, pattern, replacement, compiled: OnceLock::new() }
}

const GONE: &str = "[redacted]";
const VALUE_GONE: &str = "${1}[redacted]";
const SECRET_NAMES: &[&str] = &["token", "secret", "pass", "key", "credential"];

/// Shapes that are secrets wherever they stand.
static KEYS: [Rule; 7] = [
    rule(&["-----begin"], r"(?s)-----BEGIN [A-Z0-9 ]+-----.*?(?:-----END [A-Z0-9 ]+-----|\z)", GONE),
    rule(&["sk-", "k_live_", "k_test_"], r"\b(?:sk-|[sr]k_(?:live|test)_)[\w-]{8,}", GONE),
    rule(
        &["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-"],
        r"(?:gh[pousr]_|github_pat_|glpat-)[\w-]{8,}",
        GONE,
    ),
    rule(&["xox", "xapp-"], r"\b(?:xox[a-z]|xapp)-[\w-]{8,}", GONE),
    rule(&["akia", "asia"], r"\b(?:AKIA|ASIA)[A-Z0-9]{12,}", GONE),
    rule(&["aiza"], r"\bAIza[\w-]{30,}", GONE),
    rule(&["eyj"], r"\beyJ[\w-]{4,}\.[\w-]{4,}\.[\w-]*", GONE),
];

/// Secrets known by their surroundings. These would damage a program's source.
static IN_PROSE: [Rule; 8] = [
    // A password may hold a slash that nobody escaped. Digits alone after the colon are a port.
    rule(&["://"], r#"(://)[^\s/?#"@:]*:[0-9]*[^\s"@/0-9][^\s"@]*@"#, "$1"),
    rule(&["curl "], r#"(\bcurl\b[^\n]*?\s(?:-u\s*|--user[= ])["']?[^\s:]+:)[^\s"']+"#, VALUE_GONE),
    rule(&["mysql", "mariadb"], r"(\b(?:mysql|mariadb)\w*\s(?:[^\n]*?\s)?-p)\S+", VALUE_GONE),
    rule(&["://"], r#"(://)[^\s/?#"]*@"#, "$1"),
    rule(&["://"], r#"(://[^\s?#"'<>]*)[?#][^\s"'<>)]+"#, "$1"),
    rule(&["bearer"], r"(?i)(\bbearer\s+)[\w.~+/=-]{6,}", VALUE_GONE),
    rule(&["authorization"], r#"(?i)(authorization["']?\s*[:=]\s*["']?(?:basic|token)\s+)[\w.~+/=-]+"#, VALUE_GONE),
    rule(
        SECRET_NAMES,
        r#"(?ix) ( (?:token|secret|passw(?:or)?d|_pass|(?:api|access|private)[_-]?key|credentials?) (?:[_-][\w-]*|key)?
                   \\?["']? [\ \t]* (?::=|=>|[:=]) [\ \t]*
                 | --(?:token|secret|password|api-key) [\ \t]+ )
                 (?: \\?"[^"\n]*" | '[^'\n]*' | [^\s:=] \S* )"#,
        VALUE_GONE,
    ),
];

/// In a program or its settings: a long literal that is given to a name like `api_key`.
static LITERAL: [Rule; 1] = [rule(
    SECRET_NAMES,
    r#"(?ix) ( (?:token|secret|passw(?:or)?d|(?:api|access)[_-]?key) ["']? [\ \t]* [:=] [\ \t]* ["']? )
             (?: [a-z+/-]* [0-9] [\w+/=-]{15,} | [\w+/-]{15,} [0-9] [\w+/=-]* ) (["',\s]|\z)"#,
    "${1}[redacted]${2}",
)];

/// The clues that a rule about assignments needs besides a name, which plain prose about tokens lacks.
fn could_match(rule: &Rule, lower: &str) -> bool {
    rule.clues.iter().any(|clue| lower.contains(clue))
        && (rule.clues != SECRET_NAMES || lower.contains([':', '=']) || lower.contains("--"))
}

fn apply<'a>(rules: impl Iterator<Item = &'a Rule>, text: &str) -> String {
    let lower = text.to_ascii_lowercase();
    let mut bytes = text.as_bytes().to_vec();
    for rule in rules.filter(|rule| could_match(rule, &lower)) {
        // Without Unicode classes a pattern compiles many times faster.
        let compile = || RegexBuilder::new(rule.pattern).unicode(false).build().expect("the pattern is valid");
        bytes = rule.compiled.get_or_init(compile).replace_all(&bytes, rule.replacement.as_bytes()).into_owned();
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// `text` without secret-shaped values, and its URLs without credentials, query and fragment.
pub fn redact(text: &str) -> String {
    apply(KEYS.iter().chain(&IN_PROSE), text)
}

/// A skill's file without its API keys, and otherwise as it was.
pub fn without_keys(source: &str) -> String {
    apply(KEYS.iter().skip(1).chain(&LITERAL), source)
}

/// Writes `name` wherever `folder` stands as a whole path or the start of one.
pub fn without_folder(text: &str, folder: &Path, name: &str) -> String {
    let folder = folder.to_string_lossy();
    let folder = folder.trim_end_matches('/');
    if folder.is_empty() {
        return text.into();
    }
    let is_in_name = |c: char| c.is_alphanumeric() || c == '-' || c == '_';
    let (mut result, mut done) = (String::new(), 0);
    for (at, _) in text.match_indices(folder) {
        let after = &text[at + folder.len()..];
        if !text[..at].ends_with(is_in_name) && !after.strip_prefix('.').unwrap_or(after).starts_with(is_in_name) {
            result.extend([&text[done..at], name]);
            done = at + folder.len();
        }
    }
    result + &text[done..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_shape_goes_and_its_surroundings_stay() {
        let tail = "A1B2C3D4E5F6G7H8";
        for start in ["sk-", "sk-ant-api03-", "sk-proj-", "ghp_", "github_pat_", "xoxb-", "AKIA", "eyJhbGci.eyJzdWIi."]
        {
            assert_eq!(redact(&format!("use {start}{tail} né")), "use [redacted] né");
        }
        for (text, expected) in [
            ("https://bob:pa/ss@host/x https://host:80/a@b", "https://host/x https://host:80/a@b"),
            (
                "DB_PASS=hunter2 curl -u bob:pw x; mysql -h db -ppw",
                "DB_PASS=[redacted] curl -u bob:[redacted] x; mysql -h db -p[redacted]",
            ),
            ("Authorization: Bearer abc.def-123", "Authorization: Bearer [redacted]"),
            ("a\n-----BEGIN RSA PRIVATE KEY-----\nMII\n-----END RSA PRIVATE KEY-----\nb", "a\n[redacted]\nb"),
            ("-----BEGIN PRIVATE KEY-----\ncut short", "[redacted]"),
            ("AWS_SECRET_ACCESS_KEY=a/b+c next", "AWS_SECRET_ACCESS_KEY=[redacted] next"),
            (r#"{"apiKey": "two words", "n": 1}"#, r#"{"apiKey": [redacted], "n": 1}"#),
            ("login --password hunter2 now", "login --password [redacted] now"),
            ("see https://me:p@ss@example.com/a?sig=1#top.", "see https://example.com/a"),
        ] {
            assert_eq!(redact(text), expected);
        }
    }

    #[test]
    fn ordinary_text_is_untouched() {
        for text in ["the task-runner-script is flaky", "fix the token parser", "tokenizer: slow", "Token::new()"] {
            assert_eq!(redact(text), text);
        }
        let source = "token = read_token_from_file()\nurl = 'https://example.com/?q=1'\napi_key = os.environ['KEY']\n";
        assert_eq!(without_keys(source), source);
        assert_eq!(without_keys("api_key: \"0123456789abcdef0123\"\n"), "api_key: \"[redacted]\"\n");
    }

    #[test]
    fn only_whole_folders_are_renamed() {
        let text = without_folder(
            "/src/app/x, /src/app2, /src/app.old, /usr/src/app and /src/app.",
            "/src/app".as_ref(),
            "<repo>",
        );
        assert_eq!(text, "<repo>/x, /src/app2, /src/app.old, /usr/src/app and <repo>.");
    }
}
