//! The page needs a key, unless there are none and the caller is on the worker's host.

use base64::prelude::{BASE64_STANDARD, Engine};
use tempfile::NamedTempFile;

use super::{LOCALHOST, ask};
use crate::dev::Dev;
use crate::operations::main_job::Shell;
use crate::support::{Bus, command};

const ELSEWHERE: &str = "Host: scores.example.com";
const ADAS_KEY: &str = "SECRET-of-ada-0123";
const SHOPS_KEY: &str = "SECRET-of-the-shop";

const OPEN_ROUTES: [&str; 3] = ["/healthz", "/readyz", "/metrics"];
const PAGE_ROUTES: [&str; 4] = ["/", "/page.js", "/page/list", "/page/search?q=ada"];

fn bearer(key: &str) -> String {
    format!("Authorization: Bearer {key}")
}

fn basic(name: &str, key: &str) -> String {
    let login = BASE64_STANDARD.encode(format!("{name}:{key}"));
    format!("Authorization: Basic {login}")
}

fn file_with(content: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    file
}

fn flag_for(file: &NamedTempFile) -> String {
    format!("--http-keys {}", file.path().display())
}

async fn assert_probes_are_open(address: &str) {
    for route in OPEN_ROUTES {
        // A worker that has only just started may not be ready.
        let status = ask(address, route, &[ELSEWHERE]).await.status;
        assert!(matches!(status, 200 | 503), "{route}: {status}");
    }
}

#[tokio::test]
async fn without_keys_another_host_is_told_how_to_open_the_page() {
    let bus = Bus::start().await;
    let worker = bus.worker(&[]).await;
    let address = worker.http().await;
    for route in PAGE_ROUTES {
        let refused = ask(&address, route, &[ELSEWHERE, &bearer(ADAS_KEY)]).await;
        assert_eq!(refused.status, 401, "{route}");
        assert!(refused.text.contains("SCORING_HTTP_KEYS=NAME:SCOPE:KEY"));
        // A browser would hide those words behind a login that cannot succeed.
        assert!(!refused.text.contains("Basic"));
        assert_eq!(ask(&address, route, &[LOCALHOST]).await.status, 200);
    }
    assert_probes_are_open(&address).await;
}

#[tokio::test]
async fn with_keys_everybody_needs_one_and_none_is_logged() {
    let bus = Bus::start().await;
    let keys = format!("Zoë:read:{ADAS_KEY},shop:play:{SHOPS_KEY}");
    let shell = Shell::with(&[("NATS_URL", &bus.url), ("SCORING_HTTP_KEYS", &keys)]);
    let worker = shell.worker("--log-level trace").await;
    let address = worker.http().await;
    for route in PAGE_ROUTES {
        for right in [
            bearer(ADAS_KEY),
            format!("authorization: bearer  {SHOPS_KEY}"),
            basic("Zoë", ADAS_KEY),
            basic("shop ", &format!(" {SHOPS_KEY} ")),
        ] {
            let reply = ask(&address, route, &[ELSEWHERE, &right]).await;
            assert_eq!(reply.status, 200, "{route}: {right}");
        }
        for wrong in [
            "Accept: */*".to_owned(),
            bearer(""),
            bearer(&ADAS_KEY[..17]),
            basic("shop", ADAS_KEY),
            basic("Zoë", ""),
            format!("Authorization: Basic {ADAS_KEY}"),
        ] {
            let reply = ask(&address, route, &[LOCALHOST, &wrong]).await;
            assert_eq!(reply.status, 401, "{route}: {wrong}");
            assert!(reply.text.contains("www-authenticate: Basic realm="));
            assert!(!reply.text.contains("SECRET"));
        }
    }
    assert_probes_are_open(&address).await;
    assert!(!worker.log().contains("SECRET"));
}

#[tokio::test]
async fn a_file_of_keys_is_read_as_people_save_it() {
    let bus = Bus::start().await;
    let shell = Shell::with(&[("NATS_URL", &bus.url)]);
    let text = format!(
        "\u{feff}ada:read:{ADAS_KEY} \r\n\r\n# gone:rule:a-key-that-was-withdrawn\r\n\
         \tshop : Play : {SHOPS_KEY},\r\n"
    );
    let utf16 = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    for file in [file_with(&text), file_with(utf16)] {
        let worker = shell.worker(&flag_for(&file)).await;
        let address = worker.http().await;
        for (login, status) in [
            (basic("ada", ADAS_KEY), 200),
            (basic("shop", SHOPS_KEY), 200),
            (bearer("a-key-that-was-withdrawn"), 401),
        ] {
            let reply = ask(&address, "/", &[LOCALHOST, &login]).await;
            assert_eq!(reply.status, status, "{login}");
        }
    }
}

#[tokio::test]
async fn keys_that_cannot_be_used_stop_the_start_and_are_not_shown() {
    let bus = Bus::start().await;
    let good = format!("ada:read:{ADAS_KEY}");
    let (empty, huge) = (file_with("# none yet\n"), file_with(" ".repeat(70_000)));
    for (variable, flags, cause) in [
        ("ada:read:SECRET", "", "entry 1: its key has fewer than 16"),
        (ADAS_KEY, "", "cannot use SCORING_HTTP_KEYS: entry 1"),
        ("", &format!("--http-keys {good}"), "No such file"),
        ("", &flag_for(&empty), "it has no entry"),
        ("", &flag_for(&huge), "larger than 64 KiB"),
        (&good, &flag_for(&file_with(&good)), "use one of them"),
    ] {
        let shell = Shell::with(&[("NATS_URL", &bus.url), ("SCORING_HTTP_KEYS", variable)]);
        for command in ["run", "dev --port 0"] {
            let ran = shell.run(&format!("{command} {flags}")).await;
            let ran = ran.exits(2).says(cause);
            assert!(!(ran.out + &ran.err).contains("SECRET"), "{cause}");
        }
    }

    let variables = ["SCORING_HTTP_KEYS", "SCORING_HTTP_KEYS_FILE"];
    let shell = Shell::with(&variables.map(|name| (name, good.as_str())));
    let help = shell.run("run --help").await.exits(0).says("--http-keys");
    assert!(!help.out.contains("SECRET-"));
}

#[tokio::test]
async fn dev_guards_its_page_in_the_same_way() {
    let open = Dev::start(&["--workers", "1", "--http", ":0"]).await;
    let address = format!("127.0.0.1:{}", open.port("page"));
    assert_eq!(open.ready["page"], format!("http://{address}"));
    assert_eq!(ask(&address, "/", &[LOCALHOST]).await.status, 200);
    assert_eq!(ask(&address, "/", &[ELSEWHERE]).await.status, 401);
    open.stop().await.exits(0);

    let mut with_keys = command(&["dev", "--json", "--port", "0", "--workers", "1"]);
    with_keys.env("SCORING_HTTP_KEYS", format!("ada:read:{ADAS_KEY}"));
    let closed = Dev::from(&mut with_keys).await;
    let address = format!("127.0.0.1:{}", closed.port("page"));
    assert_eq!(ask(&address, "/", &[LOCALHOST]).await.status, 401);
    let login = basic("ada", ADAS_KEY);
    assert_eq!(ask(&address, "/", &[ELSEWHERE, &login]).await.status, 200);
    closed.stop().await.exits(0);
}
