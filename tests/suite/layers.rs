//! Reads the source of the three crates, and fails if it has lost its shape.
//!
//! The worker's folders stand in rows, and each may use only the rows below it. No files use each
//! other in a circle. The code that decides scores and payouts does no I/O and reads no clock.

mod examples;
mod names;
mod rules;
mod source;

use self::source::Crate;

fn assert_none(problems: Vec<String>) {
    assert!(problems.is_empty(), "\n{}\n", problems.join("\n"));
}

#[test]
fn each_row_of_the_worker_uses_only_the_rows_below_it() {
    assert_none(rules::layers(&Crate::read("worker")));
}

#[test]
fn no_files_use_each_other_in_a_circle() {
    for name in ["scoring", "client", "worker"] {
        assert_none(rules::circles(&Crate::read(name)));
    }
}

#[test]
fn the_workers_root_has_few_files() {
    assert_none(rules::crowded_root(&Crate::read("worker")));
}

#[test]
fn the_rules_and_the_model_do_no_io_and_read_no_clock() {
    assert_none(rules::impurities(&Crate::read("scoring"), ""));
    assert_none(rules::impurities(&Crate::read("worker"), "model/"));
}
