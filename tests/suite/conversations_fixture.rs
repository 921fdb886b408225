//! A stand-in for Claude Code, which keeps files of the real one's shape.

use crate::support::{Handoff, Machine, Output, Route, World, quote};

pub const ID: &str = "01a2d5e9-5691-7083-ac8f-ba3589a4a206";
pub const OTHER_ID: &str = "02b3e6f0-5691-7083-ac8f-ba3589a4a206";

/// With `--print` it takes a turn, which lasts while `~/hold` exists: it tries `~/tool` once, and then asks its guard.
/// Otherwise it prints its arguments.
const CLAUDE: &str = r#"
case " $* " in
*" auth status "*) test -e ~/logged-out && echo '{"loggedIn":false}' || echo '{"loggedIn":true}'; exit ;;
*" --print "*) ;;
*) echo "opened in $(pwd -P) with $*"; exit ;;
esac
test "$1" = --resume && id=$2 || id=03c4f7a1-5691-7083-ac8f-ba3589a4a206
echo "$*" >~/arguments
cat >~/prompt
echo "$id" >>~/prompted
test -e ~/broke && echo '{"type":"result","is_error":true,"result":"no credit"}' && exit 1
mkdir -p ~/.claude/sessions
echo "{\"pid\":$$,\"sessionId\":\"$id\",\"status\":\"busy\"}" >~/.claude/sessions/$$.json
say() { echo "{\"type\":\"assistant\",\"message\":{\"content\":[{\"type\":\"text\",\"text\":\"$1\"}]}}"; }
say "On it"
test -e ~/tool && CLAUDECODE=1 sh ~/tool >~/tool-output 2>&1
while test -e ~/hold && { ! test -e ~/.claude/settings.json || git-handoff guard claude </dev/null; }; do sleep 0.05; done
echo result >result.txt
record "$id" "the turn of the run"
say "All done"
echo '{"type":"result","is_error":false,"num_turns":1}'
rm ~/.claude/sessions/$$.json
"#;

const RECORD: &str = r#"
folder=~/.claude/projects/$(pwd -P | sed 's/[^A-Za-z0-9]/-/g')
mkdir -p "$folder"
echo "{\"type\":\"user\",\"uuid\":\"$$-$2\",\"cwd\":\"$(pwd -P)\",\"message\":{\"role\":\"user\",\"content\":\"$2\"}}" >>"$folder/$1.jsonl"
"#;

/// In place of `ssh`. A local path would give both clones one home, and a real login would lose the fail points.
const LOGIN: &str = r#"
for word; do host=$command; command=$word; done
cd "$world/$host" && HOME=$PWD XDG_CONFIG_HOME=$PWD/.config exec sh -c "$command"
"#;

/// Each machine can be reached by its name.
pub fn world_without_agent() -> World {
    let world = World::new();
    world.laptop.sh(&format!(r#"program "$world/bin/login" {}"#, quote(LOGIN)));
    for machine in [&world.laptop, &world.desk] {
        machine.git(r#"config --global core.sshCommand "$world/bin/login""#);
    }
    world
}

/// Like [`Route::between`], with a machine named as a host.
pub fn between(route: Route, from: &Machine, to: &Machine) -> Handoff {
    let mut handoff = route.between(from, to);
    if !route.rests() {
        handoff.place.clone_from(if route == Route::Push { &to.name } else { &from.name });
    }
    handoff
}

#[track_caller]
pub fn hand(route: Route, from: &Machine, to: &Machine) -> Output {
    between(route, from, to).run().done().clone()
}

/// Claude is installed on both machines, and the laptop has an edit and a conversation.
pub fn world() -> World {
    let world = world_without_agent();
    world.laptop.sh(&format!(
        r#"program "$world/bin/claude" {}; program "$world/bin/record" {}; echo edit >>b.txt"#,
        quote(CLAUDE),
        quote(RECORD)
    ));
    world.laptop.says("Flaky retry");
    world
}

impl Machine {
    pub fn says(&self, text: &str) {
        self.sh(&format!("record {ID} {}", quote(text)));
    }

    /// Empty if there is none.
    pub fn transcript(&self) -> String {
        self.sh(&format!("cat ~/.claude/projects/*/{ID}.jsonl 2>/dev/null || true"))
    }

    /// How many turns Claude was asked to take here.
    pub fn prompts(&self) -> usize {
        self.sh("cat ~/prompted 2>/dev/null || true").lines().count()
    }

    pub fn wait_until(&self, condition: &str) {
        self.sh(&format!("until {condition}; do sleep 0.05; done"));
    }
}
