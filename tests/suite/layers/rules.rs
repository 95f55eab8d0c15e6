//! The rules. Each returns its violations, in words.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::names::{Resolved, Target, resolve};
use super::source::{Crate, Mention, Place, Segments};

/// The worker's top-level modules, from the top row down. `lib.rs` stands above them all.
const ROWS: &[&[&str]] = &[
    &["cli"],
    &["worker", "audit", "backup", "bench", "dev"],
    &["service", "local"],
    &["proof"],
    &["pipeline", "archiver", "status"],
    &["setup"],
    &["games", "telemetry"],
    &["broker"],
    &["model"],
    &["sabotage"],
];

const MAX_ROOT_FILES: usize = 4;

const IMPURE_WORDS: &[&str] = &["async", "await", "tokio", "tokio_util", ".elapsed()"];
const IMPURE_STD_MODULES: &[&str] = &["fs", "net", "env", "process"];
const CLOCK_FUNCTIONS: &[&str] = &["now", "now_utc", "now_local", "elapsed"];

/// A path in the source, and what it leads to.
struct Reference<'a> {
    module: &'a Segments,
    file: &'a str,
    mention: &'a Mention,
    resolved: Resolved,
}

fn references(krate: &Crate) -> Vec<Reference<'_>> {
    let mut all = Vec::new();
    for (path, module) in &krate.modules {
        for mention in &module.mentions {
            if let Some(resolved) = resolve(krate, path, mention) {
                all.push(Reference {
                    module: path,
                    file: &module.file,
                    mention,
                    resolved,
                });
            }
        }
    }
    all
}

fn row_of(folder: &str) -> Option<usize> {
    ROWS.iter().position(|row| row.contains(&folder))
}

/// Modules that are in no row, and paths that lead upwards or sideways.
pub fn layers(krate: &Crate) -> Vec<String> {
    let mut problems = BTreeSet::new();
    for folder in krate.modules.keys().filter_map(|module| module.first()) {
        if row_of(folder).is_none() {
            problems.insert(format!("{folder} is in no row"));
        }
    }
    for reference in references(krate) {
        if let Some(problem) = wrong_way(&reference) {
            let path = reference.mention.path.join("::");
            problems.insert(format!("{}: {path} {problem}", reference.file));
        }
    }
    Vec::from_iter(problems)
}

fn wrong_way(reference: &Reference) -> Option<String> {
    let own_folder = reference.module.first()?;
    let own_row = row_of(own_folder)?;
    let Resolved { target, through } = &reference.resolved;
    if matches!(target, Target::ItemIn(module) if module.is_empty()) {
        return Some("goes up to lib.rs".to_owned());
    }
    for folder in through.iter().filter_map(|module| module.first()) {
        match row_of(folder) {
            Some(row) if row < own_row => return Some(format!("goes up to {folder}")),
            Some(row) if row == own_row && folder != own_folder => {
                return Some(format!("goes sideways to {folder}"));
            }
            _ => {}
        }
    }
    None
}

/// For each file, the other files that it uses.
type Graph<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

/// At least one circle for each group of files that use each other.
pub fn circles(krate: &Crate) -> Vec<String> {
    let graph = graph(krate);
    let mut problems = Vec::new();
    for &file in graph.keys() {
        // Every file of a circle finds it, and the first by name reports it.
        if let Some(circle) = shortest_circle(&graph, file)
            && circle.iter().min() == Some(&file)
        {
            problems.push(format!("{} → {file}", circle.join(" → ")));
        }
    }
    problems
}

fn graph(krate: &Crate) -> Graph<'_> {
    let mut graph = Graph::new();
    for reference in references(krate) {
        if reference.mention.place == Place::PubUse {
            continue;
        }
        if let Target::Module(module) | Target::ItemIn(module) = &reference.resolved.target
            && let Some(used) = krate.modules.get(module)
            && used.file != reference.file
        {
            graph.entry(reference.file).or_default().insert(&used.file);
        }
    }
    graph
}

fn shortest_circle<'a>(graph: &Graph<'a>, start: &'a str) -> Option<Vec<&'a str>> {
    let mut seen = BTreeSet::new();
    let mut trails = VecDeque::from([vec![start]]);
    while let Some(trail) = trails.pop_front() {
        for &next in graph.get(trail.last()?).into_iter().flatten() {
            if next == start {
                return Some(trail);
            }
            if seen.insert(next) {
                trails.push_back([&trail[..], &[next]].concat());
            }
        }
    }
    None
}

pub fn crowded_root(krate: &Crate) -> Vec<String> {
    let files = krate.words.keys().map(String::as_str);
    let loose: Vec<&str> = files.filter(|file| !file.contains('/')).collect();
    if loose.len() <= MAX_ROOT_FILES {
        return Vec::new();
    }
    let loose = loose.join(", ");
    vec![format!("src has more than {MAX_ROOT_FILES} files: {loose}")]
}

/// Async code, I/O and clock reads in the files whose paths start with `folder`.
pub fn impurities(krate: &Crate, folder: &str) -> Vec<String> {
    let is_checked = |file: &str| file.starts_with(folder);
    assert!(
        krate.words.keys().any(|file| is_checked(file)),
        "there are no files in src/{folder}"
    );
    let mut problems = BTreeSet::new();
    for (file, words) in &krate.words {
        for &word in IMPURE_WORDS {
            if is_checked(file) && words.contains(word) {
                problems.insert(format!("{file}: {word}"));
            }
        }
    }
    for reference in references(krate) {
        if let Target::Outside(path) = &reference.resolved.target
            && is_checked(reference.file)
            && (does_io(path) || reads_clock(path))
        {
            problems.insert(format!("{}: {}", reference.file, path.join("::")));
        }
    }
    Vec::from_iter(problems)
}

fn does_io(path: &[String]) -> bool {
    matches!(path, [root, module, ..] if root == "std" && IMPURE_STD_MODULES.contains(&&**module))
}

/// A lone `now` is a value that the caller passed in, which is how pure code learns the time.
fn reads_clock(path: &[String]) -> bool {
    matches!(path, [_, .., function] if CLOCK_FUNCTIONS.contains(&&**function))
}
