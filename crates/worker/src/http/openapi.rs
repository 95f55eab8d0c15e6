//! The API's endpoints, and the OpenAPI document that is made of them and of the wire types.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use scoring_client::{
    Attempt, Board, BoardRequest, CancelRequest, DisqualifyRequest, ErrorReply, FundRequest, Game,
    GameList, GameRequest, History, HistoryRequest, ListRequest, NewGame, NewGuess, ResultRequest,
    Scored, Sealed, SettleRequest, Settlement, Transfer, Transfers, TransfersRequest,
};
use serde_json::{Map, Value, json};

use super::keys::Scope::{self, Play, Read, Rule};

type Describe = fn(&mut SchemaGenerator) -> Schema;

pub struct Endpoint {
    pub name: &'static str,
    /// One that needs more than `read` changes something.
    pub scope: Scope,
    summary: &'static str,
    request: Describe,
    reply: Describe,
}

const fn endpoint<Request: JsonSchema, Reply: JsonSchema>(
    name: &'static str,
    scope: Scope,
    summary: &'static str,
) -> Endpoint {
    Endpoint {
        name,
        scope,
        summary,
        request: SchemaGenerator::subschema_for::<Request>,
        reply: SchemaGenerator::subschema_for::<Reply>,
    }
}

/// A guess's result, or what stands in for it while its game is blind.
#[derive(JsonSchema)]
#[serde(untagged)]
#[allow(
    dead_code,
    clippy::large_enum_variant,
    reason = "only its schema is used"
)]
enum ResultReply {
    Scored(Scored),
    Sealed(Sealed),
}

pub static ENDPOINTS: [Endpoint; 13] = [
    endpoint::<NewGuess, Attempt>("guess", Play, "Play a guess"),
    endpoint::<BoardRequest, Board>("board", Read, "Get part of a game's board"),
    endpoint::<HistoryRequest, History>("history", Read, "Get a player's guesses, or a game's"),
    endpoint::<ResultRequest, ResultReply>("result", Read, "Get a guess's result"),
    endpoint::<TransfersRequest, Transfers>("transfers", Read, "Get what a settled game owes"),
    endpoint::<GameRequest, Game>("game.get", Read, "Get a game's view"),
    endpoint::<ListRequest, GameList>("game.list", Read, "List games"),
    endpoint::<NewGame, Game>("game.create", Play, "Create a game"),
    endpoint::<FundRequest, Game>("game.fund", Play, "Add to a game's pool"),
    endpoint::<GameRequest, Game>("game.close", Play, "End a game"),
    endpoint::<SettleRequest, Game>("game.settle", Rule, "Let a held game pay"),
    endpoint::<CancelRequest, Game>("game.cancel", Rule, "Make a game void"),
    endpoint::<DisqualifyRequest, Game>("game.disqualify", Rule, "Take a player off a board"),
];

const ERRORS: [(&str, &str); 7] = [
    ("400", "The request is wrong, or the guess is rejected"),
    ("401", "The key is missing or wrong"),
    (
        "403",
        "The key's scope is too small, or a page on another origin asks for a change",
    ),
    ("404", "There is no such game, result or list of transfers"),
    (
        "409",
        "The id is taken, or the game's state does not allow it",
    ),
    ("500", "What is stored of the game cannot be read"),
    ("503", "Not known yet. Send the same request again."),
];

pub fn document() -> Value {
    let in_components =
        |it: &mut SchemaSettings| it.definitions_path = "/components/schemas".into();
    let mut types = SchemaSettings::draft2020_12()
        .with(in_components)
        .into_generator();
    let error = types.subschema_for::<ErrorReply>();
    let error = |(status, description): (&str, &str)| {
        (
            status.to_owned(),
            json!({"description": description, "content": as_json(&error)}),
        )
    };
    let errors = Map::from_iter(ERRORS.map(error));

    let mut paths = Map::new();
    for endpoint in &ENDPOINTS {
        paths.insert(
            format!("/v1/{}", endpoint.name),
            describe(endpoint, &mut types),
        );
    }
    paths.insert("/v1/watch".to_owned(), describe_feed(&mut types));
    let itself = json!({"application/json": {"schema": {"type": "object"}}});
    let itself = operation("openapi", "Get this document", Read, itself);
    paths.insert("/v1/openapi.json".to_owned(), json!({"get": itself}));
    let webhook = describe_webhook(&mut types);
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Scoring worker",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Every request is safe to repeat. Requests are shown in their clean form, \
                            and other spellings of it are taken too.",
        },
        "security": [{"key": []}],
        "paths": paths,
        "webhooks": {"game.settled": {"post": webhook}},
        "components": {
            "schemas": types.take_definitions(true),
            "responses": errors,
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    })
}

