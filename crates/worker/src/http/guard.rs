//! Decides who may use a route.
//!
//! With keys set, everybody needs one. With none, only a caller on this host is admitted, and only
//! if it also asked for this host by name. Otherwise any web site could point its own name at
//! 127.0.0.1, and read the page through a visitor's browser.
//!
//! A browser sends its login, or its place on this host, along with a request from any site. So a
//! change is refused if the browser says that another origin has asked for it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use axum::Router;
use axum::extract::{ConnectInfo, Request};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, StatusCode, Uri, header};
use axum::middleware::{self, Next};
use axum::response::{AppendHeaders, IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::keys::{Key, Keys, Scope};

/// Has a browser ask for a name and a key.
const BASIC_CHALLENGE: &str = r#"Basic realm="scoring", charset="UTF-8""#;
const BEARER_CHALLENGE: &str = r#"Bearer realm="scoring""#;

/// Whoever has been admitted.
#[derive(Debug, Clone, PartialEq)]
pub struct Caller {
    /// Its key's, unless no keys are set.
    pub name: Option<String>,
    pub scope: Scope,
}

/// The same routes, for only those who may read. Each request is given its [`Caller`].
pub fn require_key(keys: Arc<Keys>, routes: Router) -> Router {
    let guard =
        move |ConnectInfo(peer): ConnectInfo<SocketAddr>, mut request: Request, next: Next| {
            let verdict = admit(&keys, Scope::Read, peer.ip(), request.headers());
            async move {
                match verdict {
                    Ok(caller) => {
                        request.extensions_mut().insert(caller);
                        next.run(request).await
                    }
                    Err(refusal) => refusal.into_response(),
                }
            }
        };
    routes.layer(middleware::from_fn(guard))
}

#[derive(Debug, PartialEq)]
pub enum Refusal {
    NoKeysAreSet,
    NoValidKey,
    NeedsScope(Scope),
    OtherOrigin,
}

pub fn admit(
    keys: &Keys,
    needed: Scope,
    peer: IpAddr,
    headers: &HeaderMap,
) -> Result<Caller, Refusal> {
    // This comes first, so that no other site can have a browser ask for a login.
    if needed > Scope::Read && is_from_another_origin(headers) {
        return Err(Refusal::OtherOrigin);
    }
    if keys.is_empty() {
        let is_local = is_this_host(peer)
            && !is_forwarded(headers)
            && host(headers).is_some_and(names_loopback);
        let (name, scope) = (None, Scope::Rule);
        return is_local
            .then_some(Caller { name, scope })
            .ok_or(Refusal::NoKeysAreSet);
    }
    let Key { name, scope, .. } = offered_key(keys, headers).ok_or(Refusal::NoValidKey)?;
    if *scope < needed {
        return Err(Refusal::NeedsScope(needed));
    }
    let (name, scope) = (Some(name.clone()), *scope);
    Ok(Caller { name, scope })
}

/// A page can neither set nor leave out these headers. A program that is no browser sends neither.
fn is_from_another_origin(headers: &HeaderMap) -> bool {
    if let Some(site) = headers.get("sec-fetch-site") {
        return site != "same-origin";
    }
    // Browsers send only this one over plain HTTP, unless it is to their own host.
    let Some(origin) = headers.get(header::ORIGIN) else {
        return false;
    };
    let origin = Uri::try_from(origin.as_bytes()).ok();
    let authority = origin
        .as_ref()
        .filter(|it| it.scheme().is_some())
        .and_then(Uri::authority);
    authority.is_none() || authority != host(headers).as_ref()
}

/// Not all of 127.0.0.0/8: a service mesh's sidecar passes the network's requests on from
/// 127.0.0.6. A socket that serves both families sees the peer 127.0.0.1 as `::ffff:127.0.0.1`.
pub fn is_this_host(peer: IpAddr) -> bool {
    let peer = peer.to_canonical();
    peer == Ipv4Addr::LOCALHOST || peer == Ipv6Addr::LOCALHOST
}

/// A proxy on this host makes anybody seem to be on it.
fn is_forwarded(headers: &HeaderMap) -> bool {
    ["forwarded", "x-forwarded-for", "via"]
        .iter()
        .any(|&name| headers.contains_key(name))
}

fn host(headers: &HeaderMap) -> Option<Authority> {
    headers.get(header::HOST)?.as_bytes().try_into().ok()
}

fn names_loopback(authority: Authority) -> bool {
    let host = authority.host();
    let address = host.trim_matches(['[', ']']).parse();
    let is_loopback = |address: IpAddr| address.to_canonical().is_loopback();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(is_loopback)
}

fn offered_key<'a>(keys: &'a Keys, headers: &HeaderMap) -> Option<&'a Key> {
    let authorization = headers.get(header::AUTHORIZATION)?.to_str().ok()?;
    let (scheme, credentials) = authorization.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => keys.find(credentials.trim()),
        "basic" => {
            let login = BASE64_STANDARD.decode(credentials.trim()).ok()?;
            let (name, secret) = str::from_utf8(&login).ok()?.split_once(':')?;
            // What is pasted into a browser's dialogue often brings a space along.
            let key = keys.find(secret.trim())?;
            (key.name == name.trim()).then_some(key)
        }
        _ => None,
    }
}

