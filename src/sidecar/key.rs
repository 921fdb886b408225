//! The keys that seal what rests on a relay or in a file. A key's public half is never published, so only a holder of
//! the key can make a handoff that opens with it.

use std::{
    io::{BufRead, Read, Write},
    path::PathBuf,
};

use age::{secrecy::ExposeSecret, stream::StreamWriter, x25519::Identity};
use anyhow::{Context, Result};
use hmac::{Hmac, KeyInit, Mac};

use crate::base::{
    blocker::{AGAIN, Blocker},
    durable,
    text::shell_word,
    user,
};

pub const DEFAULT: &str = "default";
pub const CODE_START: &str = "AGE-SECRET-KEY-";
pub const VARIABLE: &str = "GIT_HANDOFF_KEY";

#[derive(Clone)]
pub struct Key {
    pub name: String,
    identity: Identity,
}

pub fn folder() -> Result<PathBuf> {
    Ok(user::config_folder()?.join("keys"))
}

pub fn is_valid_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_alphanumeric() || "-_.@".contains(c);
    name.starts_with(char::is_alphanumeric) && name.len() <= 64 && name.chars().all(is_plain)
}

pub fn path(name: &str) -> Result<PathBuf> {
    anyhow::ensure!(is_valid_name(name), "{name:?} cannot name a key: use letters, digits, '-', '_', '.' and '@'");
    Ok(folder()?.join(name.to_lowercase()))
}

/// The blocker for a handoff that none of this machine's keys opens.
pub fn lacking(have_any: bool) -> Blocker {
    let (code, title) = match have_any {
        true => ("key-wrong", "a handoff is waiting, but under a key that this machine lacks"),
        false => ("key-missing", "a handoff is waiting, but this machine has no key to open it"),
    };
    Blocker::new(code, title, "git handoff pair -").detail(
        "If the sending machine is your own, run `git handoff pair` there, and paste its code here.\n\
         A colleague must never give you that code. They run `git handoff pair --key <your name>`, \
         and you `git handoff pair --key <their name> -`.",
    )
}

impl Key {
    /// Reads a code as people paste it: with any spacing, line breaks and letter case.
    pub fn from_code(name: &str, code: &str, source: &str) -> Result<Self> {
        let lines = code.trim_start_matches('\u{feff}').lines().filter(|line| !line.trim_start().starts_with('#'));
        let code: String = lines.flat_map(str::split_whitespace).collect();
        let code = code.to_uppercase();
        // A chat or a mail may have put quotes, a label or `>` marks around it.
        let code = code.find(CODE_START).map_or(&code[..], |at| &code[at..]);
        let code: String = code.chars().filter(|c| c.is_alphanumeric() || *c == '-').collect();
        let named = if name == DEFAULT { String::new() } else { format!(" --key {}", shell_word(name)) };
        let identity = code.parse().map_err(|_| {
            Blocker::new("key-invalid", format!("{source} is not a key's code"), format!("git handoff pair{named} -"))
                .detail("A code begins with AGE-SECRET-KEY-1. Part of this one may be missing or mistyped.")
        })?;
        Ok(Self { name: name.to_lowercase(), identity })
    }

    pub fn code(&self) -> String {
        self.identity.to_string().expose_secret().into()
    }

    pub fn load(name: &str) -> Result<Option<Self>> {
        match std::env::var(VARIABLE).ok().filter(|code| name == DEFAULT && !code.trim().is_empty()) {
            Some(code) => Self::from_code(name, &code, VARIABLE).map(Some),
            None => Self::load_stored(name),
        }
    }

    /// Whatever `GIT_HANDOFF_KEY` says.
    pub fn load_stored(name: &str) -> Result<Option<Self>> {
        let path = path(name)?;
        let code = durable::read_if_present(&path)?;
        code.map(|code| Self::from_code(name, &String::from_utf8_lossy(&code), &path.display().to_string())).transpose()
    }

