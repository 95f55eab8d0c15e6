//! Every subcommand, argument, flag and variable in the last release's help is still there.

use std::collections::BTreeSet;
use std::path::Path;

use super::Release;
use crate::support::{WORKER, isolated, run};

/// The breaks that the changelog names.
const GONE: [&str; 2] = [
    "worker init: --replicas defaults to 1",
    "worker run: --replicas defaults to 1",
];

#[tokio::test]
#[ignore = "needs the releases, which .ci/release builds"]
async fn the_help_still_offers_all_that_it_did() {
    let released = offers(&Release::LAST.path("worker")).await;
    // If the help were misread, there would be nothing to miss.
    for offer in [
        "worker game create: argument 1",
        "worker rejected replay: --dry-run",
        "worker run: --server is also -s",
        "worker run: --server takes a value",
        "worker run: --server reads NATS_URL",
        "worker run: --ack-wait defaults to 30s",
        "worker run: --log-format may be json",
        "worker bench: --kind may be unknown-games",
    ] {
        assert!(released.contains(offer), "no {offer:?} in {released:#?}");
    }

    let current = offers(Path::new(WORKER)).await;
    let gone: Vec<_> = released.difference(&current).collect();
    assert_eq!(gone, GONE, "no longer offered");
}

/// One line for each thing that a script could depend on, from the help of every subcommand.
async fn offers(binary: &Path) -> BTreeSet<String> {
    let mut offers = BTreeSet::new();
    let mut unread = vec!["worker".to_owned()];
    while let Some(command) = unread.pop() {
        let mut ask = isolated(binary);
        ask.args(command.split(' ').skip(1)).arg("--help");
        let help = run(&mut ask, "").await.exits(0).out;

        let mut arguments = 0;
        for Entry { section, text } in entries(&help) {
            let first_word = text.split(' ').next().unwrap();
            let found = match section {
                "Commands" if first_word == "help" => continue,
                "Commands" => {
                    unread.push(format!("{command} {first_word}"));
                    vec![first_word.to_owned()]
                }
                "Arguments" => {
                    arguments += 1;
                    with_notes(&format!("argument {arguments}"), &text)
                }
                _ => flag_offers(&text),
            };
            offers.extend(found.iter().map(|offer| format!("{command}: {offer}")));
        }
    }
    offers
}

/// A subcommand, an argument or a flag, with all that is said about it on one line.
struct Entry<'a> {
    section: &'a str,
    text: String,
}

fn entries(help: &str) -> Vec<Entry<'_>> {
    // A flag with no short form is indented this far, and the lines that continue an entry further.
    const DEEPEST_ENTRY: usize = 6;
    let mut entries: Vec<Entry> = Vec::new();
    let mut section = None;
    for line in help.lines().filter(|line| !line.trim().is_empty()) {
        let indent = line.len() - line.trim_start().len();
        let text = line.trim().to_owned();
        match section {
            _ if indent == 0 => section = line.strip_suffix(':'),
            Some(section) if indent <= DEEPEST_ENTRY => entries.push(Entry { section, text }),
            Some(_) => entries.last_mut().unwrap().text += &format!(" {text}"),
            None => {}
        }
    }
    entries
}

/// Reads an entry such as `-s, --server <URL> The servers [env: NATS_URL]`.
fn flag_offers(text: &str) -> Vec<String> {
    let mut words = text.split_whitespace().peekable();
    let short = words.next_if(|word| word.ends_with(','));
    let flag = words.next().unwrap();
    assert!(flag.starts_with("--"), "cannot read {text:?}");

    let mut offers = with_notes(flag, text);
    if let Some(short) = short {
        offers.push(format!("{flag} is also {}", short.trim_end_matches(',')));
    }
    if words.next().is_some_and(|word| word.starts_with('<')) {
        offers.push(format!("{flag} takes a value"));
    } else {
        offers.push(format!("{flag} needs no value"));
    }
    offers
}

/// A flag or an argument, with its variable, its default and its possible values.
fn with_notes(name: &str, text: &str) -> Vec<String> {
    let note = |label: &str| Some(text.split_once(label)?.1.split_once(']')?.0);
    let mut offers = vec![name.to_owned()];
    if let Some(variable) = note("[env: ") {
        offers.push(format!("{name} reads {}", variable.trim_end_matches('=')));
    }
    // A default of several words is an explanation, which may be reworded.
    if let Some(default) = note("[default: ").filter(|default| !default.contains(' ')) {
        offers.push(format!("{name} defaults to {default}"));
    }

    // Values come in a note, or as a list if they have descriptions.
    let mut values = Vec::new();
    if let Some(note) = note("[possible values: ") {
        values.extend(note.split(", "));
    }
    if let Some((_, list)) = text.split_once("Possible values:") {
        let items = list.split(" - ").skip(1);
        values.extend(items.filter_map(|item| item.split([':', ' ']).next()));
    }
    offers.extend(values.iter().map(|value| format!("{name} may be {value}")));
    offers
}
