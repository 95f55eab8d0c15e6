//! Parses a crate into its modules, and notes every path that each one mentions.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Item, UseTree, Visibility};

/// The segments of a path. A module's are counted from the crate's root, which has none.
pub type Segments = Vec<String>;

#[derive(Default)]
pub struct Crate {
    pub modules: BTreeMap<Segments, Module>,
    /// Each file, by its path under `src/`, with its identifiers. A method call is there as
    /// `.name()` too. Comments and strings are not.
    pub words: BTreeMap<String, BTreeSet<String>>,
}

/// A file, or a `mod name { … }` inside one.
#[derive(Default)]
pub struct Module {
    pub file: String,
    /// The names of the items that it defines.
    pub items: BTreeSet<String>,
    /// What each name that a `use` brings in stands for.
    pub imports: BTreeMap<String, Import>,
    pub globs: Vec<Segments>,
    pub mentions: Vec<Mention>,
}

pub struct Import {
    pub path: Segments,
    pub is_reexport: bool,
}

/// A path, as it is written.
pub struct Mention {
    pub path: Segments,
    pub place: Place,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Code,
    Use,
    PubUse,
}

impl Crate {
    /// Reads every Rust file under `crates/<name>/src`.
    pub fn read(name: &str) -> Self {
        let worker = Path::new(env!("CARGO_MANIFEST_DIR"));
        let src = worker.with_file_name(name).join("src");
        let mut krate = Self::default();
        let mut folders = vec![src.clone()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).unwrap() {
                let path = entry.unwrap().path();
                if path.is_dir() {
                    folders.push(path);
                } else if path.extension().is_some_and(|end| end == "rs") {
                    let file = path.strip_prefix(&src).unwrap().to_str().unwrap();
                    krate.add(file, &fs::read_to_string(&path).unwrap());
                }
            }
        }
        krate
    }

    pub fn add(&mut self, file: &str, text: &str) {
        let syntax = syn::parse_file(text).unwrap_or_else(|error| panic!("{file}: {error}"));
        let words = self.words.entry(file.to_owned()).or_default();
        collect_words(text.parse().unwrap(), words);

        // The binary is a crate of its own, so nothing in the library can use it.
        if file == "main.rs" {
            return;
        }
        let mut reader = Reader {
            modules: &mut self.modules,
            file,
            at: module_of(file),
        };
        reader.open_module();
        reader.visit_file(&syntax);
    }
}

fn module_of(file: &str) -> Segments {
    if file == "lib.rs" {
        return Vec::new();
    }
    let path = file.trim_end_matches("/mod.rs").trim_end_matches(".rs");
    path.split('/').map(str::to_owned).collect()
}

fn collect_words(tokens: TokenStream, words: &mut BTreeSet<String>) {
    let tokens = Vec::from_iter(tokens);
    for token in &tokens {
        match token {
            TokenTree::Ident(word) => _ = words.insert(word.to_string()),
            TokenTree::Group(group) => collect_words(group.stream(), words),
            _ => {}
        }
    }
    for three in tokens.windows(3) {
        if let [dot, TokenTree::Ident(method), TokenTree::Group(arguments)] = three
            && is_mark(dot, '.')
            && arguments.delimiter() == Delimiter::Parenthesis
        {
            words.insert(format!(".{method}()"));
        }
    }
}

fn is_mark(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark)
}

pub fn joined(path: &[String], last: impl ToString) -> Segments {
    [path, &[last.to_string()]].concat()
}

struct Reader<'a> {
    modules: &'a mut BTreeMap<Segments, Module>,
    file: &'a str,
    at: Segments,
}

