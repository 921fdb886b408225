//! Paths and other text that need not be UTF-8.

use std::{borrow::Cow, ffi::OsStr, fmt, os::unix::ffi::OsStrExt, path::Path};

use bstr::{BStr, ByteSlice};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

/// A byte string. In JSON a backslash is doubled and a byte that is not UTF-8 reads `\xNN`.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bytes(Vec<u8>);

impl Bytes {
    pub fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }

    pub fn as_bstr(&self) -> &BStr {
        self.0.as_bstr()
    }

    /// `self/name`, or just `name` when this is the empty path of a repository's root.
    #[must_use]
    pub fn join(&self, name: impl AsRef<[u8]>) -> Self {
        let name = name.as_ref();
        let slash: &[u8] = if self.0.is_empty() || name.is_empty() { b"" } else { b"/" };
        Self([&self.0, slash, name].concat())
    }

    /// The folders above this path, outermost first.
    pub fn folders(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        (0..self.0.len()).filter(|&at| self.0[at] == b'/').map(|at| &self.0[..at])
    }

    pub fn file_name(&self) -> &[u8] {
        self.0.rsplit_str("/").next().unwrap_or_default()
    }

    fn escaped(&self) -> Cow<'_, str> {
        match std::str::from_utf8(&self.0) {
            Ok(text) if !text.contains('\\') => text.into(),
            _ => {
                let escape = |chunk: std::str::Utf8Chunk<'_>| {
                    format!("{}{}", chunk.valid().replace('\\', "\\\\"), chunk.invalid().escape_ascii())
                };
                <[u8]>::utf8_chunks(&self.0).map(escape).collect()
            }
        }
    }

    fn unescape(text: String) -> Option<Self> {
        if !text.contains('\\') {
            return Some(Self(text.into_bytes()));
        }
        let (mut bytes, mut rest) = (Vec::new(), text.as_bytes());
        loop {
            let byte;
            (byte, rest) = match rest {
                [] => return Some(Self(bytes)),
                [b'\\', b'\\', rest @ ..] => (b'\\', rest),
                [b'\\', b'x', high, low, rest @ ..] => (hex::decode([*high, *low]).ok()?[0], rest),
                [b'\\', ..] => return None,
                [byte, rest @ ..] => (*byte, rest),
            };
            bytes.push(byte);
        }
    }
}

impl std::ops::Deref for Bytes {
    type Target = [u8];
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl AsRef<OsStr> for Bytes {
    fn as_ref(&self) -> &OsStr {
        OsStr::from_bytes(&self.0)
    }
}

impl std::borrow::Borrow<[u8]> for Bytes {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }
}

impl From<&[u8]> for Bytes {
    fn from(bytes: &[u8]) -> Self {
        Self(bytes.to_vec())
    }
}

impl From<&BStr> for Bytes {
    fn from(bytes: &BStr) -> Self {
        Self(bytes.to_vec())
    }
}

impl From<&str> for Bytes {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl From<&Path> for Bytes {
    fn from(path: &Path) -> Self {
        path.as_os_str().as_bytes().into()
    }
}

/// Quotes as Git does with `core.quotePath` off, so that no name can drive the terminal.
impl fmt::Display for Bytes {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_odd = |c: char| c.is_control() || c == '"' || c == '\\';
        if let Some(text) = std::str::from_utf8(&self.0).ok().filter(|text| !text.contains(is_odd)) {
            return out.pad(text);
        }
        let octal =
            |out: &mut fmt::Formatter<'_>, bytes: &[u8]| bytes.iter().try_for_each(|b| write!(out, "\\{b:03o}"));
        out.write_str("\"")?;
        for chunk in <[u8]>::utf8_chunks(&self.0) {
            for c in chunk.valid().chars() {
                match c {
                    '\t' | '\n' | '\r' | '"' | '\\' => write!(out, "{}", c.escape_default())?,
                    _ if c.is_control() => octal(out, c.encode_utf8(&mut [0; 4]).as_bytes())?,
                    _ => write!(out, "{c}")?,
                }
            }
            octal(out, chunk.invalid())?;
        }
        out.write_str("\"")
    }
}

impl fmt::Debug for Bytes {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_bstr(), out)
    }
}

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(&self.escaped())
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Self::unescape(String::deserialize(input)?).ok_or_else(|| D::Error::custom("a bad escape in a byte string"))
    }
}

#[cfg(test)]
mod tests {
    use super::Bytes;

    #[test]
    fn any_bytes_survive_json() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let alphabet = b"\\x41\xff\xc3\xa9\n\"\0";
            let bytes: Vec<u8> = (0..random.usize(..8)).map(|_| alphabet[random.usize(..alphabet.len())]).collect();
            let bytes = Bytes::from(bytes);
            assert_eq!(serde_json::from_str::<Bytes>(&serde_json::to_string(&bytes).unwrap()).unwrap(), bytes);
        }
    }

    #[test]
    fn odd_names_print_as_git_quotes_them() {
        assert_eq!(Bytes::from("caf\u{e9} au lait").to_string(), "caf\u{e9} au lait");
        assert_eq!(Bytes::from(&b"a\tb\"\x1b\xff"[..]).to_string(), r#""a\tb\"\033\377""#);
    }
}
