//! Draws the secret of a game that was created without one.

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{CryptoRng, RngExt};
use scoring::{Symbol, codemojex};
use scoring_client::{Code, Settings};

/// The parser has checked that the settings leave enough symbols or values to draw from.
pub fn draw(settings: &Settings, random: &mut dyn CryptoRng) -> Code {
    match &settings.keyboard {
        Some(keyboard) => Code::Symbols(symbols(keyboard, random)),
        None => Code::Values(values(settings, random)),
    }
}

fn symbols(keyboard: &[Symbol], random: &mut dyn CryptoRng) -> Vec<String> {
    let chosen = keyboard.sample(random, codemojex::LENGTH);
    let mut secret: Vec<_> = chosen.map(Symbol::to_string).collect();
    // Sampling promises which symbols come out, and not their order.
    secret.shuffle(random);
    secret
}

fn values(settings: &Settings, random: &mut dyn CryptoRng) -> Vec<u64> {
    let length = usize::from(settings.code_size.unwrap_or(0));
    let may_repeat = settings.allow_repetition.unwrap_or(true);
    let mut secret = Vec::new();
    while secret.len() < length {
        let value = random.random_range(0..settings.number_values.unwrap_or(1));
        if may_repeat || !secret.contains(&value) {
            secret.push(value);
        }
    }
    secret
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::StdRng;
    use scoring_client::Definition;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_drawn_secret_keeps_to_the_rules_and_varies() {
        let wordle = |code_size, number_values, allow_repetition| {
            json!({
                "id": "G", "rules": "distance-wordle", "code_size": code_size,
                "number_values": number_values, "allow_repetition": allow_repetition,
            })
        };
        let codemojex = json!({"id": "G", "keyboard": "ABCDEF"});
        let mut random = StdRng::seed_from_u64(1);
        for request in [codemojex, wordle(6, 6, false), wordle(9, 2, true)] {
            let settings = Definition::parse(request.to_string().as_bytes())
                .unwrap()
                .settings;
            let secrets: Vec<_> = (0..20).map(|_| draw(&settings, &mut random)).collect();
            for secret in &secrets {
                settings.with_secret(secret).unwrap();
            }
            assert!(secrets.iter().any(|secret| *secret != secrets[0]));
        }
    }
}
