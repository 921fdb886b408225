//! The man pages, in Git's form, made from the commands' definitions and from `notes`.

mod notes;

use clap::{Arg, Command};
use roff::{Inline, Roff, bold, italic, roman};

/// A file's name under `man1`, and its text.
pub type Page = (String, String);

pub fn pages() -> Vec<Page> {
    let mut definition = super::definition().disable_help_subcommand(true);
    definition.build();
    let commands = listed(&definition).map(|command| page(command, Some(command.get_name())));
    [page(&definition, None)].into_iter().chain(commands).collect()
}

fn listed(command: &Command) -> impl Iterator<Item = &Command> {
    command.get_subcommands().filter(|command| !command.is_hide_set())
}

fn arguments(command: &Command) -> impl Iterator<Item = &Arg> {
    let options = command.get_arguments().filter(|option| !option.is_positional());
    command.get_positionals().chain(options).filter(|argument| !argument.is_hide_set())
}

/// `name` is the subcommand's; the main page has none.
fn page(command: &Command, name: Option<&str>) -> Page {
    let title = name.map_or("git-handoff".into(), |name| format!("git-handoff-{name}"));
    let mut page = Roff::new();
    let version = concat!("git-handoff ", env!("CARGO_PKG_VERSION"));
    page.control("TH", [&title.to_uppercase(), "1", "\"\"", version, "Git Manual"]);
    page.control("nh", []).control("ad", ["l"]);
    page.control("SH", ["NAME"]).text([roman(format!("{title} - {}", about(command)))]);
    page.control("SH", ["SYNOPSIS"]).text(synopsis(command, name));

    page.control("SH", ["DESCRIPTION"]);
    let description = command.get_long_about().map_or_else(|| about(command), ToString::to_string);
    for paragraph in description.split("\n\n") {
        page.control("PP", []).text(sentence(paragraph));
    }
    if name.is_none() {
        section(&mut page, "TERMS", plain(notes::TERMS));
    }
    let link = |other: &Command| vec![bold(format!("{title}-{}", other.get_name())), roman("(1)")];
    // A command's own commands, such as `auto on`, have no page but this one.
    let heading =
        |other| name.map_or_else(|| link(other), |name| synopsis(other, Some(&format!("{name} {}", other.get_name()))));
    section(&mut page, "COMMANDS", listed(command).map(|other| (heading(other), about(other))));

    let inner = listed(command).filter(|_| name.is_some()).flat_map(|other| {
        let own = arguments(other).filter(|one| !one.is_global_set() && one.get_id() != "help");
        own.map(|one| (spelling(one), format!("With `{}`: {}", other.get_name(), meaning(one))))
    });
    section(&mut page, "OPTIONS", inner.chain(arguments(command).map(|one| (spelling(one), meaning(one)))));

    let examples = notes::EXAMPLES.iter().filter(|(of, ..)| *of == name.unwrap_or_default());
    section(&mut page, "EXAMPLES", examples.map(|(_, line, effect)| (vec![bold(*line)], (*effect).into())));
    for (heading, settings) in [("CONFIGURATION", notes::CONFIGURATION), ("ENVIRONMENT", notes::ENVIRONMENT)] {
        let applies = |commands: &str| name.is_none_or(|name| commands.split(' ').any(|other| other == name));
        let settings = settings.iter().filter(|(_, commands, _)| commands.is_empty() || applies(commands));
        section(&mut page, heading, settings.map(|(key, _, meaning)| (vec![bold(*key)], (*meaning).into())));
    }
    section(&mut page, "EXIT STATUS", plain(notes::EXIT_STATUS));
    page.control("SH", ["SEE ALSO"]).text([bold(if name.is_some() { "git-handoff" } else { "git" }), roman("(1)")]);
    (format!("{title}.1"), page.render())
}

fn plain(items: &[(&str, &str)]) -> impl Iterator<Item = (Vec<Inline>, String)> {
    items.iter().map(|(term, meaning)| (vec![bold(*term)], (*meaning).into()))
}

/// A list of terms with their meanings; nothing if it is empty.
fn section(page: &mut Roff, heading: &str, items: impl Iterator<Item = (Vec<Inline>, String)>) {
    for (place, (term, meaning)) in items.enumerate() {
        if place == 0 {
            page.control("SH", [heading]);
        }
        page.control("PP", []).text(term).control("RS", ["4"]).text(sentence(&meaning)).control("RE", []);
    }
}

/// Ends with a full stop, and what stood between backquotes is bold.
fn sentence(text: &str) -> Vec<Inline> {
    let text = format!("{}.", text.trim().trim_end_matches('.'));
    text.split('`').enumerate().map(|(place, part)| if place % 2 == 1 { bold(part) } else { roman(part) }).collect()
}

fn about(command: &Command) -> String {
    command.get_about().map(ToString::to_string).unwrap_or_default()
}

fn synopsis(command: &Command, name: Option<&str>) -> Vec<Inline> {
    let mut line = vec![bold(format!("git handoff {}", name.unwrap_or_default()).trim()), roman(" [<options>]")];
    for positional in command.get_positionals().filter(|positional| !positional.is_hide_set()) {
        let value = value_name(positional);
        line.push(roman(if positional.is_required_set() { format!(" {value}") } else { format!(" [{value}]") }));
    }
    line.extend(command.has_subcommands().then(|| roman(" [<command> [<args>]]")));
    line
}

fn value_name(argument: &Arg) -> String {
    let name = argument.get_value_names().and_then(<[_]>::first).map(|name| name.as_str());
    format!("<{}>", name.unwrap_or(argument.get_id().as_str()).to_lowercase())
}

/// `-m <note>, --message <note>`.
fn spelling(argument: &Arg) -> Vec<Inline> {
    if argument.is_positional() {
        return vec![italic(value_name(argument))];
    }
    let longs = argument.get_long_and_visible_aliases().into_iter().flatten().map(|long| format!("--{long}"));
    let mut line = Vec::new();
    for name in argument.get_short().map(|short| format!("-{short}")).into_iter().chain(longs) {
        line.extend((!line.is_empty()).then(|| roman(", ")));
        line.push(bold(name));
        line.extend(argument.get_action().takes_values().then(|| italic(format!(" {}", value_name(argument)))));
    }
    line
}

fn meaning(argument: &Arg) -> String {
    let help = argument.get_long_help().or(argument.get_help()).map(ToString::to_string).unwrap_or_default();
    let choices: Vec<_> = argument.get_possible_values().iter().map(|one| format!("`{}`", one.get_name())).collect();
    let (help, default) = help.split_once("[default: ").unwrap_or((&help, ""));
    let choices =
        (argument.get_action().takes_values() && !choices.is_empty()).then(|| format!("One of {}", choices.join(", ")));
    let default = (!default.is_empty()).then(|| format!("Default: {}", default.trim_end_matches([']', '.'])));
    let help = Some(help.trim().trim_end_matches('.').to_owned()).filter(|help| !help.is_empty());
    [help, choices, default].into_iter().flatten().collect::<Vec<_>>().join(". ")
}
