//! What running code can send to the clients, and ask of the one that sent the current request.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedSender;

use crate::sockets::{Channel, Outgoing};
use crate::wire::Request;

const INPUT_POLL: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub struct Client {
    pub(crate) outgoing: UnboundedSender<Outgoing>,
    /// The request that output belongs to. After its end, late output still goes to it.
    pub(crate) current: Arc<Mutex<Arc<Request>>>,
    pub(crate) inputs: Arc<Mutex<Receiver<Request>>>,
}

impl Client {
    pub(crate) fn send(&self, channel: Channel, request: &Arc<Request>, kind: &str, content: String) {
        // The sockets' thread ends only with the kernel, and then there is nobody to tell.
        self.outgoing
            .send(Outgoing::Message { channel, request: request.clone(), kind: kind.to_owned(), content })
            .ok();
    }

    /// `content` is JSON.
    pub fn publish(&self, kind: &str, content: String) {
        self.send(Channel::Broadcast, &self.current.lock(), kind, content);
    }

    /// `name` is `stdout` or `stderr`.
    pub fn write(&self, name: &'static str, text: String) {
        self.outgoing.send(Outgoing::Text { request: self.current.lock().clone(), name, text }).ok();
    }

    /// Asks for a line, and waits for it unless `gives_up` says otherwise.
    pub fn input(&self, prompt: &str, password: bool, gives_up: &mut dyn FnMut() -> bool) -> Option<String> {
        let inputs = self.inputs.lock();
        inputs.try_iter().for_each(drop);
        self.send(
            Channel::Stdin,
            &self.current.lock(),
            "input_request",
            json!({"prompt": prompt, "password": password}).to_string(),
        );
        loop {
            match inputs.recv_timeout(INPUT_POLL) {
                Ok(reply) => return Some(reply.content["value"].as_str().unwrap_or("").to_owned()),
                Err(RecvTimeoutError::Timeout) if !gives_up() => {}
                Err(_) => return None,
            }
        }
    }

    /// Does the work of a request between `busy` and `idle`, and sends its reply.
    pub(crate) fn answer(
        &self,
        channel: Channel,
        request: &Arc<Request>,
        work: impl FnOnce() -> Result<Value, String>,
    ) {
        let status = |state: &str| {
            self.send(Channel::Broadcast, request, "status", json!({"execution_state": state}).to_string())
        };
        status("busy");
        let content = work().unwrap_or_else(
            |message| json!({"status": "error", "ename": "KernelError", "evalue": message, "traceback": [message]}),
        );
        request.reply_kind().into_iter().for_each(|kind| self.send(channel, request, &kind, content.to_string()));
        status("idle");
    }
}