    /// Every key of this user, the default one first.
    pub fn all() -> Result<Vec<Self>> {
        let files = durable::list(&folder()?)?;
        let others = files
            .iter()
            .filter_map(|path| path.file_name()?.to_str())
            .filter(|name| *name != DEFAULT && is_valid_name(name));
        [DEFAULT].into_iter().chain(others).filter_map(|name| Self::load(name).transpose()).collect()
    }

    /// A new key, which is not stored until [`Key::save`].
    #[expect(deprecated, reason = "breaking X25519 takes the public half, which stays secret; and every age reads it")]
    pub fn generate(name: &str) -> Self {
        Self { name: name.to_lowercase(), identity: Identity::generate() }
    }

    pub fn load_or_make(name: &str) -> Result<Self> {
        if Self::load(name)?.is_none() {
            Self::generate(name).write_new()?;
        }
        Self::load(name)?.context("the key was not stored")
    }

    /// Stores it unless another program got in first, since what that one sealed must stay readable.
    fn write_new(&self) -> Result<()> {
        let folder = folder()?;
        durable::create_folders(&folder)?;
        let mut file = durable::temporary(&folder, 0o600)?;
        writeln!(file, "{}", self.code())?;
        durable::flush_open(file.as_file())?;
        match file.persist_noclobber(path(&self.name)?) {
            Err(failed) if failed.error.kind() != std::io::ErrorKind::AlreadyExists => Err(failed.error.into()),
            _ => durable::flush(&folder),
        }
    }

    /// Stores it, and says whether it is new here. A different key of the same name is replaced only if `replace`,
    /// and is then kept under another name, so that what it sealed still opens.
    pub fn save(&self, replace: bool) -> Result<bool> {
        match Self::load_stored(&self.name)? {
            Some(stored) if stored.code() == self.code() => return Ok(false),
            Some(stored) if replace => {
                Self { name: format!("replaced-{}", &stored.tag("name")[..8]), ..stored }.write_new()?;
                durable::write(&path(&self.name)?, format!("{}\n", self.code()).as_bytes(), 0o600)?;
            }
            Some(_) => {
                let title = format!("another key named {} is there already", shell_word(&self.name));
                let blocker = Blocker::new("key-exists", title, format!("{AGAIN} --yes"));
                return Err(blocker
                    .detail("With --yes the new one is used, and the old one still opens what it sealed.")
                    .into());
            }
            None => self.write_new()?,
        }
        Ok(true)
    }

    /// A name for `text` that tells nothing to anyone without the key.
    pub fn tag(&self, text: &str) -> String {
        let mut mac =
            Hmac::<sha2::Sha256>::new_from_slice(self.code().as_bytes()).expect("HMAC takes a key of any length");
        mac.update(text.as_bytes());
        hex::encode(&mac.finalize().into_bytes()[..12])
    }

    /// The caller must `finish` the writer.
    pub fn seal<W: Write>(&self, out: W) -> Result<StreamWriter<W>> {
        let recipient = self.identity.to_public();
        Ok(age::Encryptor::with_recipients([&recipient as &dyn age::Recipient].into_iter())?.wrap_output(out)?)
    }

    pub fn seal_bytes(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        Ok(age::encrypt(&self.identity.to_public(), bytes)?)
    }

    /// `None` if it was sealed to another key. Altered bytes fail here, or as they are read.
    pub fn open<R: BufRead>(&self, sealed: R) -> Result<Option<impl Read + use<R>>> {
        let identities = [&self.identity as &dyn age::Identity].into_iter();
        match age::Decryptor::new_buffered(sealed).and_then(|sealed| sealed.decrypt(identities)) {
            Ok(plain) => Ok(Some(plain)),
            Err(age::DecryptError::NoMatchingKeys) => Ok(None),
            Err(error) => Err(anyhow::anyhow!("its seal is broken: {error}")),
        }
    }
}
