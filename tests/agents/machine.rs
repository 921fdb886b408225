//! A scratch home with one checkout, in which an agent has a dummy key and the stub as its only server.

use std::{
    env, fs,
    io::{BufRead, BufReader, Write},
    path::PathBuf,
    process::{Command, Stdio},
};

use anyhow::Result;
use git_handoff::{
    agent::{Agents, Conversation, Environment, Found, Run, RunOptions, RunState, Site, Standing},
    base::id::Id,
};
use serde_json::{Value, json};

use crate::{
    stub::{REPLY, Stub},
    support::{self, Output, product_folder, quote},
};

#[derive(Clone)]
pub struct Machine {
    pub agent: &'static str,
    pub shell: support::Machine,
    pub home: PathBuf,
    pub worktree: PathBuf,
    pub stub: Stub,
}

impl Machine {
    pub fn new(agent: &'static str, shell: support::Machine) -> Self {
        let mut machine =
            Self { agent, home: shell.home.clone(), worktree: shell.folder.clone(), shell, stub: Stub::start() };
        let variables = machine.variables().into_iter().map(|(name, value)| (name.into(), value));
        machine.shell.environment.extend(variables);
        // Codex runs its tools in a login shell, whose system profile resets PATH.
        fs::write(machine.home.join(".profile"), format!("PATH={}\n", quote(&machine.shell.environment["PATH"])))
            .unwrap();
        let (name, settings) = machine.settings();
        fs::create_dir_all(machine.home.join(name).parent().unwrap()).unwrap();
        fs::write(machine.home.join(name), settings).unwrap();
        machine
    }

    fn settings(&self) -> (&str, String) {
        let url = format!("{}/v1", self.stub.url);
        let (name, settings) = match self.agent {
            "claude" => (".claude/settings.json", json!({ "permissions": { "allow": ["Bash"] } })),
            "gemini" => {
                let security = json!({ "auth": { "selectedType": "gemini-api-key" } });
                (
                    ".gemini/settings.json",
                    json!({ "security": security, "privacy": { "usageStatisticsEnabled": false } }),
                )
            }
            "opencode" => {
                let options = json!({ "baseURL": url, "apiKey": "dummy" });
                let stub = json!({ "npm": "@ai-sdk/openai-compatible", "options": options, "models": { "mock": {} } });
                (".config/opencode/opencode.json", json!({ "model": "stub/mock", "provider": { "stub": stub } }))
            }
            "pi" => {
                let stub = json!({ "api": "openai-completions", "baseUrl": url, "apiKey": "dummy", "models": [{ "id": "mock" }] });
                (".pi/agent/models.json", json!({ "providers": { "stub": stub } }))
            }
            _ => {
                let provider =
                    format!("name = 'stub'\nbase_url = '{url}'\nwire_api = 'responses'\nenv_key = 'STUB_KEY'\n");
                let top = "model = 'mock'\nmodel_provider = 'stub'\nanalytics.enabled = false\n";
                return (".codex/config.toml", format!("{top}[model_providers.stub]\n{provider}"));
            }
        };
        (name, settings.to_string())
    }

    fn variables(&self) -> Vec<(&'static str, String)> {
        let prefix =
            env::var("GIT_HANDOFF_AGENTS").expect("GIT_HANDOFF_AGENTS names the folder given to .ci/install-agents");
        let path = format!("{prefix}/node_modules/.bin:{}", self.shell.environment["PATH"]);
        let own: &[(&str, &str)] = match self.agent {
            "claude" => &[
                ("ANTHROPIC_BASE_URL", &self.stub.url),
                ("ANTHROPIC_API_KEY", "dummy"),
                ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            ],
            "gemini" => &[
                ("GOOGLE_GEMINI_BASE_URL", &self.stub.url),
                ("GEMINI_API_KEY", "dummy"),
                ("GEMINI_CLI_TRUST_WORKSPACE", "true"),
            ],
            "opencode" => &[
                ("OPENCODE_DISABLE_MODELS_FETCH", "1"),
                ("OPENCODE_DISABLE_DEFAULT_PLUGINS", "1"),
                ("OPENCODE_DISABLE_AUTOUPDATE", "1"),
                // With a plugin it first tries to install its own packages, and would go on retrying.
                ("npm_config_offline", "true"),
            ],
            "pi" => &[("PI_OFFLINE", "1")],
            _ => &[("STUB_KEY", "dummy")],
        };
        own.iter().map(|(name, value)| (*name, value.to_string())).chain([("PATH", path)]).collect()
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = self.shell.command(program);
        command.current_dir(&self.worktree).stdin(Stdio::null());
        command
    }

    pub fn program(&self) -> PathBuf {
        product_folder().join("git-handoff")
    }

