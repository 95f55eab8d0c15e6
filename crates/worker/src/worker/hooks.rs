//! What the `worker` command adds to each session: the migration, and answers for `worker status`.

use std::convert::Infallible;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use scoring_service::broker::fault::{BrokerFault, SessionError};
use scoring_service::broker::link::JetStream;
use scoring_service::broker::side::Dialer;
use scoring_service::replica::Replica;
use scoring_service::setup::provision::CreateOptions;
use scoring_service::worker::SessionHooks;

use crate::migrate;
use crate::status::relay;

pub struct CommandHooks {
    pub wanted: CreateOptions,
}

impl SessionHooks for CommandHooks {
    fn prepare<'a>(
        &'a self,
        js: &'a JetStream,
        dialer: &'a Dialer,
    ) -> LocalBoxFuture<'a, Result<(), SessionError>> {
        Box::pin(migrate::run(js, dialer, self.wanted))
    }

    fn beside<'a>(
        &'a self,
        replica: &'a Rc<Replica>,
    ) -> LocalBoxFuture<'a, Result<Infallible, BrokerFault>> {
        let tidy_up = async {
            migrate::tidy_up(&replica.js).await;
            std::future::pending().await
        };
        Box::pin(async {
            tokio::select! {
                failed = relay::answer(replica) => failed,
                never = tidy_up => never,
            }
        })
    }
}
