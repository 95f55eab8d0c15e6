//! The JetStream API, as far as the workers use it.

use async_nats::jetstream::ErrorCode;
use async_nats::{HeaderMap, Message};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Server, has_quorum};
use crate::simulation::nats::cluster::{Answerer, Kind, Trouble};
use crate::simulation::nats::consumer::Consumer;
use crate::simulation::nats::messages::{message, notice, refusal, written};
use crate::simulation::nats::stream::Stream;

/// The body of a request to get a message, or for a stream's info.
#[derive(Deserialize)]
struct Query<'a> {
    seq: Option<u64>,
    last_by_subj: Option<&'a str>,
    next_by_subj: Option<&'a str>,
    subjects_filter: Option<&'a str>,
    #[serde(default)]
    deleted_details: bool,
}

impl Server {
    /// Returns false if nothing listens for this operation.
    pub(super) fn call(&mut self, operation: &str, request: &Message) -> bool {
        let json = || serde_json::from_slice::<Value>(&request.payload).unwrap();
        let query = || serde_json::from_slice::<Query<'_>>(&request.payload).unwrap();
        let tokens: Vec<_> = operation.split('.').collect();
        let answer = match tokens[..] {
            ["INFO"] => {
                let streams = self.streams.len();
                format!(r#"{{"streams":{streams},"limits":{{"max_storage":-1}}}}"#).into()
            }
            ["STREAM", "CREATE", name] => self.create_stream(name, json()),
            ["DIRECT", "GET", name] => return self.direct_get(name, &query(), request),
            ["CONSUMER", "MSG", "NEXT", _, name] => {
                let Some(consumer) = self.consumers.get_mut(name) else {
                    return false;
                };
                consumer.pull(self.now, request.reply.clone().unwrap(), &json());
                return true;
            }
            [_, "MSG", _, stream] | [_, "INFO" | "CREATE" | "DELETE", stream, ..]
                if !self.streams.contains_key(stream) =>
            {
                refusal(ErrorCode::STREAM_NOT_FOUND, "stream not found")
            }
            ["STREAM", "UPDATE", name] => {
                let stream = self.streams.get_mut(name).unwrap();
                stream.update(json());
                stream.info("", false)
            }
            // A removal is replicated like a write.
            ["STREAM", "PURGE", name] | ["STREAM", "MSG", "DELETE", name]
                if !has_quorum(&self.trouble, name) =>
            {
                return true;
            }
            ["STREAM", "MSG", "DELETE", name] => self.delete(name, query().seq.unwrap()),
            ["STREAM", "PURGE", name] => self.purge(name, &json()),
            ["STREAM", "INFO", name] => self.stream_info(name, &query()),
            ["STREAM", "MSG", "GET", name] => self.get(name, &query()),
            ["CONSUMER", "CREATE", stream] => self.create_temporary_consumer(stream, json()),
            ["CONSUMER", "CREATE", stream, name] => self.create_consumer(stream, name, json()),
            ["CONSUMER", "INFO" | "DELETE", _, name] if !self.consumers.contains_key(name) => {
                refusal(ErrorCode::CONSUMER_NOT_FOUND, "consumer not found")
            }
            ["CONSUMER", "LIST", stream] => self.list_consumers(stream),
            ["CONSUMER", "INFO", _, name] => self.consumer_info(name),
            ["CONSUMER", "DELETE", _, name] => {
                self.delete_consumer(name);
                r#"{"success":true}"#.into()
            }
            _ => panic!("the simulated broker has no {operation}; add it, and a conformance case"),
        };
        self.reply(request, answer);
        true
    }

    fn create_stream(&mut self, name: &str, mut config: Value) -> Bytes {
        if self.nodes.kind != Kind::Oldest {
            config["metadata"] = json!({"_nats.ver": self.nodes.kind.version()});
        }
        let create = || Stream::new(config.clone(), self.nodes.clock(0, self.now));
        let stream = self.streams.entry(name.to_owned()).or_insert_with(create);
        if *stream.config != config {
            return refusal(ErrorCode::STREAM_NAME_EXIST, "stream name already in use");
        }
        stream.info("", false)
    }

    fn purge(&mut self, name: &str, request: &Value) -> Bytes {
        let filter = request["filter"]
            .as_str()
            .filter(|it| !it.is_empty())
            .unwrap_or(">");
        // A real server takes a `seq` of 1 for no bound at all.
        let end = request["seq"]
            .as_u64()
            .filter(|&end| end > 1)
            .unwrap_or(u64::MAX);
        assert!(request["keep"].is_null(), "a purge cannot keep messages");
        let doomed = self.streams[name].before(filter, end);
        self.remove(name, &doomed);
        format!(r#"{{"success":true,"purged":{}}}"#, doomed.len()).into()
    }

    fn delete(&mut self, name: &str, sequence: u64) -> Bytes {
        if self.streams[name].get(sequence).is_none() {
            return refusal(ErrorCode::STREAM_MESSAGE_DELETE_FAILED, "no message found");
        }
        self.remove(name, &[sequence]);
        r#"{"success":true}"#.into()
    }

    /// Who answers a request about a stream, and from what. Any node may answer if `needs_leader`
    /// is false.
    fn answerer(&mut self, name: &str, needs_leader: bool) -> (Answerer, &Stream) {
        let current = &self.streams[name];
        let leader = Answerer::healthy_leader(current.leader);
        match &self.trouble {
            Trouble::NoQuorum { stream, since } if stream == name => (
                Answerer {
                    cut_off_for: self.now - since,
                    ..leader
                },
                current,
            ),
            Trouble::Behind { stream, copy }
                if stream == name && !needs_leader && self.random.bool() =>
            {
                (
                    Answerer {
                        node: (leader.node + 1) % 3,
                        ..leader
                    },
                    copy,
                )
            }
            Trouble::Deposed {
                stream,
                copy,
                since,
            } if stream == name && self.random.bool() => {
                let old_leader = Answerer::healthy_leader(copy.leader);
                (
                    Answerer {
                        cut_off_for: self.now - since,
                        ..old_leader
                    },
                    copy,
                )
            }
            _ => (leader, current),
        }
    }

    fn stream_info(&mut self, name: &str, query: &Query<'_>) -> Bytes {
        let now = self.now;
        let nodes = self.nodes;
        let (answerer, stream) = self.answerer(name, false);
        let mut more = nodes.describe(answerer, now);
        if nodes.kind != Kind::Oldest {
            more += &format!(r#","ts":"{}""#, written(nodes.clock(answerer.node, now)));
        }
        if let Some(filter) = query.subjects_filter {
            more += &format!(r#","total":{}"#, stream.count_subjects(filter));
        }
        stream.info(&more, query.deleted_details)
    }

    fn get(&mut self, name: &str, query: &Query<'_>) -> Bytes {
        let cannot_read = matches!(&self.trouble, Trouble::ReadErrors { stream } if stream == name)
            && self.random.bool();
        let (_, stream) = self.answerer(name, true);
        let found = match (query.last_by_subj, query.next_by_subj, query.seq) {
            _ if cannot_read => None,
            (Some(filter), None, None) => stream.last(filter),
            (None, Some(filter), Some(first)) => stream.next(filter, first),
            (None, None, Some(sequence)) => stream.get(sequence),
            _ => panic!("the simulated broker has no such get"),
        };
        match found {
            Some(entry) => entry.as_answer(),
            None => refusal(ErrorCode::NO_MESSAGE_FOUND, "no message found"),
        }
    }

    fn direct_get(&mut self, name: &str, query: &Query<'_>, request: &Message) -> bool {
        if self
            .streams
            .get(name)
            .is_none_or(|stream| stream.config["allow_direct"] != true)
        {
            return false;
        }
        let inbox = request.reply.clone().unwrap();
        let (_, stream) = self.answerer(name, false);
        let found = match query.last_by_subj {
            Some(subject) => stream.last(subject),
            None => stream.get(query.seq.unwrap()),
        };
        let answer = match found {
            Some(entry) => {
                let mut headers = entry.message.headers.clone().unwrap_or_else(HeaderMap::new);
                headers.insert("Nats-Subject", entry.message.subject.as_str());
                Message {
                    headers: Some(headers),
                    ..message(inbox, entry.message.payload.clone())
                }
            }
            None => notice(inbox, 404, Some("Message Not Found")),
        };
        self.out.push(answer.into());
        true
    }

    fn create_consumer(&mut self, stream: &str, name: &str, mut request: Value) -> Bytes {
        let config = request["config"].take();
        let create = || Consumer::new(stream, name, config.clone(), self.now);
        let consumer = self.consumers.entry(name.to_owned()).or_insert_with(create);
        assert_eq!(
            *consumer.config, config,
            "the simulated broker cannot update a consumer"
        );
        self.consumer_info(name)
    }

    fn create_temporary_consumer(&mut self, stream: &str, request: Value) -> Bytes {
        let name = format!("temporary-{:x}", self.random.u64(..));
        let info = self.create_consumer(stream, &name, request);
        if let Trouble::Behind {
            stream: lagging,
            copy,
        } = &self.trouble
            && lagging == stream
            && self.random.bool()
        {
            self.consumers.get_mut(&name).unwrap().sees_through = copy.last_stored;
        }
        info
    }

    fn list_consumers(&self, stream: &str) -> Bytes {
        let consumers = self.consumers.iter();
        let its_own = consumers.filter(|(_, consumer)| consumer.stream == stream);
        let infos: Vec<Value> = its_own
            .map(|(name, _)| serde_json::from_slice(&self.consumer_info(name)).unwrap())
            .collect();
        let page = json!({"total": infos.len(), "consumers": infos});
        page.to_string().into()
    }

    fn consumer_info(&self, name: &str) -> Bytes {
        let consumer = &self.consumers[name];
        let is_loading = matches!(self.trouble, Trouble::NewConsumerLeader);
        let cluster = self.nodes.describe(Answerer::healthy_leader(0), self.now);
        consumer.info(&self.streams[&consumer.stream], is_loading, &cluster)
    }
}