    pub fn agents(&self) -> Agents {
        self.agents_in(Environment::new(self.home.clone(), self.shell.environment.clone()))
    }

    pub fn agents_in(&self, environment: Environment) -> Agents {
        Agents::new(Site::new(environment, &self.worktree, "git handoff push"), Vec::new())
    }

    pub fn options(&self) -> RunOptions {
        let model = match self.agent {
            "gemini" => Some("gemini-2.5-flash".into()),
            "opencode" | "pi" => Some("stub/mock".into()),
            _ => None,
        };
        // The trials may run as root, to whom Claude denies `full`; its settings allow Bash.
        let permissions = Some(if self.agent == "claude" { "edit" } else { "full" }.into());
        RunOptions { agent: self.agent.into(), model, effort: None, permissions }
    }

    /// Has the model run `script` in the agent's shell.
    pub fn queue_shell(&self, script: &str) {
        match self.agent {
            "claude" => self.stub.queue("Bash", json!({ "command": script })),
            "codex" => self.stub.queue("exec_command", json!({ "cmd": script, "yield_time_ms": 30_000 })),
            "gemini" => self.stub.queue("run_shell_command", json!({ "command": script })),
            _ => self.stub.queue("bash", json!({ "command": script, "description": "a step" })),
        }
    }

    /// Dispatches a turn, and returns its run's folder.
    pub fn start(&self, conversation: Option<&Conversation>, prompt: &str) -> Result<PathBuf> {
        let folder = self.home.join("runs").join(Id::random().to_string());
        assert!(self.agents().dispatch(&self.options(), conversation, prompt, &folder, &self.program())?.acknowledged);
        Ok(folder)
    }

    /// Takes a whole turn, and returns the last request to the model.
    pub fn turn(&self, conversation: Option<&Conversation>, prompt: &str) -> String {
        self.with_tool(|| {
            let run = Run::follow(&self.start(conversation, prompt).unwrap(), &mut Vec::new()).unwrap();
            assert_eq!((run.state, run.last_message.as_str()), (RunState::Done, REPLY));
        })
    }

    /// Checks that the turn which `take` takes runs its tools in this checkout, and returns its last request.
    pub fn with_tool(&self, take: impl FnOnce()) -> String {
        self.queue_shell("git config --file \"$PWD\"/.git/ran-here tools.ran true");
        take();
        fs::remove_file(self.worktree.join(".git/ran-here")).expect("the tool ran in this checkout");
        self.stub.requests().pop().unwrap()
    }

    /// Runs `git handoff <arguments> --run`, with the options that this agent needs.
    pub fn handoff_and_run(&self, arguments: &str) -> Output {
        let RunOptions { model, permissions, .. } = self.options();
        let (model, permissions) = (model.unwrap_or_default(), permissions.unwrap());
        self.shell.handoff(&format!("{arguments} --run --model '{model}' --permissions {permissions}"))
    }

    pub fn conversation(&self) -> Conversation {
        self.agents().export(&self.found()).unwrap().conversation
    }

    pub fn found(&self) -> Found {
        let [found] = self.agents().find(&[], &[]).unwrap().try_into().expect("one conversation");
        found
    }

    /// Hands the newest conversation over, checks how it stood, and returns it with its number of files.
    pub fn hand_to(&self, other: &Self, expected: Standing) -> (Conversation, usize) {
        let (here, there) = (self.agents(), other.agents());
        let export = here.export(&self.found()).unwrap();
        assert_eq!(there.check(&export.conversation, &export.files).unwrap(), expected);
        let saved = other.home.join("saved");
        git_handoff::base::durable::remove(&saved).unwrap();
        for standing in [expected, Standing::Same] {
            assert_eq!(there.install(&export.conversation, &export.files, false, &saved).unwrap(), standing);
        }
        (export.conversation, export.files.len())
    }

    /// One call to `codex app-server`.
    pub fn ask_codex(&self, method: &str, parameters: Value) -> Value {
        let mut server = self
            .command("codex")
            .arg("app-server")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let hello =
            json!({ "id": 0, "method": "initialize", "params": { "clientInfo": { "name": "trial", "version": "1" } } });
        writeln!(
            server.stdin.as_ref().unwrap(),
            "{hello}\n{}",
            json!({ "id": 1, "method": method, "params": parameters })
        )
        .unwrap();
        let mut replies =
            BufReader::new(server.stdout.as_mut().unwrap()).lines().map(|line| line.unwrap().parse::<Value>().unwrap());
        let mut reply = replies.find(|reply| reply["id"] == 1).unwrap();
        server.wait().unwrap();
        assert!(reply["error"].is_null(), "{reply}");
        reply["result"].take()
    }
}
