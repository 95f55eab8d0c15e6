//! How wire types are written.

/// Serialises a wire type.
pub fn to_json(value: &impl serde::Serialize) -> bytes::Bytes {
    // Room for a Codemojex result, so that the commonest body is written without growing.
    let mut json = Vec::with_capacity(640);
    serde_json::to_writer(&mut json, value)
        .expect("wire types have string keys, so they always serialise");
    json.into()
}
