//! Exports a span per guess, if the standard variables ask for it.

use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context as _, Result};
use opentelemetry::trace::{
    Span as _, SpanContext, SpanKind, Status, TraceContextExt, TraceFlags, TraceState, Tracer,
    TracerProvider,
};
use opentelemetry::{Context, KeyValue};
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};
use scoring_client::{CONSUMER, Namespace, Stream};

use super::metrics::Handled;
use crate::broker::origin::OutcomeSource;
use crate::broker::trace_parent::TraceParent;

/// A collector that is down must not hold up a worker that is stopping.
const EXPORT_TIMEOUT: Duration = Duration::from_secs(2);

static TRACER: OnceLock<SdkTracer> = OnceLock::new();

pub struct Span(Box<opentelemetry_sdk::trace::Span>);

impl Span {
    /// Starts a span, if spans are exported. The span replaces the sender's in `source`, so that
    /// the outcome's `traceparent` header points to it. `size` is that of the guess's body.
    pub fn start(source: &mut OutcomeSource, names: &Namespace, size: usize) -> Option<Self> {
        let tracer = TRACER.get()?;
        let origin = &mut source.origin;
        let parent = match origin.trace {
            Some(parent) => {
                let state = source.trace_state.as_ref();
                let state = state.and_then(|state| state.as_str().parse().ok());
                remote_context(parent, state.unwrap_or_default())
            }
            None => Context::new(),
        };
        let attributes = [
            KeyValue::new("messaging.system", "nats"),
            KeyValue::new("messaging.operation.name", "process"),
            KeyValue::new("messaging.operation.type", "process"),
            // Without the subject's tail, which is the publisher's own text.
            KeyValue::new(
                "messaging.destination.name",
                names.root(Stream::Guesses).to_owned(),
            ),
            KeyValue::new("messaging.consumer.group.name", CONSUMER),
            KeyValue::new("messaging.message.id", origin.sequence.to_string()),
            KeyValue::new("messaging.message.body.size", size as i64),
            KeyValue::new("scoring.sequence", origin.sequence as i64),
        ];
        let builder = tracer
            .span_builder("process guess")
            .with_kind(SpanKind::Consumer)
            .with_attributes(attributes);
        let span = builder.start_with_context(tracer, &parent);
        let own = span.span_context();
        origin.trace = Some(TraceParent {
            trace: own.trace_id().to_bytes(),
            span: own.span_id().to_bytes(),
            flags: [own.trace_flags().to_u8()],
        });
        Some(Self(span.into()))
    }

    pub fn end(mut self, handled: Handled) {
        let outcome = match handled {
            Handled::Scored => "scored".to_owned(),
            Handled::Duplicate => "duplicate".to_owned(),
            Handled::Rejected(code) => code.to_string(),
        };
        self.0
            .set_attribute(KeyValue::new("scoring.outcome", outcome));
    }

    /// Ends the span as failed, for a guess that needs an unreadable record. A rejection is not a
    /// failure.
    pub fn fail(mut self) {
        self.0
            .set_attribute(KeyValue::new("error.type", "unreadable_record"));
        self.0.set_status(Status::error(
            "a record that the guess needs cannot be read",
        ));
    }
}

fn remote_context(parent: TraceParent, state: TraceState) -> Context {
    let is_remote = true;
    Context::new().with_remote_span_context(SpanContext::new(
        u128::from_be_bytes(parent.trace).into(),
        u64::from_be_bytes(parent.span).into(),
        TraceFlags::new(parent.flags[0]),
        is_remote,
        state,
    ))
}

/// Exports spans until it is dropped.
pub struct Export(SdkTracerProvider);

impl Export {
    /// Starts only if the standard variables ask for it.
    pub fn from_environment() -> Result<Option<Self>> {
        if !is_export_wanted() {
            return Ok(None);
        }
        let protocol = setting("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL")
            .or(setting("OTEL_EXPORTER_OTLP_PROTOCOL"));
        if protocol.is_some_and(|name| name != "http/protobuf") {
            tracing::warn!(
                "traces are not exported: only the OTLP protocol http/protobuf is built in"
            );
            return Ok(None);
        }
        let agent = super::https::agent(EXPORT_TIMEOUT);
        let exporter = SpanExporter::builder()
            .with_http()
            .with_http_client(BlockingHttpClient(agent))
            .build();
        // The exporter's own error quotes the endpoint, which may hold a credential.
        let exporter = exporter
            .ok()
            .context("the OTEL_EXPORTER_OTLP_… settings are not valid")?;
        let provider = SdkTracerProvider::builder()
            .with_resource(resource())
            .with_batch_exporter(exporter)
            .build();
        TRACER.get_or_init(|| provider.tracer("scoring-worker"));
        Ok(Some(Self(provider)))
    }
}

/// An empty variable counts as one that is not set.
fn setting(variable: &str) -> Option<String> {
    std::env::var(variable)
        .ok()
        .filter(|value| !value.is_empty())
}

fn is_export_wanted() -> bool {
    if setting("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return false;
    }
    if let Some(exporters) = setting("OTEL_TRACES_EXPORTER") {
        return exporters.contains("otlp");
    }
    setting("OTEL_EXPORTER_OTLP_ENDPOINT").is_some()
        || setting("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").is_some()
}

/// Names the service, unless the operator has.
fn resource() -> Resource {
    let attributes = setting("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default();
    let mut resource = Resource::builder();
    if setting("OTEL_SERVICE_NAME").is_none() && !attributes.contains("service.name") {
        resource = resource.with_service_name("scoring-worker");
    }
    resource.build()
}

impl Drop for Export {
    fn drop(&mut self) {
        if self.0.shutdown_with_timeout(EXPORT_TIMEOUT).is_err() {
            tracing::warn!("the last spans were not exported");
        }
    }
}

/// The batch exporter has a thread of its own, so its requests may block.
#[derive(Debug)]
struct BlockingHttpClient(ureq::Agent);

#[async_trait::async_trait]
impl HttpClient for BlockingHttpClient {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let reply = self
            .0
            .run(request.map(Vec::from))
            .inspect_err(|error| tracing::warn!("cannot export spans: {error}"));
        let (head, mut body) = reply?.into_parts();
        Ok(Response::from_parts(head, body.read_to_vec()?.into()))
    }
}
