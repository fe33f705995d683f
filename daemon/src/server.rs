//! Connections, and the limits that keep one user from starving another.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde_json::Value;
use sysknife_base::{Refusal, Result, text};
use sysknife_protocol::{Request, frame};
use tokio::io::AsyncReadExt;
use tokio::net::unix::{ReadHalf, WriteHalf};
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Semaphore, SemaphorePermit, oneshot};
use tokio::time::{sleep, timeout};

use crate::caller::Caller;
use crate::confinement::Peer;
use crate::daemon::{Daemon, blocking};
use crate::requests::Session;
use crate::{retention, supervisor, systemd};

const CONNECTIONS_PER_USER: usize = 128;
/// Bytes of large requests that one user can have in memory. Small ones never wait for them.
const FRAME_BYTES_PER_USER: usize = 4 * frame::MAX_REQUEST_BYTES;
const SMALL_FRAME_BYTES: usize = 64 << 10;
/// Reads and plans that one user can have at work; more wait their turn.
const WORK_PER_USER: usize = 8;
const FRAME_TIME: Duration = Duration::from_secs(10);
const IDLE_TIME: Duration = Duration::from_secs(60);
/// A person is reading a preview.
const REVIEW_TIME: Duration = Duration::from_secs(30 * 60);

/// One user's share of the daemon.
struct UserShare {
    connections: Arc<Semaphore>,
    frame_bytes: Semaphore,
    work: Arc<Semaphore>,
    /// Connections that are between requests, oldest first. Dropping the sender closes one.
    idle: Mutex<BTreeMap<u64, oneshot::Sender<()>>>,
}

/// Serves until SIGTERM or SIGINT.
pub fn run(daemon: Arc<Daemon>, listener: std::os::unix::net::UnixListener) -> Result<()> {
    let serve = || {
        let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, most.min(1 << 16), most)?;
        listener.set_nonblocking(true)?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let served = runtime.block_on(accept(&daemon, listener));
        // Workers carry on, and the next start picks them up.
        runtime.shutdown_background();
        served
    };
    serve().map_err(|error| {
        Refusal::unavailable(
            format!("cannot serve: {error}"),
            "check the process's limits",
        )
    })?;
    daemon.log().sync();
    Ok(())
}

async fn accept(
    daemon: &Arc<Daemon>,
    listener: std::os::unix::net::UnixListener,
) -> io::Result<()> {
    let listener = UnixListener::from_std(listener)?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    // With a handler, passing the file size limit is a failed write and not the end of the daemon.
    let _too_large = signal(SignalKind::from_raw(nix::libc::SIGXFSZ))?;
    supervisor::reattach(daemon);
    tokio::spawn(Arc::clone(daemon).sync_reads());
    tokio::spawn(retention::keep_tidy(Arc::clone(daemon)));
    tracing::info!("listening on {}", daemon.config.socket.display());
    systemd::notify_ready();

    // A user's confined processes have a share of their own, so that they cannot close a review that is open outside.
    let mut shares = HashMap::<(u32, bool), Arc<UserShare>>::new();
    for number in 0.. {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
        };
        match accepted.and_then(|(stream, _)| Ok((Peer::of(&stream)?, stream))) {
            Ok((peer, stream)) => {
                let owner = (peer.credentials.uid(), peer.is_confined);
                let share = Arc::clone(shares.entry(owner).or_insert_with(UserShare::new));
                tokio::spawn(serve_connection(
                    Arc::clone(daemon),
                    share,
                    number,
                    peer,
                    stream,
                ));
                // Lets the connection take its place, or be turned away, before the next is accepted.
                tokio::task::yield_now().await;
            }
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
    Ok(())
}

impl UserShare {
    fn new() -> Arc<Self> {
        Arc::new(Self {
            connections: Arc::new(Semaphore::new(CONNECTIONS_PER_USER)),
            frame_bytes: Semaphore::new(FRAME_BYTES_PER_USER),
            work: Arc::new(Semaphore::new(WORK_PER_USER)),
            idle: Mutex::default(),
        })
    }

    fn idle(&self) -> std::sync::MutexGuard<'_, BTreeMap<u64, oneshot::Sender<()>>> {
        self.idle.lock().expect("a panic aborts")
    }

    /// Returns whether there was one to close.
    fn close_oldest_idle(&self) -> bool {
        self.idle().pop_first().is_some()
    }

    /// Runs `waiting`, unless a newer connection of the same user needs this one's place first.
    async fn while_idle<T>(
        &self,
        number: u64,
        waiting: impl Future<Output = io::Result<T>>,
    ) -> io::Result<T> {
        let (keep, evicted) = oneshot::channel();
        self.idle().insert(number, keep);
        let result = tokio::select! {
            result = waiting => result,
            _ = evicted => Err(io::ErrorKind::ConnectionAborted.into()),
        };
        self.idle().remove(&number);
        result
    }
}

