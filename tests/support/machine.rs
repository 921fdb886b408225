//! A shell on one machine: its own home folder, a working folder, and nothing of the caller's environment.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use tempfile::TempDir;

use super::{Output, Running, path_without_product, product_folder};

/// What every script can call, beside the variables `$world`, `$laptop`, `$desk`, `$spare` and `$origin` (paths).
const SHELL_FUNCTIONS: &str = r#"
# save <file> <text>: commit a file with that one line.
save() { printf '%s\n' "$2" >"$1" && git add -- "$1" && git commit -qm "Save $1: $2"; }
# edit <file> <line> <text>: replace one line.
edit() { edited=$(sed "$2s/.*/$3/" "$1") && printf '%s\n' "$edited" >"$1"; }
# fails <command>: succeed only if the command does not.
fails() { if "$@"; then echo "unexpected success: $*" >&2; return 1; fi; }
# program <file> <script>: write an executable.
program() { mkdir -p "$(dirname "$1")" && printf '#!/bin/sh\n%s\n' "$2" >"$1" && chmod +x "$1"; }
"#;

const GIT_CONFIG: &str = "\
[user]\nname = Test\nemail = test@example.invalid
[init]\ndefaultBranch = main\ntemplateDir =
[gc]\nauto = 0
[maintenance]\nauto = false
[receive]\nautoGc = false
[protocol \"file\"]\nallow = always
";

#[derive(Clone)]
pub struct Machine {
    pub name: String,
    pub home: PathBuf,
    /// Where commands run; at first, the checkout.
    pub folder: PathBuf,
    pub environment: BTreeMap<String, String>,
    temporary: Arc<TempDir>,
}

pub fn quote(text: impl AsRef<Path>) -> String {
    format!("'{}'", text.as_ref().to_str().unwrap().replace('\'', r"'\''"))
}

impl Machine {
    pub(super) fn new(temporary: Arc<TempDir>, name: &str, checkout: &str) -> Self {
        let root = temporary.path().canonicalize().unwrap().join("world");
        let home = root.join(name);
        fs::create_dir_all(&home).unwrap();
        fs::write(home.join(".gitconfig"), GIT_CONFIG).unwrap();
        let world = root.display();
        let environment = [
            ("HOME", format!("{world}/{name}")),
            ("XDG_CONFIG_HOME", format!("{world}/{name}/.config")),
            ("PATH", format!("{world}/bin:{}:{}", product_folder().display(), path_without_product())),
            ("GIT_CEILING_DIRECTORIES", world.to_string()),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
            ("GIT_EDITOR", "true".into()),
            ("LC_ALL", "C".into()),
            ("world", world.to_string()),
            ("laptop", format!("{world}/laptop/src/app")),
            ("desk", format!("{world}/desk/src/app")),
            ("spare", format!("{world}/spare/src/app")),
            ("origin", format!("{world}/forge/app.git")),
        ];
        let environment = environment.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        Self { name: name.into(), folder: home.join(checkout), home, environment, temporary }
    }

    /// Another machine in the same world, whose `checkout` under its home folder does not exist yet.
    pub fn neighbour(&self, name: &str, checkout: &str) -> Self {
        Self::new(self.temporary.clone(), name, checkout)
    }

    /// Another machine, with a clone of the origin at `src/app`.
    pub fn new_clone(&self, name: &str) -> Self {
        let machine = self.neighbour(name, "src/app");
        machine.at_home().sh(r#"git clone -q "$origin" src/app"#);
        machine
    }

    /// Replaces this checkout with a clone of the origin made with `options`.
    pub fn clone_again(&self, options: &str) {
        self.at_home().sh(&format!(r#"rm -rf src/app; git clone -q {options} "file://$origin" src/app"#));
    }

    pub fn world(&self) -> &Path {
        self.home.parent().unwrap()
    }

    /// This machine after a `cd`.
    pub fn at(&self, folder: impl AsRef<Path>) -> Self {
        Self { folder: self.folder.join(folder), ..self.clone() }
    }

    pub fn at_home(&self) -> Self {
        self.at(&self.home)
    }

    /// This machine after an `export`.
    pub fn with(&self, variable: &str, value: &str) -> Self {
        let mut machine = self.clone();
        machine.environment.insert(variable.into(), value.into());
        machine
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env_clear().envs(&self.environment).current_dir(&self.folder);
        command
    }

    /// Starts `script` in `sh -e`, with no terminal.
    pub fn start(&self, script: &str) -> Running {
        let mut command = self.command("/bin/sh");
        command.arg("-ec").arg(format!("{SHELL_FUNCTIONS}{script}"));
        Running::start(command, self, script)
    }

    #[track_caller]
    pub fn try_sh(&self, script: &str) -> Output {
        self.start(script).wait()
    }

    /// Runs a script that must succeed, and returns what it printed less the last line break.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.try_sh(script).exits(0).stdout.trim_end_matches('\n').to_owned()
    }

    #[track_caller]
    pub fn git(&self, arguments: &str) -> String {
        self.sh(&format!("git {arguments}"))
    }

    /// Runs `git handoff <arguments> --json`, whatever comes of it.
    #[track_caller]
    pub fn handoff(&self, arguments: &str) -> Output {
        self.start_handoff(arguments).wait()
    }

    pub fn start_handoff(&self, arguments: &str) -> Running {
        self.start(&format!("git handoff {arguments} --json"))
    }

    /// The state that `git handoff status` gives for a lane, or `here` where it lists none.
    #[track_caller]
    pub fn lane_state(&self, branch: &str) -> String {
        let status = self.handoff("status").exits(0).json();
        let lane = status["lanes"].as_array().expect("a list of lanes").iter().find(|lane| lane["branch"] == branch);
        lane.map_or("here", |lane| lane["state"].as_str().unwrap()).to_owned()
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        match fs::read(self.folder.join(path)) {
            Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
            Err(error) => panic!("cannot read {path} on {}: {error}", self.name),
        }
    }

    pub fn has(&self, path: impl AsRef<Path>) -> bool {
        self.folder.join(path).symlink_metadata().is_ok()
    }

    /// Installs one of the repository's own hooks.
    pub fn hook(&self, name: &str, script: &str) {
        self.sh(&format!(r#"program "$(git rev-parse --git-common-dir)/hooks/{name}" {}"#, quote(script)));
    }

    pub fn remove_hook(&self, name: &str) {
        self.sh(&format!(r#"rm "$(git rev-parse --git-common-dir)/hooks/{name}""#));
    }

    pub fn key_file(&self) -> PathBuf {
        self.home.join(".config/git-handoff/keys/default")
    }

    /// Leaves both machines with one key, unless each has a key already.
    #[track_caller]
    pub fn share_key_with(&self, other: &Self) {
        let (giver, taker) = if other.key_file().exists() { (other, self) } else { (self, other) };
        if !taker.key_file().exists() {
            let code = giver.git("handoff pair");
            taker.at_home().sh(&format!("printf '%s\\n' {} | git handoff pair -", quote(code)));
        }
    }
}
