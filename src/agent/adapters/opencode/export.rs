//! Reads the one JSON document that `opencode export` prints, a message at a time.

use std::{fmt, path::Path};

use anyhow::Result;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Value, json};

use crate::agent::records;

/// Visits `{"session": <its info>}` and each message. As with a torn line, what cannot be read is passed over.
pub fn each(path: &Path, visit: &mut dyn FnMut(&Value)) -> Result<()> {
    match Records(visit).deserialize(&mut serde_json::Deserializer::from_reader(records::open(path)?)) {
        Err(error) if error.is_io() => Err(error.into()),
        _ => Ok(()),
    }
}

struct Records<'a>(&'a mut dyn FnMut(&Value));

impl<'de> DeserializeSeed<'de> for Records<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Records<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an exported session")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(key) = fields.next_key::<String>()? {
            match key.as_str() {
                "info" => (self.0)(&json!({ "session": fields.next_value::<Value>()? })),
                "messages" => fields.next_value_seed(Records(self.0))?,
                _ => drop(fields.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut messages: A) -> Result<(), A::Error> {
        while let Some(message) = messages.next_element::<Value>()? {
            (self.0)(&message);
        }
        Ok(())
    }
}
