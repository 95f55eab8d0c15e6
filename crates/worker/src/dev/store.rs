//! The folder that `--data` names.

use std::fs::{self, File, TryLockError};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

/// The file that marks a folder as `worker dev`'s. It holds [`WITH_ROLES`] or [`WITHOUT_ROLES`].
const MARKER: &str = "worker-dev";
const WITH_ROLES: &str = "with --roles";
const WITHOUT_ROLES: &str = "without --roles";

/// A folder that no other `worker dev` uses while this lives.
pub struct DataFolder {
    pub folder: PathBuf,
    _lock: File,
}

impl DataFolder {
    pub fn claim(folder: &Path, has_roles: bool) -> Result<Self> {
        // Other commands take `-` for a pipe. Here it would create a folder named `-` that holds
        // every secret.
        ensure!(folder != "-", "it takes a folder, and cannot be a pipe");
        fs::create_dir_all(folder)?;
        let path = folder.join(MARKER);
        // Two servers on one store would wreck it, and nats-server takes no lock.
        ensure!(
            path.exists() || !folder.join("jetstream").exists(),
            "it holds another server's store; name a new folder"
        );
        let mut options = File::options();
        let mut marker = options.read(true).append(true).create(true).open(path)?;
        match marker.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("another `worker dev` is using it"),
            other => other?,
        }

        // `--roles` puts the streams in another account, so switching it would hide the stored
        // data.
        let wanted = if has_roles { WITH_ROLES } else { WITHOUT_ROLES };
        let mut made = String::new();
        marker.read_to_string(&mut made)?;
        match made.trim() {
            "" => writeln!(marker, "{wanted}")?,
            made if made == wanted => {}
            _ if has_roles => bail!("it was made {WITHOUT_ROLES}, and opens only so"),
            _ => bail!("it was made {WITH_ROLES}, and opens only so"),
        }
        Ok(Self {
            folder: fs::canonicalize(folder)?,
            _lock: marker,
        })
    }
}
