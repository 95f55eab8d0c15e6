//! Runs look-ups, a few at a time and each for a limited time.
//!
//! Each gets a thread, as reading a large game would hold up the one that answers the probes.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use scoring_client::Stream;
use tokio::runtime::Handle;
use tokio::sync::{Mutex, Semaphore, oneshot};
use tokio::time::timeout;

use super::context::Context;
use scoring_service::broker::connection::Connection;
use scoring_service::broker::fault::Fault;
use scoring_service::broker::inspect;
use scoring_service::broker::link::JetStream;
use crate::status::monitor::read_losses;
use crate::status::snapshot::Loss;

const AT_ONCE: usize = 4;

/// This includes the wait for a turn.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Runner {
    turns: Semaphore,
    contexts: Arc<Contexts>,
}

impl Runner {
    /// It does not connect until somebody opens the page.
    pub fn new(connection: Connection) -> Self {
        let kept = Mutex::default();
        Self {
            turns: Semaphore::new(AT_ONCE),
            contexts: Arc::new(Contexts { connection, kept }),
        }
    }

    /// The job stops when this future is dropped, as it is when the browser leaves.
    pub async fn run<T: Send + 'static>(
        &self,
        job: impl AsyncFnOnce(&Context) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let in_turn = async {
            let _turn = self.turns.acquire().await?;
            let (reply, answer) = oneshot::channel();
            let contexts = self.contexts.clone();
            let thread = move || Handle::current().block_on(work(&contexts, job, reply));
            tokio::task::spawn_blocking(thread);
            answer.await.context("the look-up was stopped")?
        };
        let answer = timeout(PATIENCE, in_turn).await.ok();
        answer.with_context(|| format!("no answer came within {PATIENCE:?}; try again"))?
    }
}

async fn work<T>(
    contexts: &Contexts,
    job: impl AsyncFnOnce(&Context) -> Result<T>,
    mut reply: oneshot::Sender<Result<T>>,
) {
    let answer = async { job(&*contexts.current().await?).await };
    tokio::select! {
        biased;
        () = reply.closed() => {}
        answer = answer => drop(reply.send(answer)),
    }
}

/// Keeps one context for as long as what it has read still holds.
struct Contexts {
    connection: Connection,
    kept: Mutex<Option<(Arc<Context>, Landmarks)>>,
}

impl Contexts {
    async fn current(&self) -> Result<Arc<Context>> {
        let mut kept = self.kept.lock().await;
        if let Some((context, before)) = &mut *kept
            && let Ok(now) = Landmarks::read(&context.js).await
            && now.follow(before)
        {
            *before = now;
            return Ok(context.clone());
        }
        *kept = None;
        let context = Arc::new(Context::open(&self.connection).await?);
        let landmarks = Landmarks::read(&context.js).await?;
        *kept = Some((context.clone(), landmarks));
        Ok(context)
    }
}

/// What shows that a stream has gone back, and so gives its sequences out again.
struct Landmarks {
    losses: Vec<Loss>,
    end_of_bucket: u64,
}

impl Landmarks {
    async fn read(js: &JetStream) -> Result<Self, Fault> {
        Ok(Self {
            losses: read_losses(js).await?,
            end_of_bucket: inspect::position(js, Stream::Games).await?,
        })
    }

    fn follow(&self, before: &Self) -> bool {
        self.losses == before.losses && self.end_of_bucket >= before.end_of_bucket
    }
}