/// Answers one connection's requests, one after another. `number` says how old it is among the user's.
async fn serve_connection(
    daemon: Arc<Daemon>,
    share: Arc<UserShare>,
    number: u64,
    peer: Peer,
    mut stream: UnixStream,
) -> io::Result<()> {
    let (mut reader, mut writer) = stream.split();
    let is_full = share.connections.available_permits() == 0;
    if is_full && !share.close_oldest_idle() {
        let busy = Refusal::limit(
            format!("this user has {CONNECTIONS_PER_USER} requests under way, which is the limit"),
            "wait for some of them to finish",
        );
        return reply(&mut writer, &Err(busy)).await;
    }
    let _place = share.connections.acquire().await;
    let mut session = None::<Session>;
    loop {
        let reviewing = session.as_ref().is_some_and(Session::is_reviewing);
        let patience = if reviewing { REVIEW_TIME } else { IDLE_TIME };
        let head = share
            .while_idle(number, receive_head(&mut reader, patience))
            .await?;
        let heartbeats = Heartbeats {
            writer: &writer,
            are_wanted: head.first_byte == Some(frame::WANTS_HEARTBEATS),
        };
        let receiving = share.while_idle(number, receive_body(&mut reader, &share, head));
        let (request, _room) = heartbeats.during(receiving).await?;
        let session = match &mut session {
            Some(session) => session,
            None => {
                let caller = heartbeats
                    .during(blocking(move || Caller::identify(peer)))
                    .await;
                session.insert(Session::new(
                    Arc::clone(&daemon),
                    caller,
                    Arc::clone(&share.work),
                ))
            }
        };
        let request = match request {
            Ok(request) => request,
            // After a bad frame there is no telling where the next one starts.
            Err(refusal) => {
                let refusal = session.refused("frame", None, refusal).await;
                return reply(&mut writer, &Err(refusal)).await;
            }
        };
        let answer = tokio::select! {
            biased;
            answer = heartbeats.during(session.answer(request)) => answer,
            // A client that leaves, or talks out of turn, stops waiting and prompting. Work that has started goes on.
            _ = reader.read_u8() => return Ok(()),
        };
        reply(&mut writer, &answer).await?;
    }
}

/// The start of a frame.
struct Head {
    length: usize,
    /// None if the frame is empty, or too large to be read.
    first_byte: Option<u8>,
}

/// They let a client tell a long request from a daemon that is stuck.
struct Heartbeats<'w> {
    writer: &'w WriteHalf<'w>,
    are_wanted: bool,
}

impl Heartbeats<'_> {
    async fn during<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            if let Ok(done) = timeout(frame::BETWEEN_HEARTBEATS, &mut work).await {
                return done;
            }
            if self.are_wanted {
                // So few bytes are written whole or not at all, and a client that does not read needs no more of them.
                let _ = self.writer.try_write(&frame::HEARTBEAT);
            }
        }
    }
}

async fn receive_head(reader: &mut ReadHalf<'_>, patience: Duration) -> io::Result<Head> {
    let length = timeout(patience, frame::read_length(reader)).await??;
    if length == 0 || length > frame::MAX_REQUEST_BYTES {
        return Ok(Head {
            length,
            first_byte: None,
        });
    }
    let first_byte = timeout(FRAME_TIME, reader.read_u8()).await??;
    Ok(Head {
        length,
        first_byte: Some(first_byte),
    })
}

async fn receive_body<'s>(
    reader: &mut ReadHalf<'_>,
    share: &'s UserShare,
    Head { length, first_byte }: Head,
) -> io::Result<(Result<Request>, Option<SemaphorePermit<'s>>)> {
    if length > frame::MAX_REQUEST_BYTES {
        return Ok((Err(frame::too_large(length)), None));
    }
    let is_large = length > SMALL_FRAME_BYTES;
    let charged_bytes = if is_large { length as u32 } else { 0 };
    let room = share.frame_bytes.acquire_many(charged_bytes).await.ok();
    let mut whole = first_byte.as_slice().chain(reader);
    let body = timeout(FRAME_TIME, frame::read_body(&mut whole, length)).await??;
    let parse = move || serde_json::from_slice(&body);
    let request = if is_large {
        blocking(parse).await
    } else {
        parse()
    };
    let malformed = |error: serde_json::Error| {
        Refusal::invalid(
            "the daemon cannot understand this request",
            "use the `sysknife` of the daemon's own release",
        )
        .with_detail(text::clipped(&error.to_string(), 200))
    };
    Ok((request.map_err(malformed), room))
}

async fn reply(writer: &mut WriteHalf<'_>, answer: &Result<Value>) -> io::Result<()> {
    timeout(FRAME_TIME, frame::write(writer, answer)).await?
}
