//! The Jupyter wire format: framing, signing and parsing of messages.
//!
//! ```text
//! identities..., "<IDS|MSG>", signature, header, parent header, metadata, content, buffers...
//! ```
//!
//! The signature is the hexadecimal HMAC-SHA256 of the four JSON frames. Contents stay untyped JSON, because real
//! clients omit fields that `jupyter_protocol`'s types require.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use jupyter_protocol::{ConnectionInfo, JupyterMessage, UnknownMessage};
use jupyter_zmq_client::RawMessage;
use parking_lot::Mutex;
use ring::{digest, hmac};
use serde_json::{Value, json};
use zeromq::ZmqMessage;

use crate::Error;

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub identities: Vec<Bytes>,
    pub header: Value,
    pub content: Value,
    pub metadata: Value,
    pub buffers: Vec<Bytes>,
}

/// The body of an outgoing message. The content and the metadata are serialised JSON.
pub struct Payload {
    pub content: String,
    pub metadata: String,
    pub buffers: Vec<Vec<u8>>,
}

impl From<Value> for Payload {
    fn from(content: Value) -> Payload {
        Payload { content: content.to_string(), metadata: "{}".to_owned(), buffers: Vec::new() }
    }
}

impl Request {
    pub fn kind(&self) -> &str {
        self.header["msg_type"].as_str().unwrap_or("")
    }

    /// The message type of the reply, if this message gets one.
    pub fn reply_kind(&self) -> Option<String> {
        self.kind().strip_suffix("_request").map(|stem| format!("{stem}_reply"))
    }
}

#[derive(Clone)]
pub struct Signer {
    key: Option<hmac::Key>,
    session: String,
    seen: Arc<Mutex<ReplayFilter>>,
}

/// At least this many recent messages are remembered, so that a replay of one is ignored.
const GENERATION_SIZE: usize = 1 << 16;

/// The digests of the latest messages, in two generations. The older one is dropped when the newer one is full.
#[derive(Default)]
struct ReplayFilter([HashSet<[u8; 32]>; 2]);

impl ReplayFilter {
    /// Records a message, and returns whether it is new.
    fn insert(&mut self, signed: &[Bytes]) -> bool {
        let mut context = digest::Context::new(&digest::SHA256);
        signed.iter().for_each(|part| context.update(part));
        let mut key = [0; 32];
        key.copy_from_slice(context.finish().as_ref());
        let [newer, older] = &mut self.0;
        if newer.len() == GENERATION_SIZE {
            *older = std::mem::take(newer);
        }
        !older.contains(&key) && newer.insert(key)
    }
}

fn envelope(kind: &str) -> JupyterMessage {
    JupyterMessage::new(UnknownMessage { msg_type: kind.to_owned(), content: Value::Null }, None)
}

impl Signer {
    pub fn new(connection: &ConnectionInfo) -> Result<Signer, Error> {
        let key = (!connection.key.is_empty()).then(|| hmac::Key::new(hmac::HMAC_SHA256, connection.key.as_bytes()));
        if key.is_some() && connection.signature_scheme != "hmac-sha256" {
            return Err(Error::Scheme(connection.signature_scheme.clone()));
        }
        Ok(Signer { key, session: envelope("").header.session, seen: Arc::default() })
    }

    /// Parses a message. Returns `None` if it is malformed, has a wrong signature, or replays an earlier one.
    pub fn read(&self, message: ZmqMessage) -> Option<Request> {
        let raw = RawMessage::from_multipart(message, &self.key).ok()?;
        (self.key.is_none() || self.seen.lock().insert(&raw.jparts[..4])).then_some(())?;
        let header = serde_json::from_slice(&raw.jparts[0]).ok().filter(Value::is_object)?;
        Some(Request {
            identities: raw.zmq_identities,
            header,
            metadata: serde_json::from_slice(&raw.jparts[2]).unwrap_or_default(),
            content: serde_json::from_slice(&raw.jparts[3]).unwrap_or_default(),
            buffers: raw.jparts[4..].to_vec(),
        })
    }

    /// Builds a signed message. `route` holds a peer's identities, or an IOPub topic.
    pub fn write(&self, route: &[Bytes], kind: &str, parent: &Value, payload: Payload) -> ZmqMessage {
        let header = json!(envelope(kind).with_session(&self.session).header);
        let parent = if parent.is_object() { parent.to_string() } else { "{}".to_owned() };
        let parts = [header.to_string(), parent, payload.metadata, payload.content];
        let signature = self.key.as_ref().map_or(String::new(), |key| {
            let mut context = hmac::Context::with_key(key);
            parts.iter().for_each(|part| context.update(part.as_bytes()));
            data_encoding::HEXLOWER.encode(context.sign().as_ref())
        });
        let mut message = ZmqMessage::from("<IDS|MSG>");
        route.iter().rev().for_each(|frame| message.push_front(frame.clone()));
        [signature].into_iter().chain(parts).for_each(|part| message.push_back(part.into()));
        payload.buffers.into_iter().for_each(|buffer| message.push_back(buffer.into()));
        message
    }
}

#[cfg(test)]
mod tests;
