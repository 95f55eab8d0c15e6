//! The commands that people and scripts use.

use serde_json::json;

use crate::support::{Bus, Worker, command, guess, run};

#[tokio::test]
async fn score_works_offline_from_flags_and_files() {
    let score = async |arguments: &[&str], input: &str| {
        run(command(&["score"]).args(arguments), input).await
    };
    score(&["--secret", "🍎🍌🍇🍓🍒🍑", "--guess", "🍌🍎🍇🍓🍒🍑"], "")
        .await
        .exits(0)
        .says("560/600 93%");
    let wordle = [
        "--rules",
        "distance-wordle",
        "--number-values",
        "6",
        "--secret",
        "1,3,5,4",
        "--guess",
        "1,4,3,0",
    ];
    score(&wordle, "").await.exits(0).says("feedback 0 2 1 4");

    let (a, b) = (guess("a", "BACDEF"), guess("b", "AAAAAA"));
    for input in [
        format!("{a}\n{b}\n"),
        format!("{:#}", json!([a, b])),
        format!("{a:#}{b:#}"),
    ] {
        let lines = score(&["--json"], &input).await.exits(0).lines();
        assert_eq!(
            lines.iter().map(|line| &line["total"]).collect::<Vec<_>>(),
            [560, 300]
        );
    }
    score(&[], &format!("{a}\n{{\"id\":\n{b}"))
        .await
        .exits(1)
        .says("stdin:2: message is not JSON")
        .says("300/600");
    score(&[], " \n")
        .await
        .exits(2)
        .says("stdin holds no guesses");
    assert!(
        !score(&[&a.to_string()], "")
            .await
            .exits(2)
            .says("not in an argument")
            .err
            .contains("ABCDEF")
    );
    score(&["no-such-file"], "")
        .await
        .exits(2)
        .says("cannot read no-such-file");
}

#[tokio::test]
async fn a_players_name_cannot_steer_the_terminal() {
    let arguments = [
        "score",
        "--secret",
        "ABCDEF",
        "--guess",
        "ABCDEF",
        "--player",
        "\x1b[2J\u{202e}\n",
    ];
    run(&mut command(&arguments), "")
        .await
        .exits(0)
        .says(r"\u{1b}[2J\u{202e}\n");
}

#[tokio::test]
async fn submit_answers_every_line_in_order_and_result_finds_it() {
    let bus = Bus::start().await;
    bus.cli(&["submit"], "{}")
        .await
        .exits(3)
        .says("has a worker run in namespace scoring?");
    let mut worker = bus.worker(&[]).await;
    let mut input: String = (0..600)
        .map(|n| format!("{}\n", guess(&format!("g{n}"), "BACDEF")))
        .collect();
    input += &format!(
        "junk\n{}\n{}\n",
        json!({"padding": "x".repeat(2 << 20)}),
        guess("g0", "ABCDEF")
    );
    for _ in 0..2 {
        let lines = bus
            .cli(&["submit", "--json"], &input)
            .await
            .exits(1)
            .lines();
        assert!((0..600).all(|n| lines[n]["id"] == format!("g{n}") && lines[n]["total"] == 560));
        assert_eq!(
            lines[600..]
                .iter()
                .map(|line| &line["code"])
                .collect::<Vec<_>>(),
            ["malformed", "too_large", "id_conflict"]
        );
    }
    worker.stop().await;
    bus.cli(&["result", "g0"], "")
        .await
        .exits(0)
        .says("560/600");
    bus.cli(&["result", "nobody"], "")
        .await
        .exits(1)
        .says("no outcome is stored");
    bus.cli(&["result", "a.b"], "")
        .await
        .exits(2)
        .says("position 2");
    bus.cli(
        &["submit", "--timeout", "1s"],
        &guess("late", "ABCDEF").to_string(),
    )
    .await
    .exits(3)
    .says("is a worker running?");
}

