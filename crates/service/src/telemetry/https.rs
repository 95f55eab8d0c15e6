//! The HTTP client, for downloads and for exporting spans.

use std::time::Duration;

use ureq::tls::{RootCerts, TlsConfig};

/// Trusts the system's certificate authorities. It uses the NATS client's cryptography, so that the
/// binary needs no second such library.
pub fn agent(timeout: Duration) -> ureq::Agent {
    #[allow(
        deprecated,
        reason = "it lacks post-quantum key exchange, and it is what async-nats uses by default"
    )]
    let provider = async_nats::rustls::crypto::ring::default_provider().into();
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(provider);
    ureq::Agent::config_builder()
        .tls_config(tls.build())
        .timeout_global(Some(timeout))
        .build()
        .into()
}
