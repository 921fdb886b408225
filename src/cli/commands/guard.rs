use anyhow::Result;

use crate::{
    agent::HookCall,
    base::text::printable,
    cli::output::{Outcome, say},
    flow::conversation::guard::objection,
};

/// An agent's hook, which refuses a prompt or a tool call in a fenced lane
#[derive(clap::Args)]
pub struct Guard {
    agent: String,
}

impl Guard {
    pub fn run(self) -> Result<Outcome> {
        let call = HookCall::read(std::io::stdin());
        let folder = call.cwd.clone().map_or_else(std::env::current_dir, Ok);
        // It runs wherever the agent does, and most of those places hold no lane.
        let Some(why) = folder.ok().and_then(|folder| objection(&folder).ok()?) else { return Ok(Outcome::default()) };
        let refusal = call.refusal(&self.agent, &printable(&why));
        say(&refusal.stderr);
        let mut outcome = Outcome::default();
        (outcome.lines, outcome.code) = (refusal.stdout.lines().map(Into::into).collect(), refusal.status);
        Ok(outcome)
    }
}