#[tokio::test]
async fn demo_counts_each_guess_once_and_cleans_up() {
    let scratch = tempfile::tempdir().unwrap();
    let ran = run(
        command(&["demo"])
            .env("TMPDIR", scratch.path())
            .current_dir(scratch.path()),
        "",
    )
    .await
    .exits(0);
    ran.says("id_conflict")
        .says("8 guesses published, 4 results stored, 2 rejections")
        .says("held: review")
        .says("would pay: bot 1000")
        .says("disqualified: bot (not a person)")
        .says("void: cancelled (the pool is a typo)");
    assert_eq!(std::fs::read_dir(scratch.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn dev_serves_until_it_is_stopped() {
    let mut dev = Worker::spawn(&mut command(&["dev", "--port", "0"]));
    dev.logs("Ctrl-C").await;
    let log = dev.log();
    let url = log
        .split([' ', ','])
        .find(|word| word.starts_with("nats://"))
        .unwrap();
    let submit = [
        "submit", "--server", url, "--secret", "ABCDEF", "--guess", "ABCDEF",
    ];
    run(&mut command(&submit), "").await.exits(0).says("solved");
    dev.stop().await;
    run(&mut command(&submit), "")
        .await
        .exits(3)
        .says("cannot connect");
}

#[tokio::test]
async fn bench_measures_and_leaves_nothing_behind() {
    let bus = Bus::start().await;
    let small = ["bench", "--json", "--guesses", "1000", "--server", &bus.url];
    let all = [
        "--measure",
        "drain,latency,board",
        "--kind",
        "games",
        "--rate",
        "50",
        "--duration",
        "1s",
        "--workers",
        "2",
    ];
    let lines = run(command(&small).args(all), "").await.exits(0).lines();
    assert!(
        lines[0]["drain"]["per_second"].as_f64() > Some(0.0)
            && lines[1]["latency"]["p99"].as_f64() > Some(0.0)
    );
    assert_eq!(lines[3]["board"]["players"], 100);

    let api = ["--measure", "guess,history,list", "--games", "1000"];
    let lines = run(command(&small).args(api), "").await.exits(0).lines();
    assert!(lines[1]["guess"]["call"]["p50"].as_f64() > Some(0.0));
    assert_eq!(lines[2]["history"]["burst"]["unavailable"], 0);
    assert_eq!(lines[3]["list"]["sizes"], json!([1000, 1000]));

    let play = [
        "--measure",
        "calls,failover",
        "--in-flight",
        "8",
        "--duration",
        "200ms",
        "--players",
        "2",
    ];
    let lines = run(command(&small).args(play), "").await.exits(0).lines();
    assert!(lines[0]["calls"]["rates"]["guess"]["per_second"].as_f64() > Some(0.0));
    assert!(lines[0]["calls"]["rates"]["board"]["per_second"].as_f64() > Some(0.0));
    for (line, mishap) in lines[1..].iter().zip(["killed", "frozen", "stopped"]) {
        assert_eq!(line["failover"]["mishap"], mishap);
        assert!(line["failover"]["pause_seconds"].as_f64() > Some(0.0));
    }
    assert_eq!(lines.len(), 4);

    let others = "--measure calls --in-flight 32 --duration 100ms --rooms 3 --code wordle \
                  --no-subjects --calls around,history,result,get,list,mixed";
    let ran = run(command(&small).args(others.split_whitespace()), "").await;
    let rates = ran.exits(0).lines()[0]["calls"]["rates"].clone();
    assert_eq!(rates.as_object().unwrap().len(), 6, "{rates}");

    let costs = [
        "--measure",
        "publish,archiving,drain",
        "--kind",
        "some-duplicates",
        "--duration",
        "1s",
    ];
    let lines = run(command(&small).args(costs), "").await.exits(0).lines();
    assert_eq!(lines[1]["publish"]["is_batched"], true);
    assert!(lines[2]["archiving"]["with"]["p99"].as_f64() > Some(0.0));
    run(command(&small).args(["--measure", "age"]), "")
        .await
        .exits(2);
    let calls_to_a_baseline = ["--measure", "calls", "--", "true"];
    let ran = run(command(&small).args(calls_to_a_baseline), "").await;
    ran.exits(2).says("--worker");

    // A contender that does not do the work gets no figure.
    let ran = run(
        command(&small).args(["--measure", "drain", "--", "true"]),
        "",
    )
    .await
    .exits(3)
    .says("a worker exited");
    assert_eq!(
        (
            ran.out.as_str(),
            &bus.api("INFO", serde_json::Value::Null).await["streams"]
        ),
        ("", &json!(0))
    );
}
