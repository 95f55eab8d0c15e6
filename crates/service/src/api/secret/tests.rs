//! These have a file of their own because they use `examples`, which depends on the file under
//! test.

use rand::SeedableRng;
use rand::rngs::StdRng;
use serde_json::json;

use super::*;
use crate::model::examples::definition;

#[test]
fn a_drawn_secret_keeps_to_the_rules_and_varies() {
    let wordle = |code_size, number_values, allow_repetition| {
        json!({
            "secret": null, "rules": "distance-wordle", "code_size": code_size,
            "number_values": number_values, "allow_repetition": allow_repetition,
        })
    };
    let codemojex = json!({"secret": null, "keyboard": "ABCDEF"});
    let mut random = StdRng::seed_from_u64(1);
    for request in [codemojex, wordle(6, 6, false), wordle(9, 2, true)] {
        let settings = definition(request).settings;
        let secrets: Vec<_> = (0..20).map(|_| draw(&settings, &mut random)).collect();
        for secret in &secrets {
            settings.with_secret(secret).unwrap();
        }
        assert!(secrets.iter().any(|secret| *secret != secrets[0]));
    }
}
