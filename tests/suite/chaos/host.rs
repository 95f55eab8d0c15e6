//! Where a program runs: as a local process, or in a container whose image is made from the local
//! binary.
//!
//! Containers share the host's network, so all traffic stays on loopback and goes through the same
//! links.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex};

use nix::sys::signal::Signal;
use testcontainers::core::Mount;
use testcontainers::runners::AsyncRunner;
use testcontainers::{ContainerAsync, GenericImage, ImageExt};

use crate::support::{Worker, isolated};

/// Whether to use containers. `CHAOS_DOCKER=1` insists on them, and `0` does without.
pub static DOCKER: LazyLock<bool> = LazyLock::new(|| {
    let works = || {
        Command::new("docker")
            .arg("info")
            .output()
            .is_ok_and(|output| output.status.success())
    };
    let docker = match std::env::var("CHAOS_DOCKER").as_deref() {
        Ok("0") => false,
        Ok(_) => true,
        Err(_) => cfg!(target_os = "linux") && works(),
    };
    // Straight to the stream, which the test runner does not swallow.
    let place = if docker {
        "in containers"
    } else {
        "on local processes, without Docker"
    };
    std::io::stderr()
        .write_all(format!("the cluster scenarios run {place}\n").as_bytes())
        .unwrap();
    docker
});

pub struct Program {
    pub binary: PathBuf,
    pub arguments: Vec<String>,
    pub environment: Vec<(&'static str, &'static str)>,
    /// A folder that the program may read and write, under the same path in a container.
    pub folder: PathBuf,
    pub contained: bool,
}

enum Running {
    Process(Box<Worker>),
    Container(Box<ContainerAsync<GenericImage>>),
}

pub struct Host {
    program: Program,
    running: Option<Running>,
}

impl Host {
    pub async fn start(program: Program) -> Self {
        let mut host = Self {
            program,
            running: None,
        };
        host.restart().await;
        host
    }

    pub async fn restart(&mut self) {
        assert!(self.running.is_none(), "it is still running");
        let Program {
            binary,
            arguments,
            environment,
            folder,
            contained,
        } = &self.program;
        self.running = Some(if *contained {
            let (owner, path) = (folder.metadata().unwrap(), folder.to_str().unwrap());
            let mut request = GenericImage::new("scoring-chaos".to_owned(), image(binary))
                .with_entrypoint("/program")
                .with_cmd(arguments)
                .with_network("host")
                .with_user(format!("{}:{}", owner.uid(), owner.gid()))
                .with_mount(Mount::bind_mount(path, path));
            for &(name, value) in environment {
                request = request.with_env_var(name, value);
            }
            Running::Container(Box::new(request.start().await.expect("a container")))
        } else {
            Running::Process(
                Worker::spawn(
                    isolated(binary)
                        .args(arguments)
                        .envs(environment.iter().copied()),
                )
                .into(),
            )
        });
    }

    /// `kill -9`.
    pub async fn kill(&mut self) {
        match self.running.take().expect("it is running") {
            Running::Process(mut process) => {
                process.signal(Signal::SIGKILL);
                assert_eq!(process.exit().await.code(), None, "it had already exited");
            }
            Running::Container(container) => {
                assert!(
                    container.is_running().await.unwrap(),
                    "it had already exited"
                );
                container.rm().await.unwrap();
            }
        }
    }

    /// SIGTERM, and a wait for the exit.
    pub async fn stop(&mut self) {
        match self.running.take().expect("it is running") {
            Running::Process(mut process) => {
                process.signal(Signal::SIGTERM);
                process.exit().await;
            }
            Running::Container(container) => {
                container.stop_with_timeout(Some(30)).await.unwrap();
                container.rm().await.unwrap();
            }
        }
    }

    pub async fn freeze(&self, frozen: bool) {
        match self.running.as_ref().expect("it is running") {
            Running::Process(process) if frozen => process.freeze(),
            Running::Process(process) => process.signal(Signal::SIGCONT),
            Running::Container(container) if frozen => {
                // On a busy machine the kernel may be too slow for Docker, which then gives up.
                let is_paused = async || container.pause().await.is_ok();
                crate::support::until("the container is paused", is_paused).await;
            }
            Running::Container(container) => container.unpause().await.unwrap(),
        }
    }

    pub async fn log(&self) -> String {
        match self.running.as_ref().expect("it is running") {
            Running::Process(process) => process.log(),
            Running::Container(container) => {
                String::from_utf8_lossy(&container.stderr_to_vec().await.unwrap()).into()
            }
        }
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if let (Some(Running::Container(container)), true) =
            (&self.running, std::thread::panicking())
        {
            let log = Command::new("docker")
                .args(["logs", "--tail", "12", container.id()])
                .output()
                .unwrap();
            eprintln!(
                "--- end of a container's log\n{}",
                String::from_utf8_lossy(&log.stderr)
            );
        }
    }
}

/// Imports a binary and the libraries that it links to, and returns the image's tag. No registry is
/// involved.
pub fn image(binary: &Path) -> String {
    static IMPORTED: LazyLock<Mutex<HashMap<PathBuf, String>>> = LazyLock::new(Mutex::default);
    const IMPORT: &str = r#"
        cp "$1" program
        for library in $(ldd program | grep -o '/[^ ]*'); do cp --parents -L "$library" .; done
        chmod -R a+rX .
        previous=$(docker images -q "$2")
        tar -c . | docker import - "$2"
        [ -z "$previous" ] || docker rmi "$previous" || true"#;
    let import = || {
        let mut hasher = DefaultHasher::new();
        (binary, env!("CARGO_MANIFEST_DIR")).hash(&mut hasher);
        let (tag, root) = (
            format!("{:x}", hasher.finish()),
            tempfile::tempdir().unwrap(),
        );
        let mut script = Command::new("sh");
        script
            .args(["-ec", IMPORT, "import"])
            .arg(binary)
            .arg(format!("scoring-chaos:{tag}"))
            .current_dir(&root);
        let output = script.output().unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        tag
    };
    IMPORTED
        .lock()
        .unwrap()
        .entry(binary.to_owned())
        .or_insert_with(import)
        .clone()
}
