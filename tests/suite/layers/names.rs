//! Works out what a path refers to, through imports and re-exports.

use super::source::{Crate, Mention, Place, Segments, joined};

/// Imports can lead back to themselves, as two globs of each other do. No real chain is this long.
const MAX_HOPS: usize = 8;

pub enum Target {
    Module(Segments),
    /// Something that this module defines.
    ItemIn(Segments),
    /// Not of this crate: the full path of another crate's item, or a local name.
    Outside(Segments),
}

/// What a path leads to, and the modules that it passes through on its way there.
pub struct Resolved {
    pub target: Target,
    pub through: Vec<Segments>,
}

/// Returns `None` for a lone word that happens to be a module's name, such as a variable.
pub fn resolve(krate: &Crate, from: &[String], mention: &Mention) -> Option<Resolved> {
    let mut search = Search {
        krate,
        through: Vec::new(),
    };
    let target = search.follow(from, &mention.path, MAX_HOPS);
    let is_lone_word = mention.place == Place::Code && mention.path.len() == 1;
    if is_lone_word && matches!(target, Target::Module(_)) {
        return None;
    }
    Some(Resolved {
        target,
        through: search.through,
    })
}

struct Search<'a> {
    krate: &'a Crate,
    through: Vec<Segments>,
}

impl Search<'_> {
    fn follow(&mut self, from: &[String], path: &[String], hops: usize) -> Target {
        let mut module = from.to_vec();
        for (at, name) in path.iter().enumerate() {
            let found = match name.as_str() {
                "crate" => Some(Target::Module(Vec::new())),
                "self" => Some(Target::Module(module.clone())),
                "super" => {
                    module.pop();
                    Some(Target::Module(module.clone()))
                }
                name => self.look_up(from, &module, name, hops),
            };
            match found {
                Some(Target::Module(next)) => module = next,
                Some(Target::ItemIn(owner)) => return Target::ItemIn(owner),
                Some(Target::Outside(start)) => {
                    return Target::Outside([&start, &path[at + 1..]].concat());
                }
                None if at == 0 => return Target::Outside(path.to_vec()),
                // A macro must have defined it.
                None => return Target::ItemIn(module),
            }
            self.through.push(module.clone());
        }
        Target::Module(module)
    }

    /// What `name` means in `module`, to code that is in `from`.
    fn look_up(
        &mut self,
        from: &[String],
        module: &[String],
        name: &str,
        hops: usize,
    ) -> Option<Target> {
        let modules = &self.krate.modules;
        let child = joined(module, name);
        if modules.contains_key(&child) {
            return Some(Target::Module(child));
        }
        let scope = modules.get(module)?;
        if scope.items.contains(name) {
            return Some(Target::ItemIn(module.to_vec()));
        }
        let hops = hops.checked_sub(1)?;
        if let Some(import) = scope.imports.get(name) {
            // In `use anyhow::anyhow`, the first word is the crate and not the import.
            if import.path[0] == name {
                return None;
            }
            // A child that borrows its parent's private import depends on the parent.
            if !import.is_reexport && scope.file != modules[from].file {
                return Some(Target::ItemIn(module.to_vec()));
            }
            return Some(self.follow(module, &import.path, hops));
        }
        for glob in &scope.globs {
            // A glob that is only tried is not passed through.
            let passed = self.through.len();
            if let Target::Module(source) = self.follow(module, glob, hops)
                && let Some(target) = self.look_up(from, &source, name, hops)
            {
                return Some(target);
            }
            self.through.truncate(passed);
        }
        None
    }
}
