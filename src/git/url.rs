//! Git's addresses.

use std::path::PathBuf;

use anyhow::{Context, Result};
use bstr::ByteSlice;
use gix::url::Scheme;

use super::{Repo, config::Config};
use crate::base::bytes::Bytes;

pub enum Address {
    Ssh {
        login: String,
        port: Option<u16>,
        path: Bytes,
    },
    Local(PathBuf),
    /// HTTP and the like, where no program of ours can run.
    Other,
}

pub fn parse(url: &str) -> Result<Address> {
    let parsed =
        gix::url::parse(url).ok().with_context(|| format!("{} is not an address", without_credentials(url)))?;
    Ok(match parsed.scheme {
        Scheme::File => Address::Local(Bytes::from(parsed.path.as_bstr()).as_path().into()),
        Scheme::Ssh => {
            let user = parsed.user().map(|user| format!("{user}@")).unwrap_or_default();
            let login = format!("{user}{}", parsed.host_unbracketed().unwrap_or_default());
            let path = parsed.path.strip_prefix(b"/").filter(|path| path.starts_with(b"~")).unwrap_or(&parsed.path);
            Address::Ssh { login, port: parsed.port, path: path.into() }
        }
        _ => Address::Other,
    })
}

/// The same for every way of reaching one repository, and free of credentials.
pub fn normalise(url: &str) -> String {
    let Ok(parsed) = gix::url::parse(url) else { return without_credentials(url) };
    let path = parsed.path.to_str_lossy();
    let path = path.split(['?', '#']).next().unwrap_or_default().trim_end_matches('/');
    let path = path.strip_suffix(".git").unwrap_or(path).trim_end_matches('/');
    match parsed.host() {
        Some(host) => format!("{}/{}", host, path.trim_start_matches(['/', '~'])).to_lowercase(),
        None => path.into(),
    }
}

/// `text`, with the credentials and the query taken out of each URL in it. An SSH user name is no secret, and stays.
pub fn without_credentials(text: &str) -> String {
    let clean = |word: &str| {
        let Some((scheme, rest)) = word.split_once("://") else { return word.to_owned() };
        let host_end = rest.find('/').unwrap_or(rest.len());
        let rest = match rest[..host_end].rfind('@') {
            Some(at) if !scheme.ends_with("ssh") || rest[..at].contains(':') => &rest[at + 1..],
            _ => rest,
        };
        let ending = &rest[rest.trim_end_matches(|c: char| c.is_whitespace() || "'\":".contains(c)).len()..];
        rest.split_once('?')
            .map_or_else(|| format!("{scheme}://{rest}"), |(bare, _)| format!("{scheme}://{bare}{ending}"))
    };
    text.split_inclusive(char::is_whitespace).map(clean).collect()
}

/// A submodule's `url`, which may be relative to its parent's.
pub fn resolve_relative(parent: &str, url: &str) -> String {
    match (url.strip_prefix("./"), url.strip_prefix("../")) {
        (Some(rest), _) if rest.starts_with("../") => resolve_relative(parent, rest),
        (Some(rest), _) => format!("{parent}{}{rest}", if parent.ends_with(['/', ':']) { "" } else { "/" }),
        (_, Some(rest)) => {
            let parent = parent.trim_end_matches('/');
            resolve_relative(&parent[..parent.rfind(['/', ':']).map_or(0, |at| at + 1)], &format!("./{rest}"))
        }
        _ => url.into(),
    }
}

impl Config {
    /// `url` after `url.<base>.insteadOf`.
    pub fn rewrite_url(&self, url: &str) -> String {
        let bases = self.subsections("url").into_iter();
        let rules = bases.flat_map(|base| {
            self.all(&format!("url.{base}.insteadOf")).into_iter().map(move |alias| (alias, base.clone()))
        });
        let best = rules.filter(|(alias, _)| url.starts_with(alias)).max_by_key(|(alias, _)| alias.len());
        best.map_or_else(|| url.into(), |(alias, base)| format!("{base}{}", &url[alias.len()..]))
    }
}

impl Repo {
    pub fn remotes(&self) -> Vec<String> {
        self.config.subsections("remote").into_iter().filter(|name| self.remote_url(name).is_some()).collect()
    }

    pub fn remote_url(&self, name: &str) -> Option<String> {
        self.config.all(&format!("remote.{name}.url")).into_iter().next()
    }

    /// The remote's URL as it reads from any folder, if it is a relative path.
    fn absolute(&self, url: String) -> String {
        let is_path = gix::url::parse(url.as_str()).is_ok_and(|parsed| parsed.scheme == gix::url::Scheme::File);
        let from_here = (is_path && !url.starts_with('/')).then(|| self.root.join(&url).canonicalize().ok()).flatten();
        from_here.map_or(url, |path| path.to_string_lossy().into())
    }

    /// What names this remote's repository in every clone.
    pub fn remote_identity(&self, name: &str) -> Option<String> {
        Some(self.identity_of(&self.remote_url(name)?))
    }

    pub fn identity_of(&self, url: &str) -> String {
        normalise(&self.absolute(self.config.rewrite_url(url)))
    }

    /// What a new clone gets as its origin.
    pub fn origin_to_share(&self) -> Option<String> {
        Some(without_credentials(&self.absolute(self.remote_url(&self.origin()?)?)))
    }

    /// `origin`, else the first remote.
    pub fn origin(&self) -> Option<String> {
        self.remote_url("origin").map(|_| "origin".into()).or_else(|| self.remotes().into_iter().next())
    }

    /// The local ref that follows `merge` of `remote`.
    pub fn tracking_ref(&self, remote: &str, merge: &str) -> Option<String> {
        if remote == "." {
            return Some(merge.into());
        }
        self.config.all(&format!("remote.{remote}.fetch")).iter().find_map(|refspec| {
            let (from, to) = refspec.trim_start_matches('+').split_once(':')?;
            match from.split_once('*') {
                Some((start, end)) => Some(to.replacen('*', merge.strip_prefix(start)?.strip_suffix(end)?, 1)),
                None => (from == merge).then(|| to.into()),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ssh_and_https_name_one_repository() {
        for url in
            ["git@Example.com:Team/app.git", "https://me:pw@example.com/team/app/", "ssh://git@example.com:22/team/app"]
        {
            assert_eq!(normalise(url), "example.com/team/app");
        }
    }

    #[test]
    fn credentials_leave_messages() {
        let said = "unable to access 'https://me:p@ss@example.com/a.git?token=1': 401, ssh://git@example.com/a";
        assert_eq!(
            without_credentials(said),
            "unable to access 'https://example.com/a.git': 401, ssh://git@example.com/a"
        );
    }
}
