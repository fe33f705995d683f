//! A session between two queues. Each direction has its own, so neither side ever waits for the other's turn.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use sysknife_guard::journal::Ending;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::{Notify, Semaphore};

use crate::delayed::Delayed;
use crate::session::{self, Outgoing, Questions, Session, SharedGate, TICK};
use crate::wire::frame::{self, Frame};
use crate::wire::message::Id;

/// Past this, whoever fills a queue waits.
const MAX_QUEUED_BYTES: usize = 256 << 10;
const STALL: Duration = Duration::from_secs(1);
const ONE_WRITE_BYTES: usize = 64 << 10;
/// Answers that the models may be reading at once.
const MAX_READINGS: u32 = 32;

pub struct Link {
    pub gate: SharedGate,
    pub session: RefCell<Session>,
    pub to_server: Queue,
    pub to_client: Queue,
    readings: Arc<Semaphore>,
    delayed_from_client: Rc<Delayed>,
    delayed_from_server: Rc<Delayed>,
}

#[derive(Default)]
pub struct Queue {
    messages: RefCell<VecDeque<String>>,
    bytes: Cell<usize>,
    is_closed: Cell<bool>,
    is_stalled: Cell<bool>,
    changed: Notify,
}

impl Link {
    pub fn open(gate: &SharedGate) -> Rc<Self> {
        let link = Rc::new(Self {
            gate: Rc::clone(gate),
            session: Session::new(gate).into(),
            to_server: Queue::default(),
            to_client: Queue::default(),
            readings: Semaphore::new(MAX_READINGS as usize).into(),
            delayed_from_client: Rc::default(),
            delayed_from_server: Rc::default(),
        });
        let weak = Rc::downgrade(&link);
        tokio::task::spawn_local(async move {
            loop {
                tokio::time::sleep(TICK).await;
                let Some(link) = weak.upgrade() else { break };
                let outgoing = link.session.borrow_mut().tick(None);
                link.send(outgoing);
            }
        });
        link
    }

    /// For a client whose messages come in one stream. It returns when the next one may be read.
    pub async fn take_from_stream(self: &Rc<Self>, frame: Frame) {
        let link = Rc::clone(self);
        let bytes = frame.bytes_held();
        let handling = async move {
            let outgoing = link.take_from_client(frame).await;
            link.send(outgoing);
        };
        self.delayed_from_client.handle(bytes, handling).await;
    }

    /// That stream has ended. What the client has sent still reaches the server.
    pub async fn end_of_stream(&self) {
        self.delayed_from_client.all_ended().await;
        self.to_server.close();
    }

    /// Sends on what may pass. What is for the client is returned.
    pub async fn take_from_client(&self, frame: Frame) -> Outgoing {
        let mut outgoing = session::on_client(&self.session, frame).await;
        if self.to_server.bytes.get() > frame::MAX_BYTES || self.to_server.is_closed.get() {
            let mut session = self.session.borrow_mut();
            for (id, _) in outgoing.awaited.drain(..) {
                let answer =
                    session.fail(&id, Ending::Failed, "is not reading, so this was not sent");
                outgoing.to_client.extend(answer);
            }
            outgoing.to_server.clear();
        }
        for message in outgoing.to_server.drain(..) {
            self.to_server.push(message);
        }
        outgoing
    }

    /// An answer that the models must read, or that waits for the gate, is sent on later, so that those behind it
    /// need not wait.
    pub async fn take_from_server(self: &Rc<Self>, frame: Frame) {
        let questions = self.session.borrow_mut().questions(&frame);
        let link = Rc::clone(self);
        if questions.is_empty() {
            let bytes = frame.bytes_held();
            self.delayed_from_server
                .handle(bytes, async move { link.relay(frame, questions).await })
                .await;
        } else {
            let place = Arc::clone(&self.readings).acquire_owned().await;
            tokio::task::spawn_local(async move {
                link.relay(frame, questions).await;
                drop(place);
            });
        }
        self.to_client.room().await;
    }

    async fn relay(&self, frame: Frame, questions: Questions) {
        let readings = questions.answered().await;
        let outgoing = session::on_server(&self.session, frame, &readings).await;
        self.send(outgoing);
    }

    pub fn fail(&self, ids: &[Id], ending: Ending, why: &str) {
        let mut session = self.session.borrow_mut();
        for id in ids {
            if !session.has_answer(id)
                && let Some(answer) = session.fail(id, ending, why)
            {
                self.to_client.push(answer);
            }
        }
    }

    /// The server is gone.
    pub async fn end(&self, why: &str) {
        self.to_server.close();
        // Its last answers may still be with the models or the gate, and so may requests that need an answer.
        drop(self.readings.acquire_many(MAX_READINGS).await);
        self.delayed_from_server.all_ended().await;
        self.delayed_from_client.all_ended().await;
        let awaited = self.session.borrow().awaited();
        self.fail(&awaited, Ending::Unknown, why);
        self.to_client.close();
    }

    pub fn is_idle(&self) -> bool {
        self.session.borrow().awaited().is_empty()
    }

    pub fn send(&self, outgoing: Outgoing) {
        for message in outgoing.to_server {
            self.to_server.push(message);
        }
        for message in outgoing.to_client {
            self.to_client.push(message);
        }
    }
}

impl Queue {
    pub fn push(&self, message: String) {
        if !self.is_closed.get() {
            self.bytes.update(|bytes| bytes + message.len());
            self.messages.borrow_mut().push_back(message);
            self.changed.notify_waiters();
        }
    }

    /// What is in it can still be taken.
    pub fn close(&self) {
        self.is_closed.set(true);
        self.changed.notify_waiters();
    }

    pub async fn closed(&self) {
        self.until(|| self.is_closed.get()).await;
    }

    /// None once it is closed and empty.
    pub async fn pop(&self) -> Option<String> {
        self.until(|| self.is_closed.get() || self.bytes.get() > 0)
            .await;
        self.pop_now()
    }

    fn pop_now(&self) -> Option<String> {
        let message = self.messages.borrow_mut().pop_front()?;
        self.bytes.update(|bytes| bytes - message.len());
        self.is_stalled.set(false);
        self.changed.notify_waiters();
        Some(message)
    }

    pub async fn room(&self) {
        self.until(|| self.is_closed.get() || self.bytes.get() < MAX_QUEUED_BYTES)
            .await;
    }

    /// Does not wait for a reader that has stopped, so that the caller still sees its own input end.
    pub async fn room_unless_stalled(&self) {
        if self.bytes.get() >= MAX_QUEUED_BYTES && !self.is_stalled.get() {
            self.is_stalled
                .set(tokio::time::timeout(STALL, self.room()).await.is_err());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.get() == 0
    }

    pub fn is_overfull(&self) -> bool {
        self.bytes.get() > 2 * frame::MAX_BYTES
    }

    async fn until(&self, holds: impl Fn() -> bool) {
        while !holds() {
            self.changed.notified().await;
        }
    }

    /// Writes a line for each message, until the queue or the writer closes.
    pub async fn write_to(&self, mut writer: impl AsyncWrite + Unpin) {
        while let Some(mut lines) = self.pop().await {
            lines.push('\n');
            while lines.len() < ONE_WRITE_BYTES
                && let Some(next) = self.pop_now()
            {
                lines.extend([&next, "\n"]);
            }
            if writer.write_all(lines.as_bytes()).await.is_err() || writer.flush().await.is_err() {
                return self.close();
            }
        }
    }
}
