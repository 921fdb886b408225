use serde_json::json;

use crate::{cli::output::Outcome, flow::prompt, git::Repo};

/// Print a few words for a shell prompt if this lane is fenced, and otherwise nothing
///
/// It works offline, takes no lock and never fails. In names, any character that a prompt could expand is shown as ?.
#[derive(clap::Args)]
pub struct Prompt {}

impl Prompt {
    pub fn run(self) -> Outcome {
        let words = Repo::current().and_then(|repo| prompt::words(&repo)).unwrap_or_default();
        Outcome::new(json!({ "fenced": words.is_some(), "text": words }), Vec::from_iter(words)).always_shown()
    }
}
