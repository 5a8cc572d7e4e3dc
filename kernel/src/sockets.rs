//! The thread that owns the five ZeroMQ sockets: shell, control, stdin, IOPub (the broadcast channel) and heartbeat.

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

use crate::dispatch::{common_reply, shutdown_reply};
use crate::wire::{Payload, Request, Signer};
use crate::{Client, Error, Process};

/// Stream output is coalesced for this long, so that a loop of prints does not become a flood of messages.
const COALESCE_WINDOW: Duration = Duration::from_millis(30);
const COALESCE_POLL: Duration = Duration::from_millis(1);
/// ZeroMQ may still have sent messages in its queue, so the sockets stay open this long after the last one.
const LINGER: Duration = Duration::from_millis(100);
/// How long a running cell has to stop after a shutdown request, before the process is terminated.
const GRACE: Duration = Duration::from_secs(3);
/// The IOPub socket drops messages once a client is 100,000 behind, and does not report how far behind one is. So
/// output is throttled to keep a slow client, which takes [`READING_TIME`] for each message, within this many.
const UNREAD_MESSAGES: u32 = 80_000;
const READING_TIME: Duration = Duration::from_micros(400);
/// Broadcasts are lost until a client connects, so the first messages wait up to this long for one.
const CONNECT_TIMEOUT: Duration = Duration::from_millis(500);
/// A client subscribes just after it connects. That cannot be observed, so it is given this long.
const SUBSCRIBE_DELAY: Duration = Duration::from_millis(10);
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

/// Passes requests to the thread that runs them, and wakes it in case it is waiting on the socket pair instead of the
/// channel.
#[derive(Clone)]
pub struct Inbox {
    pub requests: Sender<Incoming>,
    pub wakeup: Arc<UnixStream>,
}

impl Inbox {
    fn send(&self, incoming: Incoming) {
        self.requests.send(incoming).ok();
        (&*self.wakeup).write_all(&[0]).ok();
    }
}

/// The socket thread's links to the rest of the kernel.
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
    let mut connections = broadcast.monitor();
    let [shell, control, stdin] =
        [router(connection.shell_url())?, router(connection.control_url())?, router(connection.stdin_url())?];
    runtime.spawn(echo(router(connection.hb_url())?));
    let on_shutdown = on_request.clone();
    runtime.spawn(listen(shell.1, signer.clone(), move |request| on_request.send(Incoming::Request(request))));
    runtime.spawn(listen(stdin.1, signer.clone(), move |reply| drop(on_input.send(reply))));
    runtime.spawn(listen(control.1, signer.clone(), move |request| {
        handle_control(&client, &Arc::new(request), &info, process, &on_shutdown)
    }));
    if process.follows_parent {
        runtime.spawn(follow_parent(std::os::unix::process::parent_id(), process));
    }
    let sender = Transmitter { signer, routers: [shell.0, control.0, stdin.0], broadcast, read_by: Instant::now() };
    Ok(std::thread::Builder::new().name("lapilli-sockets".into()).spawn(move || {
        runtime.block_on(async {
            timeout(CONNECT_TIMEOUT, connections.next()).await.ok();
            sleep(SUBSCRIBE_DELAY).await;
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

fn handle_control(client: &Client, request: &Arc<Request>, info: &Value, process: Process, on_shutdown: &Inbox) {
    client.answer(Channel::Control, request, || match request.kind() {
        "interrupt_request" => Ok(json!({"status": "ok"})),
        _ => common_reply(request, info),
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

struct Transmitter {
    signer: Signer,
    routers: [RouterSendHalf; 3],
    broadcast: PubSocket,
    /// When a slow client would finish reading everything broadcast so far.
    read_by: Instant,
}

impl Transmitter {
    async fn run(mut self, mut queue: UnboundedReceiver<Outgoing>) {
        let mut next = queue.recv().await;
        loop {
            next = match next {
                Some(Outgoing::Message { channel, request, kind, payload }) => {
                    self.send(channel, &request, &kind, payload).await;
                    queue.recv().await
                }
                Some(Outgoing::Text { request, name, mut text }) => {
                    let after = coalesce(&mut queue, &request, name, &mut text).await;
                    self.send(Channel::Broadcast, &request, "stream", json!({"name": name, "text": text}).into()).await;
                    if after.is_some() { after } else { queue.recv().await }
                }
                Some(Outgoing::Close) | None => return sleep(LINGER).await,
            };
        }
    }

    /// Sends one message. A failure means that the peer has gone, so it is ignored.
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

/// Appends to `text` what follows on the same stream within the window. Returns the first other item, if one arrives.
async fn coalesce(
    queue: &mut UnboundedReceiver<Outgoing>,
    request: &Arc<Request>,
    name: &str,
    text: &mut String,
) -> Option<Outgoing> {
    let deadline = Instant::now() + COALESCE_WINDOW;
    while Instant::now() < deadline {
        match queue.try_recv() {
            Ok(Outgoing::Text { request: other, name: stream, text: more })
                if Arc::ptr_eq(&other, request) && stream == name =>
            {
                text.push_str(&more)
            }
            Ok(other) => return Some(other),
            // Poll, because blocking on the queue would make every print wake this thread.
            Err(_) => sleep(COALESCE_POLL).await,
        }
    }
    None
}
