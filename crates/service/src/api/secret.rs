//! Draws the secret of a game that was created without one.

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{CryptoRng, RngExt};
use scoring::{Symbol, codemojex};
use scoring_client::{Code, Settings};

/// A definition without a secret has been checked to have enough to draw one from.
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
mod tests;
