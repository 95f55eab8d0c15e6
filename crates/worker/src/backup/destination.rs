//! Where a backup goes: into a new file, or into standard output or another pipe.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempPath;
use tracing::warn;

use super::writer::{ArchiveWriter, OWNER_ONLY};

/// Dropping it removes an unfinished file.
pub struct Destination {
    file: File,
    /// `None` for standard output or a pipe.
    names: Option<FileNames>,
}

/// A backup file has a temporary name until it is complete and synced.
struct FileNames {
    unfinished: TempPath,
    wanted: PathBuf,
}

impl Destination {
    pub fn is_standard_output(path: &Path) -> bool {
        matches!(path.to_str(), Some("-" | "/dev/stdout"))
    }

    pub fn open(path: &Path) -> Result<Self> {
        if Self::is_standard_output(path) {
            return Self::stream(io::stdout().as_fd().try_clone_to_owned()?.into());
        }
        if fs::metadata(path).is_ok_and(|found| found.file_type().is_fifo()) {
            return Self::stream(File::options().write(true).open(path)?);
        }
        match path.symlink_metadata() {
            Ok(_) => bail!("it exists, and a backup never overwrites; choose another name"),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error.into()),
        }
        let is_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
        ensure!(!is_folder, "it names a folder; add a name for the file");
        // `tempfile` creates the file readable by its owner only.
        let temporary = tempfile::Builder::new()
            .prefix(".unfinished-backup-")
            .tempfile_in(folder_of(path))?;
        let (file, unfinished) = temporary.into_parts();
        let wanted = path.to_owned();
        let names = Some(FileNames { unfinished, wanted });
        Ok(Self { file, names })
    }

    fn stream(file: File) -> Result<Self> {
        ensure!(
            !file.is_terminal(),
            "it is a terminal; redirect it to a file or a pipe, and give docker or kubectl no -t"
        );
        let found = file.metadata()?;
        let logs = File::from(io::stderr().as_fd().try_clone_to_owned()?).metadata()?;
        ensure!(
            (found.dev(), found.ino()) != (logs.dev(), logs.ino()),
            "standard error goes there too, and a log line would damage the backup; drop 2>&1"
        );
        if found.is_file() {
            ensure!(
                found.len() == 0,
                "it is a file that is not empty, and a backup needs one of its own; use > and not >>"
            );
            // A shell's redirection creates a world-readable file. Failure is ignored, as not every
            // file system has modes.
            let _ = file.set_permissions(Permissions::from_mode(OWNER_ONLY));
        }
        Ok(Self { file, names: None })
    }

    pub fn is_stream(&self) -> bool {
        self.names.is_none()
    }

    pub fn writer(&self) -> io::Result<ArchiveWriter> {
        Ok(ArchiveWriter::new(self.file.try_clone()?))
    }

    /// Syncs a complete backup, and gives the file its final name. The backup is kept even if this
    /// fails.
    pub fn finish(self) -> Result<()> {
        let Some(FileNames { unfinished, wanted }) = self.names else {
            return sync_and_close(self.file).context("cannot write the backup");
        };
        let finished = unfinished.keep()?;
        let named = sync_and_close(self.file).and_then(|()| move_to_new(&finished, &wanted));
        let Err(error) = named else {
            return Ok(());
        };
        // People and scripts delete files that are called unfinished, so it gets a better name if
        // it can.
        let mut kept = wanted.with_added_extension(format!("{:08x}", fastrand::u32(..)));
        if move_to_new(&finished, &kept).is_err() {
            kept = finished;
        }
        bail!(
            "cannot write {}: {error}; the backup is kept as {}, so verify that and move it",
            wanted.display(),
            kept.display()
        )
    }
}

/// Moves a file without overwriting another. If this fails, the file is still where it was.
fn move_to_new(from: &Path, to: &Path) -> io::Result<()> {
    let mut source = TempPath::try_from_path(from)?;
    source.disable_cleanup(true);
    match source.persist_noclobber(to).map_err(|failed| failed.error) {
        Ok(()) => sync_folder(to),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => return Err(error),
        // `persist_noclobber` needs hard links, or a rename that refuses to replace. A mounted
        // bucket has neither, and its plain rename, if it has one, would overwrite.
        Err(_) => {
            copy_to_new(from, to)?;
            sync_folder(to);
            if let Err(error) = fs::remove_file(from) {
                warn!("cannot remove the spare copy {}: {error}", from.display());
            }
        }
    }
    Ok(())
}

fn copy_to_new(from: &Path, to: &Path) -> io::Result<()> {
    let mut source = File::open(from)?;
    let mut options = File::options();
    let mut copy = options
        .write(true)
        .create_new(true)
        .mode(OWNER_ONLY)
        .open(to)?;
    let copied = io::copy(&mut source, &mut copy).and_then(|_| sync_and_close(copy));
    if copied.is_err() {
        // Half a copy must not pass for the backup.
        let _ = fs::remove_file(to);
    }
    copied
}

/// A mounted bucket may upload a file only when it is closed, and dropping it would hide a failure.
fn sync_and_close(file: File) -> io::Result<()> {
    sync_if_supported(&file)?;
    Ok(nix::unistd::close(file)?)
}

/// Syncs the folder that contains `file`, or a power loss could undo the file's new name.
fn sync_folder(file: &Path) {
    let synced = File::open(folder_of(file)).and_then(|folder| sync_if_supported(&folder));
    if let Err(error) = synced {
        warn!("cannot sync the folder of {}: {error}", file.display());
    }
}

/// Pipes and some mounts have nothing to sync, and say so with an error.
fn sync_if_supported(file: &File) -> io::Result<()> {
    file.sync_all().or_else(|error| match error.kind() {
        ErrorKind::InvalidInput | ErrorKind::Unsupported => Ok(()),
        _ => Err(error),
    })
}

fn folder_of(path: &Path) -> &Path {
    let parent = path.parent().filter(|folder| *folder != Path::new(""));
    parent.unwrap_or(Path::new("."))
}
