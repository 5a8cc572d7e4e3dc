//! The handle through which running code publishes output, and asks the requesting client for input.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedSender;

use crate::descriptors::Descriptors;
use crate::sockets::{Channel, Outgoing};
use crate::wire::{Payload, Request};

const INPUT_POLL: Duration = Duration::from_millis(20);

/// The request that some output belongs to.
pub type Origin = Arc<Request>;

#[derive(Clone)]
pub struct Client {
    pub(crate) outgoing: UnboundedSender<Outgoing>,
    /// The request that is running, or else that of the last cell.
    pub(crate) current: Arc<Mutex<Origin>>,
    pub(crate) inputs: Arc<Mutex<Receiver<Request>>>,
    pub(crate) descriptors: Arc<OnceLock<Descriptors>>,
}

impl Client {
    pub fn current(&self) -> Origin {
        self.current.lock().clone()
    }

    /// Redirects file descriptors 1 and 2, so that what is written to them becomes output of the current request.
    pub fn capture_descriptors(&self) -> std::io::Result<()> {
        let (client, redirected) = (self.clone(), Descriptors::redirect()?);
        self.descriptors.get_or_init(|| redirected);
        let forward = move || {
            while client.descriptors.get().is_some_and(Descriptors::wait) {
                client.flush();
            }
        };
        std::thread::Builder::new().name("lapilli-descriptors".into()).spawn(forward).map(drop)
    }

    /// Queues a message after any text already written to descriptors 1 and 2, so that output stays in order.
    fn queue(&self, outgoing: Option<Outgoing>) {
        // The socket thread only ends with the kernel, so a failed send can be ignored.
        let send = |outgoing| drop(self.outgoing.send(outgoing));
        let forward = |name, text| send(Outgoing::Text { request: self.current(), name, text });
        let _in_order = self.descriptors.get().map(|descriptors| descriptors.drain(forward));
        outgoing.into_iter().for_each(send);
    }

    pub(crate) fn flush(&self) {
        self.queue(None);
    }

    pub(crate) fn send(&self, channel: Channel, request: &Origin, kind: &str, payload: impl Into<Payload>) {
        self.queue(Some(Outgoing::Message {
            channel,
            request: request.clone(),
            kind: kind.to_owned(),
            payload: payload.into(),
        }));
    }

    pub fn publish(&self, origin: &Origin, kind: &str, payload: Payload) {
        self.send(Channel::Broadcast, origin, kind, payload);
    }

    /// Writes text to the stream `name`, which is `stdout` or `stderr`.
    pub fn write(&self, origin: Origin, name: &'static str, text: String) {
        self.queue(Some(Outgoing::Text { request: origin, name, text }));
    }

    /// Asks the client for a line of input. Returns `None` if `gives_up`, which is polled while waiting, returns true.
    pub fn input(&self, prompt: &str, password: bool, gives_up: &mut dyn FnMut() -> bool) -> Option<String> {
        let inputs = self.inputs.lock();
        inputs.try_iter().for_each(drop);
        self.send(Channel::Stdin, &self.current(), "input_request", json!({"prompt": prompt, "password": password}));
        loop {
            match inputs.recv_timeout(INPUT_POLL) {
                Ok(reply) => return Some(reply.content["value"].as_str().unwrap_or("").to_owned()),
                Err(RecvTimeoutError::Timeout) if !gives_up() => {}
                Err(_) => return None,
            }
        }
    }

    /// Handles a request: publishes `busy`, runs `work`, sends the reply and publishes `idle`.
    pub(crate) fn answer(&self, channel: Channel, request: &Origin, work: impl FnOnce() -> Result<Value, String>) {
        let status = |state: &str| self.send(Channel::Broadcast, request, "status", json!({"execution_state": state}));
        status("busy");
        let content = work().unwrap_or_else(
            |message| json!({"status": "error", "ename": "KernelError", "evalue": message, "traceback": [message]}),
        );
        if let Some(kind) = request.reply_kind() {
            self.send(channel, request, &kind, content);
        }
        status("idle");
    }
}
