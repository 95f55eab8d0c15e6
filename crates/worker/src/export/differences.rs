//! Names each value that an export states and that does not follow from the rest of it.

use serde::Serialize;
use serde_json::{Value, json};

#[derive(Debug, Serialize)]
pub struct Difference {
    /// Such as `guess g7` or `settlement`.
    pub part: String,
    pub field: String,
    pub stated: Value,
    pub worked_out: Value,
}

#[derive(Default)]
pub struct Differences(pub Vec<Difference>);

impl Differences {
    pub fn note(&mut self, part: &str, field: &str, stated: impl Serialize, due: impl Serialize) {
        self.0.push(Difference {
            part: part.to_owned(),
            field: field.to_owned(),
            stated: json!(stated),
            worked_out: json!(due),
        });
    }

    pub fn compare(
        &mut self,
        part: &str,
        field: &str,
        stated: &impl Serialize,
        due: &impl Serialize,
    ) {
        self.compare_values(part, field, &json!(stated), &json!(due));
    }

    /// Recurses into objects and lists, so that each difference names the innermost field.
    fn compare_values(&mut self, part: &str, field: &str, stated: &Value, due: &Value) {
        let within = |name: &str| match field {
            "" => name.to_owned(),
            _ => format!("{field}.{name}"),
        };
        match (stated, due) {
            _ if stated == due => {}
            (Value::Object(ours), Value::Object(theirs)) => {
                let only_due = theirs.keys().filter(|name| !ours.contains_key(*name));
                for name in ours.keys().chain(only_due) {
                    self.compare_values(part, &within(name), &stated[name], &due[name]);
                }
            }
            (Value::Array(ours), Value::Array(theirs)) => {
                for at in 0..ours.len().max(theirs.len()) {
                    self.compare_values(part, &within(&at.to_string()), &stated[at], &due[at]);
                }
            }
            _ => self.note(part, field, stated, due),
        }
    }
}
