//! Shows on small sources that each rule can fail, and what it lets pass.

use super::rules;
use super::source::Crate;

const NONE: [&str; 0] = [];

fn krate(files: &[(&str, &str)]) -> Crate {
    let mut krate = Crate::default();
    for (file, text) in files {
        krate.add(file, text);
    }
    krate
}

/// The layer rule's verdict on a worker that has `text` in `games/a.rs`.
fn layers_with(text: &str) -> Vec<String> {
    rules::layers(&krate(&[
        ("lib.rs", "pub use cli::main; struct Root;"),
        ("cli/mod.rs", "pub fn main() {}"),
        ("games/mod.rs", "pub struct Own;"),
        ("games/a.rs", text),
        ("telemetry/mod.rs", "pub use crate::model::Low;"),
        ("model/mod.rs", "pub struct Low;"),
        ("sabotage.rs", "pub fn is_on() {}"),
    ]))
}

#[test]
fn a_path_to_a_higher_row_fails_however_it_is_written() {
    for text in [
        "use crate::cli;",
        "use crate::{model::Low, cli::{self as top}};",
        "use crate::cli::*;",
        "pub use crate::cli::main;",
        "fn f() { crate::cli::main() }",
        "fn f() { super::super::cli::main() }",
        "fn f() { crate::main() }",
        "fn f(_: Vec<crate::cli::MadeByAMacro>) {}",
        "fn f() { assert!(g([crate::cli::main::<u8>()])) }",
        "m! { use crate::{model, cli::main}; }",
        "macro_rules! m { () => { $crate::cli::main() } }",
        "struct S { #[arg(value_parser = crate::cli::main)] a: u8 }",
        "mod tests { use super::super::super::cli::main; }",
    ] {
        let problems = layers_with(text);
        assert_eq!(problems.len(), 1, "{text}: {problems:?}");
        assert!(problems[0].ends_with("goes up to cli"), "{problems:?}");
    }
    assert_eq!(
        layers_with("use crate::Root;"),
        ["games/a.rs: crate::Root goes up to lib.rs"]
    );
}

#[test]
fn a_path_to_the_same_row_fails_even_if_it_ends_lower() {
    assert_eq!(
        layers_with("use crate::telemetry::Low;"),
        ["games/a.rs: crate::telemetry::Low goes sideways to telemetry"]
    );
}

#[test]
fn lower_rows_the_own_folder_and_doc_links_pass() {
    let text = r#"
        use super::Own;
        use crate::model::Low;
        /// See [`crate::cli::main`].
        pub(crate) fn f(cli: u8) { crate::sabotage::is_on(cli, "crate::cli::main") }
    "#;
    assert_eq!(layers_with(text), NONE);
}

#[test]
fn a_module_in_no_row_fails() {
    let worker = krate(&[("lib.rs", "mod inline {}"), ("util/text.rs", "")]);
    assert_eq!(
        rules::layers(&worker),
        ["inline is in no row", "util is in no row"]
    );
}

#[test]
fn a_circle_is_found_through_reexports() {
    let files = [
        (
            "lib.rs",
            "pub use a::A; pub use b::Inner as B; pub use c::*;",
        ),
        ("a.rs", "pub struct A(crate::B);"),
        ("b.rs", "use crate::C; pub struct Inner(C);"),
        ("c.rs", "pub struct C; fn f() { dbg!(crate::A::new()); }"),
    ];
    assert_eq!(
        rules::circles(&krate(&files)),
        ["a.rs → b.rs → c.rs → a.rs"]
    );
}

#[test]
fn a_parent_and_its_child_can_make_a_circle() {
    let circles = |parent, child| {
        rules::circles(&krate(&[
            ("lib.rs", "mod a;"),
            ("a/mod.rs", parent),
            ("a/b.rs", child),
        ]))
    };
    let circle = ["a/b.rs → a/mod.rs → a/b.rs"];
    let child = "pub struct B(super::X);";
    assert_eq!(circles("mod b; struct X(b::B);", child), circle);
    assert_eq!(circles("mod b; pub use b::B; struct X(B);", child), circle);
    assert_eq!(circles("mod b; use b::B; use far::X;", child), circle);
    assert_eq!(circles("mod b; struct X(b::B);", "use super::*;"), circle);

    assert_eq!(circles("mod b; pub use b::B; struct X;", child), NONE);
    assert_eq!(circles("mod b; struct X; fn f(b: u8) { b; }", child), NONE);
    let self_contained = "pub(super) struct B; mod tests { use super::*; }";
    assert_eq!(circles("mod b; struct X(b::B);", self_contained), NONE);
}

#[test]
fn a_fifth_file_in_the_root_fails() {
    let files = ["model/a.rs", "lib.rs", "main.rs", "a.rs", "b.rs", "c.rs"].map(|file| (file, ""));
    assert_eq!(rules::crowded_root(&krate(&files[..5])), NONE);
    assert_eq!(rules::crowded_root(&krate(&files)).len(), 1);
}

fn impurities_with(text: &str) -> Vec<String> {
    let files = [("model/a.rs", text), ("broker/a.rs", "async fn f() {}")];
    rules::impurities(&krate(&files), "model/")
}

#[test]
fn async_code_io_and_clock_reads_fail() {
    for text in [
        "async fn f() {}",
        "fn f() { m!(async {}) }",
        "use tokio::sync::Mutex;",
        "use std::{fmt, fs};",
        "use std::net::*;",
        "use std as s; fn f() { s::env::args(); }",
        "fn f() { m!(::std::process::id()) }",
        "use std::time::Instant as I; fn f() { I::now(); }",
        "fn f() { a.unwrap_or_else(time::OffsetDateTime::now_utc); }",
        "fn f() { m!(std::time::UNIX_EPOCH.elapsed()) }",
    ] {
        assert_ne!(impurities_with(text), NONE, "{text}");
    }
}

#[test]
fn a_time_that_is_passed_in_is_pure() {
    let text = r#"
        use async_nats::Subject;
        /// Not async, and with no tokio.
        fn f(now: std::time::Duration) { let elapsed = now - self.now; env!("std::env"); }
    "#;
    assert_eq!(impurities_with(text), NONE);
}
