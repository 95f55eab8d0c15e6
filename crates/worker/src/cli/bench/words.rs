//! A benchmark's figures, for people.

use crate::bench::age::{AgeFigures, AmongGames, Times};
use crate::bench::archiving::ArchivingFigures;
use crate::bench::backlog_wait::BacklogWaitFigures;
use crate::bench::board::BoardFigures;
use crate::bench::burst::BurstFigures;
use crate::bench::calls::CallsFigures;
use crate::bench::crowd::CrowdFigures;
use crate::bench::drain::DrainFigures;
use crate::bench::failover::FailoverFigures;
use crate::bench::feeds::FeedsFigures;
use crate::bench::paging::{Burst, PagingFigures};
use crate::bench::publish::PublishFigures;
use crate::bench::solve::SolveFigures;
use crate::cli::render::or_dash;

pub fn drain(figures: &DrainFigures) -> String {
    format!(
        "drain: {:.0} guesses a second\n  \
         {} µs of worker CPU each and {} of server CPU, {} MiB, {} redeliveries, shares {:?}",
        figures.per_second,
        rounded(figures.cpu_micros_per_guess),
        rounded(figures.server_cpu_micros_per_guess),
        rounded(figures.memory_mib),
        figures.redeliveries,
        figures.shares,
    )
}

pub fn calls(figures: &CallsFigures) -> String {
    let mut text = format!("calls: {} in flight", figures.in_flight);
    for (name, rate) in &figures.rates {
        text += &format!(
            "\n  {name}: {:.0} a second, {}",
            rate.per_second, rate.percentiles
        );
        if let Some(cpu) = &rate.cpu_micros_per_call {
            let (workers, servers) = (rounded(cpu.workers), rounded(cpu.servers));
            text += &format!("\n    {workers} µs of worker CPU each and {servers} of server CPU");
        }
    }
    text
}

pub fn burst(figures: &BurstFigures) -> String {
    format!(
        "burst: {} calls in {:.2} s, of which {} were refused; {} MiB",
        figures.calls,
        figures.seconds,
        figures.refused,
        rounded(figures.memory_mib),
    )
}

pub fn solve(SolveFigures { quiet, busy }: &SolveFigures) -> String {
    format!("solve: from a solution to its settlement\n  quiet: {quiet}\n  busy: {busy}")
}

pub fn crowd(figures: &CrowdFigures) -> String {
    let mut text = format!(
        "crowd: {} players\n  other games settle in {}",
        figures.players, figures.others
    );
    for (name, step) in &figures.steps {
        text += &format!(
            "\n  {name}: {:.1} s, {} MiB",
            step.seconds,
            rounded(step.memory_mib)
        );
    }
    text
}

pub fn among_games(figures: &AmongGames) -> String {
    let [fresh, open, settled] = figures.times.each_ref().map(times);
    format!(
        "games: {}\n  none: {fresh}\n  open: {open}\n  settled: {settled}",
        figures.games
    )
}

fn times(times: &Times) -> String {
    format!(
        "board {:.1} ms, history {:.1} ms, settlement {:.0} ms, status {:.0} ms, \
         a worker's start {:.0} ms, a takeover {:.0} ms",
        times.board,
        times.history,
        times.settlement,
        times.status,
        times.worker_start,
        times.takeover
    )
}

pub fn failover(figures: &FailoverFigures) -> String {
    format!(
        "failover: with the referee {}, play pauses for {:.3} s\n  \
         {} calls count once each, of which {} had to be sent again",
        figures.mishap, figures.pause_seconds, figures.calls, figures.resent
    )
}

pub fn board(figures: &BoardFigures) -> String {
    format!(
        "board: {} guesses, {} players, loaded at {:.0} a second, {} MiB\n  \
         top ten: {}\n  \
         around a player: {}",
        figures.guesses,
        figures.players,
        figures.rebuilt_per_second,
        rounded(figures.memory_mib),
        figures.top_ten,
        figures.around,
    )
}

pub fn backlog_wait(figures: &BacklogWaitFigures) -> String {
    let BacklogWaitFigures {
        backlog,
        first_call,
        call,
        published,
        ..
    } = figures;
    let game = if figures.in_same_game {
        "the same"
    } else {
        "another"
    };
    format!(
        "guess: behind {backlog} in {game} game\n  \
         the first call: {first_call}\n  \
         every call: {call}\n  \
         published: {published}"
    )
}

pub fn paging(name: &str, figures: &PagingFigures) -> String {
    let ([small, large], [in_small, in_large]) = (figures.sizes, &figures.pages);
    let mut text = format!(
        "{name}: a page of {large} takes {:.2} times one of {small}, and the first {:.2} s; {} MiB\n  \
         of {small}: {in_small}\n  \
         of {large}: {in_large}",
        in_large.p50 / in_small.p50,
        figures.cold_seconds,
        rounded(figures.memory_mib),
    );
    if let Some(Burst {
        calls,
        unavailable,
        seconds,
    }) = figures.burst
    {
        text += &format!("\n  {calls} at once: {seconds:.2} s, {unavailable} unavailable");
    }
    text
}

pub fn publish(figures: &PublishFigures) -> String {
    let way = if figures.is_batched {
        "in batches"
    } else {
        "one by one"
    };
    format!(
        "publish to result, {way}: {:.0} guesses a second",
        figures.per_second
    )
}

pub fn archiving(figures: &ArchivingFigures) -> String {
    let ArchivingFigures {
        without,
        with,
        seconds_behind,
    } = figures;
    format!(
        "archiving: the median latency is {:.2} times that without, and the last game is archived \
         {seconds_behind:.0} s after it has settled\n  \
         without: {without}\n  \
         with: {with}",
        with.p50 / without.p50
    )
}

pub fn age(figures: &AgeFigures) -> String {
    let kept = if figures.is_archived {
        "archived"
    } else {
        "not archived"
    };
    let mut text = format!(
        "age, {kept}: the server has {} MiB of memory, and all but the guesses take {:.1} MiB of disk",
        rounded(figures.memory_mib),
        figures.disk_mib
    );
    for (guesses, each) in figures.guesses.iter().zip(&figures.times) {
        text += &format!("\n  after {guesses}: {}", times(each));
    }
    text
}

fn rounded(figure: Option<f64>) -> String {
    or_dash(figure.map(|figure| format!("{figure:.1}")))
}

pub fn feeds(figures: &FeedsFigures) -> String {
    let seconds = |time: Option<f64>| time.map_or("unknown".to_owned(), |it| format!("{it:.2} s"));
    format!(
        "feeds, {} open: {:.1} boards each, {} messages on the bus, CPU {} in the server and {} in the worker",
        figures.feeds,
        figures.boards_per_feed,
        figures.bus_messages,
        seconds(figures.server_cpu_seconds),
        seconds(figures.worker_cpu_seconds),
    )
}
