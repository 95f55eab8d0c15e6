//! What `dev` prints.

use std::collections::BTreeMap;
use std::io;

use scoring_client::Stream;
use serde_json::json;

use super::render::{Output, count_of, say, say_json, table};
use crate::dev::{ChaosFault, Deployment};

pub fn say_ready_as_json(deployment: &Deployment) -> io::Result<()> {
    let plan = &deployment.plan;
    say_json(&json!({
        "url": format!("nats://{}", deployment.address),
        "direct_url": format!("nats://{}", deployment.direct_address),
        "page": deployment.http_url()?,
        "http_url": deployment.http_url()?,
        "webhook_secret": plan.webhook.as_ref().map(|webhook| &webhook.secret),
        "namespace": plan.names.to_string(),
        "js_domain": plan.names.to_string(),
        "roles": plan.roles.as_ref().map(|roles| &roles.logins),
        "seed": plan.chaos.as_ref().map(|chaos| chaos.seed),
        "faults": plan.chaos.as_ref().map(|chaos| &chaos.faults),
    }))
}

pub fn say_ready(deployment: &Deployment) -> io::Result<()> {
    let Deployment {
        plan,
        address,
        direct_address,
        server_version,
        ..
    } = deployment;
    let workers = count_of(plan.workers.into(), "worker", "workers");
    say(format!(
        "nats-server {server_version} at nats://{address}, with {workers}"
    ))?;
    if let Some(url) = deployment.http_url()? {
        say(format!("status page at {url}, and the API under /v1"))?;
    }
    if let Some(chaos) = &plan.chaos {
        let seed = chaos.seed;
        say(format!(
            "chaos with --seed {seed}; nats://{direct_address} goes round it"
        ))?;
    }
    Ok(())
}

pub fn say_how_to_use(deployment: &Deployment) -> io::Result<()> {
    let (plan, address) = (&deployment.plan, deployment.address);
    let names = &plan.names;
    let mut flags = format!("--server nats://{address} --namespace {names}");
    if let Some(roles) = &plan.roles {
        let logins = roles.logins.iter();
        let rows =
            logins.map(|(&role, it)| vec![role.into(), it.user.clone(), it.password.clone()]);
        table(&["ROLE", "USER", "PASSWORD"], &Vec::from_iter(rows))?;
        let game = &roles.logins["game"];
        flags += &format!(
            " --user {} --password {} --js-domain {names}",
            game.user, game.password
        );
    }
    let (guesses, live) = (names.root(Stream::Guesses), names.live_root());
    say(format!(
        "Publish guesses to {guesses} and listen on {live}.>, or try:"
    ))?;
    say(format!(
        "  worker submit {flags} --secret 🍎🍌🍇🍓🍒🍑 --guess 🍌🍎🍇🍓🍒🍑"
    ))?;
    if let Some(url) = deployment.http_url()? {
        let has_keys = plan.site.as_ref().is_some_and(|site| !site.keys.is_empty());
        let key = if has_keys {
            r#" -H "Authorization: Bearer $KEY""#
        } else {
            ""
        };
        let game = r#"{"id": "first", "secret": "🍎🍌🍇🍓🍒🍑", "pool": 100}"#;
        let guess = r#"{"game": "first", "id": "1", "player": "ada", "guess": "🍌🍎🍇🍓🍒🍑"}"#;
        say("Or play a game over HTTP:")?;
        say(format!("  curl{key} {url}/v1/game.create -d '{game}'"))?;
        say(format!("  curl{key} {url}/v1/guess -d '{guess}'"))?;
    }
    if let Some(webhook) = &plan.webhook {
        say(format!(
            "The webhook's posts are signed with {}",
            webhook.secret
        ))?;
    }
    match &plan.store {
        Some(store) => say(format!(
            "Ctrl-C stops it all. The data stays in {:?}.",
            store.folder
        )),
        None => say("Ctrl-C stops it all and removes the data."),
    }
}

/// Prints how often each fault struck.
pub fn say_tally(
    deployment: &Deployment,
    tally: &BTreeMap<ChaosFault, u64>,
    output: Output,
) -> io::Result<()> {
    let seed = deployment.plan.chaos.as_ref().map_or(0, |it| it.seed);
    if tally.values().all(|&strikes| strikes == 0) {
        eprintln!("no fault has struck");
    }
    if output.json {
        return say_json(&json!({"seed": seed, "strikes": tally}));
    }
    say(format!("\nWhat the chaos did, with --seed {seed}:"))?;
    let row = |(fault, strikes): (&ChaosFault, &u64)| vec![fault.to_string(), strikes.to_string()];
    table(
        &["FAULT", "STRIKES"],
        &Vec::from_iter(tally.iter().map(row)),
    )?;
    say("\nThe audit:")
}
