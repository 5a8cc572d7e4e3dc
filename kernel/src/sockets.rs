//! The thread that owns the five sockets.

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::thread::JoinHandle;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use jupyter_protocol::ConnectionInfo;
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use zeromq::{PubSocket, RouterRecvHalf, RouterSendHalf, RouterSocket, Socket, SocketRecv, SocketSend};

use crate::dispatch::shutdown_reply;
use crate::wire::{Payload, Request, Signer};
use crate::{Client, Error, Process};

/// Text is gathered for this long, so that a loop of prints does not become a flood of messages.
const GATHER: Duration = Duration::from_millis(30);
const GLANCE: Duration = Duration::from_millis(1);
/// A message that has been sent may only have been queued, so the sockets stay open a little longer.
const LINGER: Duration = Duration::from_millis(100);
/// How long a cell has to end once the kernel is told to.
const GRACE: Duration = Duration::from_secs(3);
/// The socket drops what a client has left unread past 100,000 messages, and does not say how far behind one is. So a
/// flood is held to the pace of a slow client before it gets that far.
const UNREAD_MESSAGES: u32 = 80_000;
const READING_TIME: Duration = Duration::from_micros(400);
/// What is broadcast before a client has joined is lost, so the first messages wait this long for one.
const JOINING: Duration = Duration::from_millis(500);
/// Its subscription follows its connection, and cannot be seen.
const SUBSCRIBING: Duration = Duration::from_millis(10);
const PARENT_POLL: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Channel {
    Shell,
    Control,
    Stdin,
    Broadcast,
}

