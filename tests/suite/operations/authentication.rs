//! Every way to connect, against a real server. A wrong credential must fail at once, and no
//! credential may show.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use nkeys::KeyPair;
use scoring_testbed::{Series, Server, series_server};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Worker, command, free_port, run};

const SECRET: &str = "hunter2-s3cr3t";

pub async fn server(config: &str) -> Server {
    Server::start(&series_server(Series::CURRENT).unwrap(), None, config)
        .await
        .unwrap()
}

/// Runs a worker with these variables and plays a game through it. Returns its log at the finest
/// level.
async fn works(url: &str, variables: &[(&str, &str)]) -> String {
    let with = |line: &str| {
        let mut command = command(&line.split(' ').collect::<Vec<_>>());
        command.env("NATS_URL", url).envs(variables.iter().copied());
        command
    };
    let mut worker = Worker::spawn(&mut with("run --log-level trace"))
        .scoring()
        .await;
    run(&mut with("game create G --secret ABCDEF"), "")
        .await
        .exits(0);
    run(&mut with("submit --game G --player ada --guess BACDEF"), "")
        .await
        .exits(0)
        .says("560");
    let help = run(&mut with("run --help"), "").await.exits(0).out;
    worker.stop().await;
    let shown = worker.log() + &help;
    assert!(!shown.contains(SECRET), "{shown}");
    shown
}

async fn fails(url: &str, variables: &[(&str, &str)], cause: &str) {
    for line in [&["run", "--log-level", "trace"][..], &["status"], &["init"]] {
        let ran = run(
            command(line)
                .env("NATS_URL", url)
                .envs(variables.iter().copied()),
            "",
        )
        .await
        .exits(3)
        .says(cause);
        assert!(!ran.err.contains(SECRET), "{}", ran.err);
    }
}

fn file(folder: &TempDir, name: &str, text: &str) -> String {
    std::fs::write(folder.path().join(name), text).unwrap();
    folder.path().join(name).to_str().unwrap().to_owned()
}

#[tokio::test]
async fn user_and_password() {
    let server = server(&format!(
        r#"authorization {{ user: ada, password: "{SECRET}/@" }}"#
    ))
    .await;
    let in_url = |password: &str| server.url().replace("://", &format!("://ada:{password}@"));
    works(
        server.url(),
        &[
            ("NATS_USER", "ada"),
            ("NATS_PASSWORD", &format!("{SECRET}/@")),
        ],
    )
    .await;
    works(&in_url(&format!("{SECRET}%2F%40")), &[]).await;
    fails(&in_url(SECRET), &[], "authorization violation").await;
    fails(&in_url(&format!("{SECRET}/@")), &[], "percent-encode").await;
}

