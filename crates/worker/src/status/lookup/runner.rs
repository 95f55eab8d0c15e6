//! Runs what the page asks for, on a thread of its own.
//!
//! Loading a large game there holds up neither play nor the probes. Nothing is connected or kept in
//! memory while nobody has the page open.

use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use scoring_service::broker::connection::Connection;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::context::Context;
use crate::status::snapshot::Status;

const LOOKUPS_AT_ONCE: usize = 4;

/// This includes the wait for a turn.
const PATIENCE: Duration = Duration::from_secs(30);

/// The context is dropped once it has not been used for this long.
const KEPT_FOR: Duration = Duration::from_secs(30);

const QUEUE: usize = 256;

/// It is given the context, or the reason why there is none.
type Job = Box<dyn FnOnce(Result<Rc<Context>>) -> LocalBoxFuture<'static, ()> + Send>;

pub struct Runner {
    jobs: mpsc::Sender<Job>,
    turns: Semaphore,
}

impl Runner {
    /// The thread ends when the runner is dropped.
    pub fn start(connection: Connection) -> io::Result<Self> {
        let (jobs, queue) = mpsc::channel(QUEUE);
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let thread = std::thread::Builder::new().name("page".to_owned());
        thread.spawn(move || runtime.block_on(work(&connection, queue)))?;
        let turns = Semaphore::new(LOOKUPS_AT_ONCE);
        Ok(Self { jobs, turns })
    }

    /// Runs a look-up in its turn, on games that include every decision so far.
    pub async fn look_up<T: Send + 'static>(
        &self,
        lookup: impl AsyncFnOnce(&Context) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let job = async move |context: &Context| {
            context.replica.catch_up().await?;
            lookup(context).await
        };
        patiently(async {
            let _turn = self.turns.acquire().await?;
            self.run(job).await
        })
        .await
    }

    /// This needs no turn, as all who wait share one reading.
    pub async fn status(&self) -> Result<Status> {
        patiently(self.run(async |context: &Context| context.status().await)).await
    }

    /// The job stops when this future is dropped, as it is when the browser leaves.
    async fn run<T: Send + 'static>(
        &self,
        job: impl AsyncFnOnce(&Context) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (mut reply, answer) = oneshot::channel();
        let job: Job = Box::new(move |context| {
            let answer = async move { job(&*context?).await };
            let send = async move {
                tokio::select! {
                    biased;
                    () = reply.closed() => {}
                    answer = answer => drop(reply.send(answer)),
                }
            };
            send.boxed_local()
        });
        // If this fails, the job is dropped, and so there is no answer.
        let _ = self.jobs.send(job).await;
        answer.await.context("the look-up was stopped; try again")?
    }
}

async fn patiently<T>(answer: impl Future<Output = Result<T>>) -> Result<T> {
    let answer = timeout(PATIENCE, answer).await.ok();
    answer.with_context(|| format!("no answer came within {PATIENCE:?}; try again"))?
}

async fn work(connection: &Connection, mut queue: mpsc::Receiver<Job>) {
    while let Some(first) = queue.recv().await {
        match Context::open(connection).await {
            Ok(context) => work_in(Rc::new(context), first, &mut queue).await,
            Err(error) => {
                let others = std::iter::from_fn(|| queue.try_recv().ok());
                for job in std::iter::once(first).chain(others) {
                    job(Err(anyhow!("{error:#}"))).await;
                }
            }
        }
    }
}

/// Runs jobs side by side, until none has come for a while or the context has failed.
async fn work_in(context: Rc<Context>, first: Job, queue: &mut mpsc::Receiver<Job>) {
    let mut keeping_up = pin!(context.keep_up());
    let mut running = FuturesUnordered::from_iter([first(Ok(context.clone()))]);
    loop {
        tokio::select! {
            biased;
            Err(fault) = &mut keeping_up => return warn!("the page starts again: {fault}"),
            Some(()) = running.next() => {}
            job = queue.recv() => match job {
                Some(job) => running.push(job(Ok(context.clone()))),
                None => return,
            },
            () = sleep(KEPT_FOR), if running.is_empty() => return,
        }
    }
}