impl Refusal {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::NoKeysAreSet | Self::NoValidKey => StatusCode::UNAUTHORIZED,
            Self::NeedsScope(_) | Self::OtherOrigin => StatusCode::FORBIDDEN,
        }
    }

    pub fn challenges(&self) -> AppendHeaders<Vec<(HeaderName, &'static str)>> {
        let texts: &[_] = match self {
            // With no Basic challenge, a browser shows the words instead of asking for a key in vain.
            Self::NoKeysAreSet => &[BEARER_CHALLENGE],
            Self::NoValidKey => &[BASIC_CHALLENGE, BEARER_CHALLENGE],
            Self::NeedsScope(_) | Self::OtherOrigin => &[],
        };
        AppendHeaders(
            texts
                .iter()
                .map(|&text| (header::WWW_AUTHENTICATE, text))
                .collect(),
        )
    }

    pub fn words(&self) -> String {
        match self {
            Self::NoKeysAreSet => "this worker has no keys, so it serves only its own host, as \
                                   localhost; to open it, start the worker with \
                                   SCORING_HTTP_KEYS=NAME:SCOPE:KEY or --http-keys FILE"
                .to_owned(),
            Self::NoValidKey => {
                "the key is missing or wrong; log in with a key's name and the key, \
                                 or send `Authorization: Bearer KEY`"
                    .to_owned()
            }
            Self::NeedsScope(scope) => format!("this needs a key with the scope {}", scope.name()),
            Self::OtherOrigin => {
                "a page on another origin may change nothing; call from your server".to_owned()
            }
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.status(), self.challenges(), self.words() + "\n").into_response()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one_header(name: HeaderName, value: &str) -> HeaderMap {
        HeaderMap::from_iter([(name, value.parse().unwrap())])
    }

    fn admit_without_keys(peer: &str, headers: &HeaderMap) -> bool {
        admit(
            &Keys::default(),
            Scope::Rule,
            peer.parse().unwrap(),
            headers,
        )
        .is_ok()
    }

    #[test]
    fn without_keys_the_peer_must_be_loopback() {
        let headers = one_header(header::HOST, "localhost:9464");
        for peer in ["127.0.0.1", "::1", "::ffff:127.0.0.1"] {
            assert!(admit_without_keys(peer, &headers), "{peer}");
        }
        for peer in [
            "127.0.0.6",
            "192.0.2.1",
            "::ffff:192.0.2.1",
            "2001:db8::1",
            "::7f00:1",
        ] {
            assert!(!admit_without_keys(peer, &headers), "{peer}");
        }
    }

    #[test]
    fn without_keys_the_host_must_be_loopback() {
        let admits = |host| admit_without_keys("127.0.0.1", &one_header(header::HOST, host));
        for host in ["localhost", "LocalHost:80", "127.0.0.1:9464", "[::1]:9464"] {
            assert!(admits(host), "{host}");
        }
        for host in [
            "",
            "example.com",
            "localhost.example.com",
            "127.0.0.1.example.com",
            "localhost:80@example.com",
            "0.0.0.0:9464",
            "[::]:9464",
        ] {
            assert!(!admits(host), "{host}");
        }
        assert!(!admit_without_keys("127.0.0.1", &HeaderMap::new()));
    }

    #[test]
    fn without_keys_a_proxy_on_this_host_lets_nobody_in() {
        for name in ["forwarded", "x-forwarded-for", "via"] {
            let mut headers = one_header(header::HOST, "127.0.0.1:9464");
            headers.insert(name, "192.0.2.1".parse().unwrap());
            assert!(!admit_without_keys("127.0.0.1", &headers), "{name}");
        }
    }

    #[test]
    fn a_scope_includes_the_smaller_ones() {
        let keys = Keys::parse("shop:play:0123456789abcdef").unwrap();
        let headers = one_header(header::AUTHORIZATION, "Bearer 0123456789abcdef");
        let ask = |needed| admit(&keys, needed, [192, 0, 2, 1].into(), &headers);
        assert!(ask(Scope::Read).is_ok() && ask(Scope::Play).is_ok());
        let refused = ask(Scope::Rule).unwrap_err().into_response();
        assert_eq!(refused.status(), StatusCode::FORBIDDEN);
    }
}