/// As a Kubernetes Secret has it, if that was made with `echo` or from a file.
#[tokio::test]
async fn a_line_break_at_the_end_is_no_part_of_a_setting() {
    // Spaces are part of this password, and must stay.
    let users = format!(r#"authorization {{ user: ada, password: " {SECRET} " }}"#);
    let with_users = server(&users).await;
    let password = format!(" {SECRET} \n");
    let variables = [
        ("NATS_USER", "ada\r\n"),
        ("NATS_PASSWORD", &password),
        ("NATS_CREDS", "\n"),
        ("NATS_INBOX_PREFIX", "_INBOX_ada\n"),
        ("SCORING_NAMESPACE", "studio\n"),
        ("SCORING_REPLICAS", "1\n"),
    ];
    works(&format!("{}\n", with_users.url()), &variables).await;

    let init = async |url: &str, flags: &[&str]| {
        run(command(&["init", "--server", url]).args(flags), "").await
    };
    let flags = ["--user", "ada\n", "--password", &password];
    init(with_users.url(), &flags).await.exits(0);
    let login = format!("://ada\n:%20{SECRET}%20\n@");
    let url = with_users.url().replace("://", &login);
    init(&url, &[]).await.exits(0);

    let with_token = server(&format!(r#"authorization {{ token: "{SECRET}" }}"#)).await;
    let token = format!("{SECRET}\n");
    works(with_token.url(), &[("NATS_TOKEN", &token)]).await;
    init(with_token.url(), &["--token", &token]).await.exits(0);
}

#[tokio::test]
async fn token() {
    let server = server(&format!(r#"authorization {{ token: "{SECRET}" }}"#)).await;
    works(server.url(), &[("NATS_TOKEN", SECRET)]).await;
    works(server.url(), &[("NATS_USER", SECRET)]).await;
    fails(
        server.url(),
        &[("NATS_TOKEN", &format!("{SECRET}x"))],
        "authorization violation",
    )
    .await;
}

#[tokio::test]
async fn nkey() {
    let (folder, key) = (TempDir::new().unwrap(), KeyPair::new_user());
    let server = server(&format!(
        "authorization {{ users: [{{ nkey: {} }}] }}",
        key.public_key()
    ))
    .await;
    let seed = key.seed().unwrap();
    assert!(
        !works(
            server.url(),
            &[("NATS_NKEY", &file(&folder, "right", &format!("{seed}\r\n")))]
        )
        .await
        .contains(&seed)
    );
    fails(
        server.url(),
        &[(
            "NATS_NKEY",
            &file(&folder, "wrong", &KeyPair::new_user().seed().unwrap()),
        )],
        "authorization violation",
    )
    .await;
    fails(
        server.url(),
        &[("NATS_NKEY", SECRET)],
        "the file that --nkey names",
    )
    .await;
}

fn jwt(issuer: &KeyPair, subject: &KeyPair, nats: Value) -> String {
    let claims = json!({
        "jti": "id",
        "iat": 1,
        "iss": issuer.public_key(),
        "sub": subject.public_key(),
        "nats": nats,
    });
    let signed = [json!({"typ": "JWT", "alg": "ed25519-nkey"}), claims]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
        .join(".");
    format!(
        "{signed}.{}",
        BASE64_URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes()).unwrap())
    )
}

#[tokio::test]
async fn a_jwt_with_its_seed_in_a_file_or_apart() {
    let (operator, system, account) = (
        KeyPair::new_operator(),
        KeyPair::new_account(),
        KeyPair::new_account(),
    );
    let limits = json!({
        "subs": -1, "data": -1, "payload": -1, "conn": -1,
        "disk_storage": -1, "streams": -1, "consumer": -1,
    });
    let server = server(&format!(
        "operator: {}\nsystem_account: {1}\nresolver: MEMORY\n\
         resolver_preload {{ {1}: {2}, {3}: {4} }}",
        jwt(
            &operator,
            &operator,
            json!({"type": "operator", "version": 2})
        ),
        system.public_key(),
        jwt(&operator, &system, json!({"type": "account", "version": 2})),
        account.public_key(),
        jwt(
            &operator,
            &account,
            json!({"type": "account", "version": 2, "limits": limits})
        ),
    ))
    .await;
    let (folder, user) = (TempDir::new().unwrap(), KeyPair::new_user());
    let seed = user.seed().unwrap();
    let user_jwt = |issuer: KeyPair, is_bearer: bool| {
        let claims = json!({
            "type": "user", "version": 2, "subs": -1, "data": -1, "payload": -1,
            "bearer_token": is_bearer,
        });
        jwt(&issuer, &user, claims)
    };
    let (token, bearer) = (
        user_jwt(account.clone(), false),
        user_jwt(account.clone(), true),
    );
    let log = works(server.url(), &[("NATS_JWT", &token), ("NATS_SEED", &seed)]).await;
    assert!(!log.contains(&seed) && !log.contains(&token));
    let seed_file = file(&folder, "seed", &seed);
    works(
        server.url(),
        &[("NATS_JWT", &token), ("NATS_NKEY", &seed_file)],
    )
    .await;
    works(server.url(), &[("NATS_JWT", &bearer)]).await;
    fails(
        server.url(),
        &[("NATS_JWT", &token)],
        "authorization violation",
    )
    .await;
    fails(server.url(), &[("NATS_JWT", SECRET)], "the JWT itself").await;
    let damaged = format!("SU{SECRET}");
    fails(
        server.url(),
        &[("NATS_JWT", &token), ("NATS_SEED", &damaged)],
        "is damaged",
    )
    .await;

    let creds = |issuer| {
        let token = user_jwt(issuer, false);
        let block =
            |name, text| format!("-----BEGIN {name}-----\n{text}\n------END {name}------\n");
        file(
            &folder,
            "creds",
            &(block("NATS USER JWT", &token) + &block("USER NKEY SEED", &seed)),
        )
    };
    assert!(
        !works(server.url(), &[("NATS_CREDS", &creds(account))])
            .await
            .contains(&seed)
    );
    // The file lacks its last line break, and its name has one.
    let text = std::fs::read_to_string(folder.path().join("creds")).unwrap();
    let unended = file(&folder, "unended", text.trim_end()) + "\n";
    works(server.url(), &[("NATS_CREDS", &unended)]).await;
    fails(
        server.url(),
        &[("NATS_CREDS", &creds(KeyPair::new_account()))],
        "authorization violation",
    )
    .await;
    fails(
        server.url(),
        &[("NATS_CREDS", &file(&folder, "junk", SECRET))],
        "does not hold a JWT",
    )
    .await;
}

/// The files of a new authority, of a certificate for loopback that it signed, and of that
/// certificate's key.
pub fn certificates(folder: &TempDir, name: &str) -> [String; 3] {
    let mut authority = rcgen::CertificateParams::default();
    authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    authority
        .distinguished_name
        .push(rcgen::DnType::CommonName, name);
    let authority =
        rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap())
            .unwrap();
    let key = rcgen::KeyPair::generate().unwrap();
    let leaf = rcgen::CertificateParams::new(["127.0.0.1".to_owned()])
        .unwrap()
        .signed_by(&key, &authority)
        .unwrap();
    [
        ("ca", authority.pem()),
        ("cert", leaf.pem()),
        ("key", key.serialize_pem()),
    ]
    .map(|(part, pem)| file(folder, &format!("{name}.{part}"), &pem))
}

#[tokio::test]
async fn tls_with_a_private_authority_and_mutual_tls() {
    let folder = TempDir::new().unwrap();
    let ([ca, cert, key], [other_ca, other_cert, other_key]) = (
        certificates(&folder, "ours"),
        certificates(&folder, "theirs"),
    );
    let tls = |verify| {
        format!(
            "tls {{ cert_file: {cert:?}, key_file: {key:?}, ca_file: {ca:?}, verify: {verify} }}"
        )
    };
    let one_way = server(&tls(false)).await;
    works(one_way.url(), &[("NATS_CA", &ca)]).await;
    fails(one_way.url(), &[("NATS_CA", &other_ca)], "UnknownIssuer").await;

    let mutual = server(&tls(true)).await;
    works(
        mutual.url(),
        &[("NATS_CA", &ca), ("NATS_CERT", &cert), ("NATS_KEY", &key)],
    )
    .await;
    fails(
        mutual.url(),
        &[
            ("NATS_CA", &ca),
            ("NATS_CERT", &other_cert),
            ("NATS_KEY", &other_key),
        ],
        "cannot connect",
    )
    .await;
}

#[tokio::test]
async fn a_list_of_servers_with_one_down() {
    let up = server("").await;
    works(&format!("127.0.0.1:{}, {}", free_port(), up.url()), &[]).await;
}

#[tokio::test]
async fn a_jetstream_domain_across_a_leaf_node() {
    let port = free_port();
    let hub = server(&format!(
        "server_name: hub\njetstream {{ domain: hub }}\nleafnodes {{ listen: 127.0.0.1:{port} }}"
    ))
    .await;
    let remote = format!(r#"leafnodes {{ remotes: [{{ url: "nats://127.0.0.1:{port}" }}] }}"#);
    let leaf = server(&format!(
        "server_name: leaf\njetstream {{ domain: leaf }}\n{remote}"
    ))
    .await;
    works(leaf.url(), &[("NATS_JS_DOMAIN", "hub")]).await;
    run(&mut command(&["audit", "--server", hub.url()]), "")
        .await
        .exits(0)
        .says("1 guess,");
    run(&mut command(&["audit", "--server", leaf.url()]), "")
        .await
        .exits(3)
        .says("stream not found");
}
