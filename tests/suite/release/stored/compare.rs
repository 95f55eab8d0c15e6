//! Whether a new answer says all that an old one did. A later release may add fields, and may know
//! that an entry is `final` where an earlier one did not yet.

use std::fmt::Display;

use serde_json::{Value, json};

pub fn includes(new: &Value, old: &Value) -> bool {
    first_difference(new, old).is_none()
}

#[track_caller]
pub fn assert_includes(new: &Value, old: &Value, what: impl Display) {
    if let Some(difference) = first_difference(new, old) {
        panic!("{what}: {difference}");
    }
}

/// As in `.rows[0].score was 560, and is 400`.
fn first_difference(new: &Value, old: &Value) -> Option<String> {
    match (new, old) {
        (Value::Object(fields), Value::Object(old)) => old.iter().find_map(|(key, old)| {
            let difference = match fields.get(key) {
                None => format!(" is missing from {new}"),
                Some(Value::Bool(true)) if key == "final" => return None,
                Some(new) => first_difference(new, old)?,
            };
            Some(format!(".{key}{difference}"))
        }),
        (Value::Array(new), Value::Array(old)) if new.len() == old.len() => {
            let mut pairs = new.iter().zip(old).enumerate();
            pairs
                .find_map(|(at, (new, old))| Some(format!("[{at}]{}", first_difference(new, old)?)))
        }
        _ => (new != old).then(|| format!(" was {old}, and is {new}")),
    }
}

#[test]
fn an_answer_may_gain_a_field_or_become_final_and_change_in_no_other_way() {
    let old = json!({"rows": [{"score": null}]});
    assert!(includes(
        &json!({"rows": [{"score": null, "new": 1}]}),
        &old
    ));
    assert!(!includes(&json!({"rows": [{}]}), &old));
    assert!(!includes(&json!({"rows": [{"score": null}, {}]}), &old));
    assert_eq!(
        first_difference(&json!({"rows": [{"score": 0}]}), &old).unwrap(),
        ".rows[0].score was null, and is 0"
    );

    assert!(includes(&json!({"final": true}), &json!({"final": false})));
    assert!(!includes(&json!({"final": false}), &json!({"final": true})));
}
