//! A backup is taken in mid-play, the server is destroyed, and play goes on after a restore.

use std::cell::Cell;

use fastrand::Rng;
use scoring_testbed::Series;

use super::Seed;
use super::rig::{Rig, Shape};
use super::service::{Fate, Service};

struct Scene {
    rig: Rig,
    service: Service,
    backup: String,
    _folder: tempfile::TempDir,
}

impl Scene {
    /// Plays until some games have paid, and some are open.
    async fn start(seed: &Seed) -> Self {
        let rig = Rig::start(Shape::single(Series::CURRENT)).await;
        let mut random = Rng::with_seed(seed.0);
        let mut service = Service::new(random.fork());
        for _ in 0..random.u8(4..7) {
            service.round(&rig.bus).await;
        }
        let folder = tempfile::tempdir().unwrap();
        Self {
            rig,
            service,
            backup: format!("{}/scoring.backup", folder.path().display()),
            _folder: folder,
        }
    }

    /// Returns what becomes of each game, and how many settlements the backup had.
    async fn restore_and_play_on(&mut self, flags: &[&str]) -> (Vec<Fate>, usize) {
        let Self { rig, service, .. } = self;
        rig.cut_workers_off();
        service.check_settlements(&rig.bus).await;
        rig.cut_power(|store| std::fs::remove_dir_all(store).unwrap())
            .await;
        let restore = [&["restore", &self.backup], flags].concat();
        rig.bus.cli(&restore, "").await.exits(0);
        service.note_loss(&rig.bus).await;
        let restored = rig.bus.count("SETTLEMENTS").await as usize;

        rig.let_workers_in();
        for _ in 0..3 {
            service.round(&rig.bus).await;
        }
        let fates = service.finish(&rig.bus).await;
        rig.bus.cli(&["audit"], "").await.exits(0);
        (fates, restored)
    }
}

#[tokio::test]
async fn games_that_went_on_after_the_backup_are_held() {
    let seed = Seed::choose();
    let mut scene = Scene::start(&seed).await;
    let (bus, is_done) = (&scene.rig.bus, Cell::new(false));
    let back_up = async {
        bus.cli(&["backup", &scene.backup], "").await.exits(0);
        is_done.set(true);
    };
    let play = async {
        while !is_done.get() {
            scene.service.round(bus).await;
        }
        // These pay games that the backup has as unsettled.
        for _ in 0..2 {
            scene.service.round(bus).await;
        }
    };
    tokio::join!(back_up, play);
    let old_games = scene.service.games.len();

    let (fates, restored) = scene.restore_and_play_on(&[]).await;
    let (old, new) = fates.split_at(old_games);
    let count = |fate: Fate| old.iter().filter(|&each| *each == fate).count();
    let (held, forgotten) = (count(Fate::held("restored")), count(Fate::Forgotten));
    // A game whose end is in the backup settles, even if its settlement had yet to be stored.
    let settled = count(Fate::Settled);
    assert!(settled >= restored);
    assert_eq!(settled + held + forgotten, old_games);
    assert!(restored > 0 && held > 0 && forgotten > 0);
    assert_eq!(new, vec![Fate::Settled; 3]);
}

#[tokio::test]
async fn resumed_games_all_pay_rightly() {
    let seed = Seed::choose();
    let mut scene = Scene::start(&seed).await;
    // The workers are still storing results, though nothing more is played.
    let backup = ["backup", &scene.backup];
    scene.rig.bus.cli(&backup, "").await.exits(0);
    let (fates, _) = scene.restore_and_play_on(&["--resume"]).await;
    assert_eq!(fates, vec![Fate::Settled; fates.len()]);
}
