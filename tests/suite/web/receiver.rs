//! A webhook's receiver, which answers as a test tells it to.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri};
use serde_json::Value;
use tokio::net::TcpListener;

use crate::support::eventually;

#[derive(Clone)]
pub struct Post {
    pub path: String,
    pub headers: HashMap<String, String>,
    pub body: String,
    pub was_accepted: bool,
}

impl Post {
    pub fn id(&self) -> &str {
        &self.headers["webhook-id"]
    }

    pub fn data(&self) -> Value {
        serde_json::from_str::<Value>(&self.body).unwrap()["data"].take()
    }
}

#[derive(Clone, Default)]
pub struct Receiver {
    pub url: String,
    posts: Arc<Mutex<Vec<Post>>>,
    /// The status for each id that is not accepted.
    refusals: Arc<Mutex<HashMap<String, u16>>>,
    /// While a test holds this, posts are recorded and not answered.
    pub pause: Arc<tokio::sync::Mutex<()>>,
}

impl Receiver {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let receiver = Self {
            url: format!(
                "http://{}/hook?token=SECRET",
                listener.local_addr().unwrap()
            ),
            ..Self::default()
        };
        let shared = receiver.clone();
        let take = async move |uri: Uri, headers: HeaderMap, body: String| {
            let text = headers
                .iter()
                .map(|(name, value)| (name.to_string(), value.to_str().unwrap().to_owned()));
            let headers: HashMap<_, _> = text.collect();
            let id = headers.get("webhook-id").cloned().unwrap_or_default();
            let refusal = shared.refusals.lock().unwrap().get(&id).copied();
            shared.posts.lock().unwrap().push(Post {
                path: uri.path().to_owned(),
                headers,
                body,
                was_accepted: refusal.is_none(),
            });
            drop(shared.pause.lock().await);
            (
                StatusCode::from_u16(refusal.unwrap_or(204)).unwrap(),
                [("location", "/elsewhere")],
            )
        };
        tokio::spawn(axum::serve(listener, Router::new().fallback(take)).into_future());
        receiver
    }

    pub fn refuse(&self, id: &str, status: u16) {
        self.refusals.lock().unwrap().insert(id.to_owned(), status);
    }

    pub fn accept_all(&self) {
        self.refusals.lock().unwrap().clear();
    }

    pub fn posts(&self) -> Vec<Post> {
        self.posts.lock().unwrap().clone()
    }

    pub fn count(&self, id: &str) -> usize {
        self.posts().iter().filter(|post| post.id() == id).count()
    }

    pub async fn accepted(&self, id: &str) -> Post {
        let find = async || {
            self.posts()
                .into_iter()
                .find(|it| it.was_accepted && it.id() == id)
        };
        eventually(id, find).await
    }
}
