//! What the man pages say beyond the commands' own help.

pub const TERMS: &[(&str, &str)] = &[
    ("lane", "A branch and the worktree that has it checked out, with its submodules"),
    ("fence", "The record that a lane is not this clone's to change, and the hooks that refuse commits on it"),
    ("machine", "A checkout where git-handoff can run: over SSH, at a local path, or in a sandbox"),
    ("relay", "A remote that only stores objects, such as a forge or a bare repository. What rests there is encrypted"),
    ("<where>", "A Git remote, host, host:path, URL, local path, *.bundle file or sandbox"),
];

/// The command (none for the main page), a command line, and what it does.
#[rustfmt::skip]
pub const EXAMPLES: &[(&str, &str, &str)] = &[
    ("", "git handoff push desk", "Continue this branch in the checkout of the same repository on the SSH host desk"),
    ("", "git handoff pull desk", "Bring it back, with all that was done there"),
    ("", "git handoff", "See who holds each lane, and the next step"),
    ("push", "git handoff push desk -m \"retry test still flaky\"", "Hand this lane to desk, with a note"),
    ("push", "git handoff push desk:src/app --clone", "The same, making the checkout if it is missing"),
    ("push", "git handoff push origin", "Leave it sealed on origin, for a machine that is off or out of reach"),
    ("push", "git handoff push /media/stick/work.bundle --include .env", "Seal it in a file, with an ignored file"),
    ("pull", "git handoff pull", "Bring this lane back from where it was last handed"),
    ("pull", "git handoff pull laptop fix/retry", "Fetch work that was never pushed, and fence it on laptop"),
    ("pull", "git handoff pull origin --review", "Read the patch that waits on origin before it lands"),
    ("pull", "git handoff pull desk --merge", "Merge the returning work with edits that were made here meanwhile"),
    ("status", "git handoff status", "List this clone's lanes, without using the network"),
    ("status", "git handoff status origin", "Also list what waits on origin"),
    ("show", "git handoff show desk -p", "Read what was done on desk since the lane left here"),
    ("ff", "git handoff ff", "Fetch, and advance this branch to its upstream"),
    ("ff", "git handoff ff --on desk", "Advance desk's copy of this branch to the commit here"),
    ("abort", "git handoff abort", "Withdraw the handoff that waits on a relay, and lift the fence"),
    ("release", "git handoff release", "Lift the fence once the work has been merged from the other machine"),
    ("release", "git handoff release --force", "Carry on here although the other machine is lost"),
    ("undo", "git handoff undo --dry-run", "See what undoing the last landing would put back"),
    ("park", "git handoff park && git switch main", "Use this worktree for another branch while the lane is away"),
    ("log", "git handoff log -n 5", "List the last five handoffs"),
    ("pair", "git handoff pair desk", "Copy the key to desk over SSH"),
    ("pair", "git handoff pair --key team", "Print a separate key as a code, for a colleague"),
    ("pair", "git handoff pair --key team -", "Read that code on the colleague's machine"),
    ("resume", "git handoff resume", "Continue the conversation that came with this lane"),
    ("resume", "git handoff resume --agent codex", "Start a Codex conversation from the brief"),
    ("resume", "git handoff resume --print", "Print the brief, for another tool or a person"),
    ("attach", "git handoff attach desk", "Follow the agent that `push --run` started on desk. Ctrl-C only detaches"),
    ("auto", "git handoff auto on origin", "Keep a standby copy of each changed lane on origin"),
    ("auto", "git handoff auto off", "Stop doing so"),
    ("prompt", "PS1='\\w $(git handoff prompt)\\$ '", "Show in bash's prompt when this lane is fenced"),
    ("setup", "git handoff setup", "Install the manual, completions and agent guards for this user"),
    ("setup", "git handoff setup desk", "Install the program on desk"),
    ("setup", "git handoff setup --remove", "Remove the manual, completions and guards"),
    ("doctor", "git handoff doctor desk", "Check this clone, and the route to desk"),
];

/// A setting, the commands whose pages list it (none for all), and its meaning.
type Setting = (&'static str, &'static str, &'static str);

#[rustfmt::skip]
pub const CONFIGURATION: &[Setting] = &[
    ("handoff.default", "push pull show auto doctor", "The <where> of a lane that has had no handoff yet. Without it, the branch's remote"),
    ("handoff.timeout", "push pull show status ff abort release doctor", "How many seconds the other side may stay silent. The default is 30"),
    ("handoff.maxSize", "push pull", "The most that goes to a machine or a file. The default is 2g"),
    ("handoff.maxRelaySize", "push pull auto", "The most that goes to a relay. The default is 200m"),
    ("handoff.maxPaths", "push pull", "The most changed paths in one handoff. The default is 200000"),
    ("handoff.sandbox.<name>.connect", "push pull", "A shell command that runs $CMD in the instance $ID, with no terminal"),
    ("handoff.sandbox.<name>.create, .destroy", "push pull release", "Shell commands that make and remove the instance $ID"),
    ("handoff.sandbox.<name>.path", "push", "Where the checkout goes in the instance. The default is the same path under its home folder"),
    ("handoff.sandbox.<name>.env", "push", "The names of the variables that are passed into the sandbox"),
    ("handoff.run.agent, .model, .effort, .permissions", "push pull", "Defaults for the options that go with `--run`"),
    ("handoff.agent.<name>.export, .import, .resume", "push pull resume", "Shell commands that carry and continue the conversation of any other agent"),
    ("remote.<name>.handoffRefs", "push pull auto", "Where handoffs rest on that remote in place of refs/handoff, for a host that accepts only branches"),
    ("handoff.releaseUrl", "setup", "The folder that holds the release archives and SHA256SUMS, for a machine where this program does not run"),
    ("color.ui", "", "Whether messages are coloured; see git-config(1)"),
];

#[rustfmt::skip]
pub const ENVIRONMENT: &[Setting] = &[
    ("GIT_HANDOFF_KEY", "push pull show pair", "The code that `git handoff pair` prints, in place of the key in ~/.config/git-handoff"),
    ("GIT_SSH_COMMAND", "push pull setup doctor", "The command that reaches a host, as in Git. So is core.sshCommand"),
];

pub const EXIT_STATUS: &[(&str, &str)] = &[
    ("0", "Done, or nothing to do"),
    ("1", "Failure"),
    ("2", "Wrong usage"),
    ("3", "Blocked, and nothing changed. Each cause is listed with the command that clears it"),
    ("4", "Conflict, and nothing changed"),
    ("5", "The outcome is unknown, and the fence stays. Run the same command again"),
];
