//! Which untracked files stay at home, and which the user wants carried all the same.

use std::path::Path;

use anyhow::Result;
use bstr::ByteSlice;

use crate::base::{bytes::Bytes, durable};

const SECRET_NAMES: &str = ".env .envrc .netrc _netrc .npmrc .pypirc .pgpass .htpasswd .git-credentials credentials \
    .credentials.json credentials.json credentials.toml secrets.json secrets.toml secrets.yaml secrets.yml";
const SECRET_STARTS: &str = ".env. id_rsa id_dsa id_ecdsa id_ed25519";
const SECRET_ENDINGS: &str = ".env .pem .key .p12 .pfx .jks .keystore .ppk";
const HARMLESS_PARTS: &str = "example examples sample template tmpl dist defaults pub";

pub fn looks_secret(path: &Bytes) -> bool {
    let name = path.file_name().to_str_lossy().to_lowercase();
    let is_named = SECRET_NAMES.split(' ').any(|secret| name == secret)
        || SECRET_STARTS.split(' ').any(|start| name.starts_with(start))
        || SECRET_ENDINGS.split(' ').any(|ending| name.ends_with(ending));
    is_named && !name.split('.').any(|part| HARMLESS_PARTS.split(' ').any(|harmless| part == harmless))
}

/// The patterns of `.handoffinclude` in `root`.
pub fn standing_patterns(root: &Path) -> Result<Vec<String>> {
    let text = durable::read_if_present(&root.join(".handoffinclude"))?.unwrap_or_default();
    let text = text.to_str_lossy();
    let lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']).map(str::trim);
    Ok(lines
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .map(|line| line.trim_start_matches("./").into())
        .collect())
}

/// The patterns as they read from inside the submodule at `path`.
pub fn patterns_inside(patterns: &[String], path: &Bytes) -> Vec<String> {
    let inside = |pattern: &String| {
        let (negation, pattern) = pattern.strip_prefix('!').map_or(("", pattern.as_str()), |rest| ("!", rest));
        if !pattern.trim_end_matches('/').contains('/') || pattern.starts_with("**/") {
            return Some(format!("{negation}{pattern}"));
        }
        let rest = pattern.trim_start_matches('/').strip_prefix(path.to_str().ok()?)?;
        rest.starts_with('/').then(|| format!("{negation}{rest}"))
    };
    patterns.iter().filter_map(inside).collect()
}

#[cfg(test)]
mod tests {
    use super::looks_secret;

    #[test]
    fn credentials_look_secret_and_their_examples_do_not() {
        for name in [".env", "api/.ENV.local", "prod.env", "certs/server.key", "id_ed25519", ".npmrc"] {
            assert!(looks_secret(&name.into()), "{name}");
        }
        for name in [".env.example", "example.env", "id_rsa.pub", "environment.rs", "keyboard.c", "key/readme"] {
            assert!(!looks_secret(&name.into()), "{name}");
        }
    }
}