pub enum Outgoing {
    Message { channel: Channel, request: Arc<Request>, kind: String, payload: Payload },
    Text { request: Arc<Request>, name: &'static str, text: String },
    Close,
}

pub enum Incoming {
    Request(Request),
    Shutdown,
}

/// Takes requests to the thread that runs them, which may be waiting on a descriptor rather than on the channel.
#[derive(Clone)]
pub struct Inbox {
    pub requests: Sender<Incoming>,
    pub bell: Arc<UnixStream>,
}

impl Inbox {
    fn send(&self, incoming: Incoming) {
        self.requests.send(incoming).ok();
        (&*self.bell).write_all(&[0]).ok();
    }
}

pub struct Routes {
    pub client: Client,
    pub to_send: UnboundedReceiver<Outgoing>,
    pub on_request: Inbox,
    pub on_input: Sender<Request>,
    pub info: Value,
    pub process: Process,
}

async fn bound<S: Socket>(url: String) -> Result<S, Error> {
    // A kernel that crashed leaves its socket file behind.
    url.strip_prefix("ipc://").map(std::fs::remove_file);
    let mut socket = S::new();
    socket.bind(&url).await?;
    Ok(socket)
}

pub fn start(connection: &ConnectionInfo, routes: Routes) -> Result<JoinHandle<()>, Error> {
    let Routes { client, to_send, on_request, on_input, info, process } = routes;
    let (runtime, signer) =
        (tokio::runtime::Builder::new_current_thread().enable_all().build()?, Signer::new(connection)?);
    let router = |url| runtime.block_on(bound::<RouterSocket>(url)).map(RouterSocket::split);
    let mut broadcast: PubSocket = runtime.block_on(bound(connection.iopub_url()))?;
    let mut joiners = broadcast.monitor();
    let [shell, control, stdin] =
        [router(connection.shell_url())?, router(connection.control_url())?, router(connection.stdin_url())?];
    runtime.spawn(echo(router(connection.hb_url())?));
    let on_shutdown = on_request.clone();
    runtime.spawn(listen(shell.1, signer.clone(), move |request| on_request.send(Incoming::Request(request))));
    runtime.spawn(listen(stdin.1, signer.clone(), move |reply| drop(on_input.send(reply))));
    runtime.spawn(listen(control.1, signer.clone(), move |request| {
        obey(&client, &Arc::new(request), &info, process, &on_shutdown)
    }));
    if process.follows_parent {
        runtime.spawn(follow_parent(std::os::unix::process::parent_id(), process));
    }
    let sender = Sending { signer, routers: [shell.0, control.0, stdin.0], broadcast, read_by: Instant::now() };
    Ok(std::thread::Builder::new().name("lapilli-sockets".into()).spawn(move || {
        runtime.block_on(async {
            timeout(JOINING, joiners.next()).await.ok();
            sleep(SUBSCRIBING).await;
            sender.run(to_send).await;
        })
    })?)
}

async fn echo((mut sender, mut receiver): (RouterSendHalf, RouterRecvHalf)) {
    while let Ok(beat) = receiver.recv().await {
        sender.send(beat).await.ok();
    }
}

async fn listen(mut socket: RouterRecvHalf, signer: Signer, mut deliver: impl FnMut(Request)) {
    while let Ok(message) = socket.recv().await {
        signer.read(message).into_iter().for_each(&mut deliver);
    }
}

async fn follow_parent(parent: u32, process: Process) {
    while std::os::unix::process::parent_id() == parent {
        sleep(PARENT_POLL).await;
    }
    (process.terminate)();
}

fn obey(client: &Client, request: &Arc<Request>, info: &Value, process: Process, on_shutdown: &Inbox) {
    client.answer(Channel::Control, request, || match request.kind() {
        "kernel_info_request" => Ok(info.clone()),
        "interrupt_request" => Ok(json!({"status": "ok"})),
        "shutdown_request" => Ok(shutdown_reply(request)),
        other => Err(format!("this kernel does not know `{other}`")),
    });
    if request.kind() == "shutdown_request" {
        client.send(Channel::Broadcast, request, "shutdown_reply", shutdown_reply(request));
        on_shutdown.send(Incoming::Shutdown);
        std::thread::spawn(move || {
            std::thread::sleep(GRACE);
            (process.terminate)();
        });
    }
    if let "interrupt_request" | "shutdown_request" = request.kind() {
        (process.interrupt)();
    }
}

struct Sending {
    signer: Signer,
    routers: [RouterSendHalf; 3],
    broadcast: PubSocket,
    /// When a slow client would have read all that has been broadcast.
    read_by: Instant,
}

impl Sending {
    async fn run(mut self, mut queue: UnboundedReceiver<Outgoing>) {
        let mut next = queue.recv().await;
        loop {
            next = match next {
                Some(Outgoing::Message { channel, request, kind, payload }) => {
                    self.send(channel, &request, &kind, payload).await;
                    queue.recv().await
                }
                Some(Outgoing::Text { request, name, mut text }) => {
                    let after = gather(&mut queue, &request, name, &mut text).await;
                    self.send(Channel::Broadcast, &request, "stream", json!({"name": name, "text": text}).into()).await;
                    if after.is_some() { after } else { queue.recv().await }
                }
                Some(Outgoing::Close) | None => return sleep(LINGER).await,
            };
        }
    }

    /// A peer that has gone cannot be told anything, so a failure is passed over.
    async fn send(&mut self, channel: Channel, request: &Request, kind: &str, payload: Payload) {
        if let Some(router) = self.routers.get_mut(channel as usize) {
            router.send(self.signer.write(&request.identities, kind, &request.header, payload)).await.ok();
            return;
        }
        let now = Instant::now();
        self.read_by = self.read_by.max(now) + READING_TIME;
        if self.read_by > now + READING_TIME * UNREAD_MESSAGES {
            sleep_until(self.read_by - READING_TIME * UNREAD_MESSAGES).await;
        }
        let topic = [Bytes::from(format!("kernel.{kind}"))];
        self.broadcast.send(self.signer.write(&topic, kind, &request.header, payload)).await.ok();
    }
}

/// Adds the text that soon follows on the same stream, and gives whatever else came first.
async fn gather(
    queue: &mut UnboundedReceiver<Outgoing>,
    request: &Arc<Request>,
    name: &str,
    text: &mut String,
) -> Option<Outgoing> {
    let deadline = Instant::now() + GATHER;
    while Instant::now() < deadline {
        match queue.try_recv() {
            Ok(Outgoing::Text { request: other, name: stream, text: more })
                if Arc::ptr_eq(&other, request) && stream == name =>
            {
                text.push_str(&more)
            }
            Ok(other) => return Some(other),
            // Waiting on the queue would cost each print a wake-up.
            Err(_) => sleep(GLANCE).await,
        }
    }
    None
}