fn as_json(schema: &Schema) -> Value {
    json!({"application/json": {"schema": schema}})
}

fn operation(id: &str, summary: &str, scope: Scope, content: Value) -> Value {
    let mut responses = json!({"200": {"description": "Done", "content": content}});
    for (status, _) in ERRORS {
        responses[status] = json!({"$ref": format!("#/components/responses/{status}")});
    }
    let description = format!("It needs a key with the scope `{}`.", scope.name());
    json!({"operationId": id, "summary": summary, "description": description, "responses": responses})
}

fn describe(endpoint: &Endpoint, types: &mut SchemaGenerator) -> Value {
    let (request, reply) = ((endpoint.request)(types), (endpoint.reply)(types));
    let named = |id: &str| operation(id, endpoint.summary, endpoint.scope, as_json(&reply));
    let id = endpoint.name.replace('.', "_");
    let mut path = json!({"post": named(&id)});
    path["post"]["requestBody"] = json!({"required": true, "content": as_json(&request)});
    if endpoint.scope == Read {
        path["get"] = named(&format!("{id}_by_query"));
        path["get"]["parameters"] = as_query(&request, types);
    }
    path
}

/// A request's fields as the parameters of a query, which has no `null`.
fn as_query(request: &Schema, types: &SchemaGenerator) -> Value {
    let name = request.as_value()["$ref"]
        .as_str()
        .and_then(|it| it.rsplit('/').next());
    let request = &types.definitions()[name.expect("each request is a named type")];
    let required = request["required"]
        .as_array()
        .map_or(&[][..], Vec::as_slice);
    let parameter = |(name, schema): (&String, &Value)| {
        let mut schema = schema.clone();
        let description = schema["description"].take();
        if let Some(kind) = schema["type"].get(0).cloned() {
            schema["type"] = kind;
        }
        if let Some(named) = schema["anyOf"].get(0).cloned() {
            schema = named;
        }
        schema
            .as_object_mut()
            .expect("a field has a schema")
            .remove("description");
        let is_required = required.contains(&json!(name));
        json!({"name": name, "in": "query", "required": is_required, "description": description, "schema": schema})
    };
    let fields = request["properties"].as_object().into_iter().flatten();
    fields.map(parameter).collect()
}

fn describe_feed(types: &mut SchemaGenerator) -> Value {
    let events = "Events named `game`, with a Game, and `board`, with a Board of the top ten. It \
                  starts with both, sends each when it changes, and ends once the game has settled.";
    let content =
        json!({"text/event-stream": {"schema": {"type": "string", "description": events}}});
    let mut get = operation("watch", "Follow a game", Read, content);
    get["parameters"] = as_query(&types.subschema_for::<GameRequest>(), types);
    json!({"get": get})
}

fn describe_webhook(types: &mut SchemaGenerator) -> Value {
    let data = json!({
        "type": "object",
        "required": ["settlement", "offset", "transfers"],
        "properties": {
            "settlement": types.subschema_for::<Settlement>(),
            "offset": types.subschema_for::<u64>(),
            "transfers": types.subschema_for::<Vec<Transfer>>(),
        },
    });
    let event = json!({
        "type": "object",
        "required": ["type", "timestamp", "data"],
        "properties": {"type": {"const": "game.settled"}, "timestamp": {"type": "string"}, "data": data},
    });
    json!({
        "summary": "Up to 500 of a settled game's transfers, signed as Standard Webhooks says",
        "security": [],
        "requestBody": {"required": true, "content": {"application/json": {"schema": event}}},
        "responses": {"2XX": {"description": "They are paid. After any other answer the post is repeated."}},
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_endpoint_on_the_bus_is_served_over_http() {
        let served = BTreeSet::from_iter(ENDPOINTS.iter().map(|it| &it.name));
        assert_eq!(
            served,
            BTreeSet::from_iter(scoring_client::Request::ENDPOINTS)
        );
    }
}
