//! Reads what the old workers stored: once to count it, and then for a group of games at a time.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use scoring_client::{GameId, Stream};
use scoring_service::broker::bulk::{BulkReader, EVERYTHING, StreamRange};
use scoring_service::broker::fault::BrokerFault;
use scoring_service::broker::inspect;
use scoring_service::broker::link::JetStream;
use scoring_service::broker::side::Dialer;

use super::old::OldStream;
use super::old::output::{OldOutput, OutputKind};
use super::old::record::GameRecord;

/// A group has about this many outputs, unless one game alone has more. They are in memory together.
const GROUP_OUTPUTS: u64 = 200_000;

const ARCHIVES_AT_ONCE: usize = 16;

const STREAMS: usize = 5;

/// The streams that have outputs.
pub struct Outputs {
    streams: [(JetStream, Dialer, Stream); STREAMS],
}

/// Where one game's outputs are.
#[derive(Default)]
pub struct OutputExtent {
    /// For each stream, the range from the game's first output to its last.
    spans: [Option<RangeInclusive<u64>>; STREAMS],
    /// How many outputs the game has, including those in its archive.
    pub outputs: u64,
    pub is_archive_damaged: bool,
}

pub type OutputExtents = HashMap<GameId, OutputExtent>;

impl Outputs {
    pub fn new(js: &JetStream, dialer: &Dialer) -> Self {
        let shared = |stream| (js.clone(), dialer.clone(), stream);
        let old = |stream: OldStream| (stream.on(js), stream.through(dialer), Stream::Other);
        let streams = [
            shared(Stream::Results),
            shared(Stream::Rejected),
            shared(Stream::Settlements),
            old(OldStream::Sealed),
            old(OldStream::Boards),
        ];
        Self { streams }
    }

    /// The last sequence of each stream.
    pub async fn ends(&self) -> Result<Vec<u64>, BrokerFault> {
        let streams = self.streams.iter();
        try_join_all(streams.map(|(js, _, stream)| inspect::position(js, *stream))).await
    }

    /// Visits every output up to the `ends`, and finds where those of each game are.
    pub async fn survey(
        &self,
        ends: &[u64],
        records: &[GameRecord],
        mut visit: impl FnMut(&OldOutput),
    ) -> Result<OutputExtents, BrokerFault> {
        let ids = records.iter().map(|record| record.id().clone());
        let mut extents = OutputExtents::from_iter(ids.map(|id| (id, OutputExtent::default())));
        for (index, &end) in ends.iter().enumerate() {
            let note = |sequence, output: OldOutput| {
                visit(&output);
                if let Some(extent) = output.game().and_then(|id| extents.get_mut(&id)) {
                    extent.outputs += 1;
                    widen(&mut extent.spans[index], sequence..=sequence);
                }
            };
            self.read_stream(index, 1..=end, note).await?;
        }
        let note = |record: &GameRecord, outputs: Vec<OldOutput>, is_whole: bool| {
            outputs.iter().for_each(&mut visit);
            let extent = extents.entry(record.id().clone()).or_default();
            extent.outputs += outputs.len() as u64;
            extent.is_archive_damaged = !is_whole;
        };
        self.read_archives(records, note).await?;
        Ok(extents)
    }

    /// Visits at least the outputs of a group's games. Of two on one subject, the newer comes later.
    pub async fn read(
        &self,
        group: &[GameRecord],
        extents: &OutputExtents,
        mut visit: impl FnMut(OldOutput),
    ) -> Result<(), BrokerFault> {
        let visit_all =
            |_: &GameRecord, all: Vec<OldOutput>, _| all.into_iter().for_each(&mut visit);
        self.read_archives(group, visit_all).await?;
        for index in 0..STREAMS {
            let mut whole = None;
            let spans = group.iter().map(|it| &extents[it.id()].spans[index]);
            for span in spans.flatten() {
                widen(&mut whole, span.clone());
            }
            if let Some(span) = whole {
                let visit = |_, output| visit(output);
                self.read_stream(index, span, visit).await?;
            }
        }
        Ok(())
    }

    async fn read_stream(
        &self,
        index: usize,
        sequences: RangeInclusive<u64>,
        mut visit: impl FnMut(u64, OldOutput),
    ) -> Result<(), BrokerFault> {
        let (js, dialer, stream) = &self.streams[index];
        let part = StreamRange {
            stream: *stream,
            sequences,
            filter: EVERYTHING.to_owned(),
        };
        let mut reader = BulkReader::start(js, dialer, part);
        while let Some(stored) = reader.next().await? {
            let (sequence, output) = (stored.sequence, OldOutput::of(stored));
            if !matches!(output.kind(), OutputKind::Other) {
                visit(sequence, output);
            }
        }
        Ok(())
    }

    /// `visit` is also told whether the archive is whole.
    async fn read_archives(
        &self,
        records: &[GameRecord],
        mut visit: impl FnMut(&GameRecord, Vec<OldOutput>, bool),
    ) -> Result<(), BrokerFault> {
        let (js, ..) = &self.streams[0];
        let read = async |record| {
            let record: &GameRecord = record;
            let mut outputs = Vec::new();
            let keep = |output| outputs.push(output);
            let is_whole = record.archive.read(js, record.id(), keep).await?;
            Ok::<_, BrokerFault>((record, outputs, is_whole))
        };
        let mut archives = stream::iter(records).map(read).buffered(ARCHIVES_AT_ONCE);
        while let Some((record, outputs, is_whole)) = archives.try_next().await? {
            visit(record, outputs, is_whole);
        }
        Ok(())
    }
}

/// How many of the first `records` make a group. Games of one age have their outputs close together,
/// so that a group is read from a short stretch of each stream.
pub fn group_size(records: &[GameRecord], extents: &OutputExtents) -> usize {
    let mut outputs = 0;
    let fits = |record: &&GameRecord| {
        outputs += extents[record.id()].outputs;
        outputs <= GROUP_OUTPUTS
    };
    records.iter().take_while(fits).count().max(1)
}

fn widen(span: &mut Option<RangeInclusive<u64>>, more: RangeInclusive<u64>) {
    let (first, last) = span.take().unwrap_or(more.clone()).into_inner();
    *span = Some(first.min(*more.start())..=last.max(*more.end()));
}