impl Reader<'_> {
    fn open_module(&mut self) {
        self.module().file = self.file.to_owned();
    }

    fn module(&mut self) -> &mut Module {
        self.modules.entry(self.at.clone()).or_default()
    }

    fn mention(&mut self, path: Segments, place: Place) {
        self.module().mentions.push(Mention { path, place });
    }

    fn read_use(&mut self, prefix: &[String], tree: &UseTree, place: Place) {
        let path_to = |name: &syn::Ident| {
            if name == "self" {
                prefix.to_vec()
            } else {
                joined(prefix, name)
            }
        };
        match tree {
            UseTree::Path(step) => self.read_use(&joined(prefix, &step.ident), &step.tree, place),
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.read_use(prefix, tree, place);
                }
            }
            UseTree::Glob(_) => {
                self.module().globs.push(prefix.to_vec());
                self.mention(prefix.to_vec(), place);
            }
            UseTree::Name(leaf) => {
                let path = path_to(&leaf.ident);
                self.import(path.last().unwrap().clone(), path, place);
            }
            UseTree::Rename(leaf) => {
                self.import(leaf.rename.to_string(), path_to(&leaf.ident), place);
            }
        }
    }

    fn import(&mut self, name: String, path: Segments, place: Place) {
        self.mention(path.clone(), place);
        let is_reexport = place == Place::PubUse;
        let import = Import { path, is_reexport };
        self.module().imports.insert(name, import);
    }

    /// A macro's arguments have no fixed grammar, so anything like `a::b` counts as a path.
    /// `prefix` is what stands before the braces of `a::{b, c}`.
    fn read_tokens(&mut self, prefix: &[String], tokens: TokenStream) {
        let tokens = Vec::from_iter(tokens);
        let mut path = prefix.to_vec();
        for (at, token) in tokens.iter().enumerate() {
            let goes_on = matches!(
                &tokens[at + 1..],
                [first, second, ..] if is_mark(first, ':') && is_mark(second, ':')
            );
            match token {
                TokenTree::Ident(name) if goes_on => path.push(name.to_string()),
                TokenTree::Ident(name) => {
                    self.mention(joined(&path, name), Place::Code);
                    path = prefix.to_vec();
                }
                TokenTree::Group(group) => {
                    self.read_tokens(&path, group.stream());
                    path = prefix.to_vec();
                }
                _ if is_mark(token, ':') => {}
                // The path ends in `::<` or `::*`.
                _ if path != prefix => {
                    self.mention(path, Place::Code);
                    path = prefix.to_vec();
                }
                _ => {}
            }
        }
    }
}

impl<'ast> Visit<'ast> for Reader<'_> {
    fn visit_item(&mut self, item: &'ast Item) {
        if let Some(name) = defined_name(item) {
            self.module().items.insert(name.to_string());
        }
        visit::visit_item(self, item);
    }

    fn visit_item_mod(&mut self, item: &'ast syn::ItemMod) {
        if item.content.is_some() {
            self.at.push(item.ident.to_string());
            self.open_module();
            visit::visit_item_mod(self, item);
            self.at.pop();
        }
    }

    fn visit_item_use(&mut self, item: &'ast syn::ItemUse) {
        let place = match item.vis {
            Visibility::Inherited => Place::Use,
            _ => Place::PubUse,
        };
        self.read_use(&[], &item.tree, place);
    }

    /// `pub(super)` and `pub(in crate::a)` name a module without using it.
    fn visit_visibility(&mut self, _: &'ast Visibility) {}

    fn visit_path(&mut self, path: &'ast syn::Path) {
        let segments = path.segments.iter().map(|step| step.ident.to_string());
        self.mention(segments.collect(), Place::Code);
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &'ast syn::Macro) {
        self.visit_path(&call.path);
        self.read_tokens(&[], call.tokens.clone());
    }

    /// An attribute's arguments, such as clap's `value_parser = crate::a::b`.
    fn visit_meta_list(&mut self, list: &'ast syn::MetaList) {
        self.visit_path(&list.path);
        self.read_tokens(&[], list.tokens.clone());
    }
}

fn defined_name(item: &Item) -> Option<&syn::Ident> {
    match item {
        Item::Const(item) => Some(&item.ident),
        Item::Enum(item) => Some(&item.ident),
        Item::Fn(item) => Some(&item.sig.ident),
        Item::Macro(item) => item.ident.as_ref(),
        Item::Static(item) => Some(&item.ident),
        Item::Struct(item) => Some(&item.ident),
        Item::Trait(item) => Some(&item.ident),
        Item::Type(item) => Some(&item.ident),
        Item::Union(item) => Some(&item.ident),
        _ => None,
    }
}
