//! How wire types are written.

/// Room for a Codemojex result, so that the commonest body is written without growing.
pub(crate) const USUAL_BYTES: usize = 640;

/// Serialises a wire type.
pub fn to_json(value: &impl serde::Serialize) -> bytes::Bytes {
    let mut json = Vec::with_capacity(USUAL_BYTES);
    serde_json::to_writer(&mut json, value)
        .expect("wire types have string keys, so they always serialise");
    json.into()
}

/// Implements `Display` for enums of unit variants, as each variant's name on the wire.
macro_rules! display_as_on_the_wire {
    ($($name:ty),*) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, f)
            }
        }
    )*};
}
pub(crate) use display_as_on_the_wire;
