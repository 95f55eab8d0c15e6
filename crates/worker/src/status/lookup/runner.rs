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

/// The time limit for a look-up, including its wait for a permit.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(30);

/// The context is dropped once it has not been used for this long.
const KEPT_FOR: Duration = Duration::from_secs(30);

const QUEUE: usize = 256;

/// A job is given the context, or the error from opening it.
type LookupJob = Box<dyn FnOnce(Result<Rc<Context>>) -> LocalBoxFuture<'static, ()> + Send>;

pub struct LookupRunner {
    jobs: mpsc::Sender<LookupJob>,
    permits: Semaphore,
}

impl LookupRunner {
    /// The thread ends when the runner is dropped.
    pub fn start(connection: Connection) -> io::Result<Self> {
        let (jobs, queue) = mpsc::channel(QUEUE);
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let thread = std::thread::Builder::new().name("page".to_owned());
        thread.spawn(move || runtime.block_on(work(&connection, queue)))?;
        let permits = Semaphore::new(LOOKUPS_AT_ONCE);
        Ok(Self { jobs, permits })
    }

    /// Runs a look-up once a permit is free, and the replica has caught up with the journal.
    pub async fn look_up<T: Send + 'static>(
        &self,
        lookup: impl AsyncFnOnce(&Context) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let job = async move |context: &Context| {
            context.replica.catch_up().await?;
            lookup(context).await
        };
        with_timeout(async {
            let _permit = self.permits.acquire().await?;
            self.run(job).await
        })
        .await
    }

    /// Takes no permit, as concurrent callers share one status.
    pub async fn status(&self) -> Result<Status> {
        with_timeout(self.run(async |context: &Context| context.status().await)).await
    }

    /// The job stops when this future is dropped, as it is when the browser leaves.
    async fn run<T: Send + 'static>(
        &self,
        job: impl AsyncFnOnce(&Context) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (mut reply, answer) = oneshot::channel();
        let job: LookupJob = Box::new(move |context| {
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
        // A failed send drops the job and its `reply`, which the next line reports.
        let _ = self.jobs.send(job).await;
        answer.await.context("the look-up was stopped; try again")?
    }
}

async fn with_timeout<T>(answer: impl Future<Output = Result<T>>) -> Result<T> {
    let answer = timeout(LOOKUP_TIMEOUT, answer).await.ok();
    answer.with_context(|| format!("no answer came within {LOOKUP_TIMEOUT:?}; try again"))?
}

async fn work(connection: &Connection, mut queue: mpsc::Receiver<LookupJob>) {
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
async fn work_in(context: Rc<Context>, first: LookupJob, queue: &mut mpsc::Receiver<LookupJob>) {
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
