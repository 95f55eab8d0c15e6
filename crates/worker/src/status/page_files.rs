//! The page's markup, style and scripts, which are built into the binary.

use axum::Router;
use axum::http::header;
use axum::routing::{MethodRouter, get};

const CONTENT_POLICY: &str = "default-src 'self'; img-src data:; frame-ancestors 'none'";

/// Serves a script from the folder `page`.
macro_rules! script {
    ($name:literal) => {
        file("text/javascript", include_str!(concat!("page/", $name)))
    };
}

pub fn routes() -> Router {
    let html = file("text/html; charset=utf-8", include_str!("page/index.html"));
    Router::new()
        .route("/", html)
        .route("/page.css", file("text/css", include_str!("page/page.css")))
        .route("/page.js", script!("page.js"))
        .route("/parts/dom.js", script!("parts/dom.js"))
        .route("/parts/format.js", script!("parts/format.js"))
        .route("/parts/links.js", script!("parts/links.js"))
        .route("/parts/load.js", script!("parts/load.js"))
        .route("/parts/words.js", script!("parts/words.js"))
        .route("/views/game.js", script!("views/game.js"))
        .route("/views/games.js", script!("views/games.js"))
        .route("/views/guess.js", script!("views/guess.js"))
        .route("/views/money.js", script!("views/money.js"))
        .route("/views/overview.js", script!("views/overview.js"))
        .route("/views/player.js", script!("views/player.js"))
        .route("/views/rejections.js", script!("views/rejections.js"))
        .route("/views/rulings.js", script!("views/rulings.js"))
        .route("/views/search.js", script!("views/search.js"))
}

fn file(content_type: &'static str, body: &'static str) -> MethodRouter {
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
    ];
    get(move || async move { (headers, body) })
}
