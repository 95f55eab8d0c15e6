//! Backups onto a mounted bucket, which lacks much of what a disk can do. The kernel refuses those
//! system calls here as such a mount does, through a seccomp filter, which needs no privileges.

use std::fs;

use nix::libc::{self, c_int, c_long, sock_filter, sock_fprog};
use tokio::process::Command;

use super::Place;
use super::pause::Pause;
use crate::support::{Bus, command, isolated, run};

/// A system call, and the error that it gets.
type Refusal = (c_long, c_int);

/// What every bucket lacks: hard links, and a rename that refuses to replace.
const NO_LINKS: &[Refusal] = &[
    (libc::SYS_linkat, libc::EPERM),
    (libc::SYS_renameat2, libc::EINVAL),
];

/// The most that a bucket can lack. It takes new files, from their first byte to their last.
const WRITE_ONCE: &[Refusal] = &[
    (libc::SYS_linkat, libc::EPERM),
    (libc::SYS_renameat2, libc::ENOSYS),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rename, libc::ENOSYS),
    (libc::SYS_fchmod, libc::EPERM),
    (libc::SYS_fchmodat, libc::EPERM),
    (libc::SYS_fsync, libc::EINVAL),
    (libc::SYS_lseek, libc::ESPIPE),
    (libc::SYS_pwrite64, libc::EINVAL),
    (libc::SYS_ftruncate, libc::EPERM),
];

#[allow(unsafe_code, reason = "a filter cannot be installed without it")]
fn refusing(refusals: &[Refusal], mut command: Command) -> Command {
    let step = |code: u32, k: u32, jf| sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    // Load the call's number. Then, for each refusal, return its error or skip to the next.
    let mut steps = vec![step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0)];
    for &(call, error) in refusals {
        steps.push(step(libc::BPF_JMP | libc::BPF_JEQ, call as u32, 1));
        steps.push(step(
            libc::BPF_RET,
            libc::SECCOMP_RET_ERRNO | error as u32,
            0,
        ));
    }
    steps.push(step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0));
    let install = move || {
        let filter = sock_fprog {
            len: steps.len() as u16,
            filter: steps.as_mut_ptr(),
        };
        nix::sys::prctl::set_no_new_privs()?;
        let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
        // SAFETY: `filter` and its steps outlive the call.
        let status = unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const filter) };
        Ok(nix::errno::Errno::result(status).map(drop)?)
    };
    // SAFETY: `install` makes two system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(install) };
    command
}

async fn source() -> Bus {
    let bus = Bus::start().await;
    bus.cli(&["init"], "").await.exits(0);
    bus
}

async fn assert_whole(path: &str) {
    let verify = ["backup", "--verify", path];
    run(&mut command(&verify), "").await.exits(0);
}

#[tokio::test]
async fn a_backup_needs_no_links_no_rename_no_chmod_no_sync_and_no_seek() {
    let bus = source().await;
    for refusals in [NO_LINKS, WRITE_ONCE] {
        let place = Place::new();
        let backup = command(&["backup", &place.path, "--server", &bus.url]);
        let written = run(&mut refusing(refusals, backup), "").await.exits(0);
        assert_eq!(written.err, "");
        assert_whole(&place.path).await;
        assert_eq!(place.files().len(), 1);

        let mut link = refusing(refusals, isolated("ln"));
        link.env("LC_ALL", "C").arg(&place.path);
        let linked = run(link.arg(place.folder.path().join("link")), "").await;
        linked.exits(1).says("Operation not permitted");
    }
}

#[tokio::test]
async fn a_file_that_takes_the_name_meanwhile_stays_and_so_does_the_backup() {
    let bus = source().await;
    for refusals in [&[], NO_LINKS, WRITE_ONCE] {
        let place = Place::new();
        let pause = Pause::before(&bus, "SNAPSHOT.SCORING_GUESSES").await;
        let mut backup = refusing(refusals, command(&["backup", &place.path]));
        let mut backup = pause.start(&mut backup).await;
        fs::write(&place.path, "somebody else's").unwrap();
        assert_eq!(pause.exit_code(&mut backup).await, Some(3));

        assert_eq!(fs::read(&place.path).unwrap(), b"somebody else's");
        let kept = kept_as(&backup.log());
        assert!(kept.starts_with(&place.path), "{kept}");
        assert_whole(&kept).await;
        assert_eq!(place.files().len(), 2);
    }
}

#[tokio::test]
async fn a_backup_that_cannot_be_synced_fails_and_is_kept() {
    let (bus, place) = (source().await, Place::new());
    let backup = command(&["backup", &place.path, "--server", &bus.url]);
    let mut backup = refusing(&[(libc::SYS_fsync, libc::EIO)], backup);
    let failed = run(&mut backup, "").await.exits(3);
    assert!(!fs::exists(&place.path).unwrap());
    assert_whole(&kept_as(&failed.err)).await;
}

fn kept_as(error: &str) -> String {
    let (_, rest) = error.split_once("is kept as ").expect(error);
    rest.split_once(", ").expect(error).0.to_owned()
}
