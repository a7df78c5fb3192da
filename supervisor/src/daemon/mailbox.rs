//! The address of an actor on the call path. Messages that wait together travel as one.
//!
//! A turn of ractor's loop and a box for each message were a third of what a call cost the daemon.

use std::sync::Arc;

use parking_lot::Mutex;
use ractor::ActorRef;

pub struct Mailbox<M: Send + 'static> {
    pub actor: ActorRef<Mail<M>>,
    tray: Tray<M>,
}

/// Where an actor's messages wait. All its [`Mailbox`]es share one, which keeps them in order.
pub struct Tray<M>(Arc<Mutex<Vec<M>>>);

/// Tells an actor that its tray is no longer empty. If the actor has ended, dropping this drops the
/// messages, and what is in them answers for itself.
pub struct Mail<M>(Option<Tray<M>>);

impl<M: Send + 'static> Mailbox<M> {
    pub fn new(actor: ActorRef<Mail<M>>, tray: Tray<M>) -> Self {
        Self { actor, tray }
    }

    pub fn send(&self, message: M) {
        let mut waiting = self.tray.0.lock();
        waiting.push(message);
        let is_first = waiting.len() == 1;
        drop(waiting);
        if is_first {
            let _ = self.actor.cast(Mail(Some(self.tray.clone())));
        }
    }
}

impl<M> Mail<M> {
    /// The messages, oldest first.
    pub fn open(mut self) -> Vec<M> {
        self.take()
    }

    fn take(&mut self) -> Vec<M> {
        self.0.take().map(|tray| std::mem::take(&mut *tray.0.lock())).unwrap_or_default()
    }
}

impl<M> Drop for Mail<M> {
    fn drop(&mut self) {
        drop(self.take());
    }
}

impl<M> Default for Tray<M> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<M> Clone for Tray<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<M: Send + 'static> Clone for Mailbox<M> {
    fn clone(&self) -> Self {
        Self::new(self.actor.clone(), self.tray.clone())
    }
}

#[cfg(test)]
mod tests {
    use ractor::{Actor, ActorProcessingErr};
    use tokio::sync::oneshot;

    use super::*;

    /// Answers each message with its place in the mail that brought it.
    struct Counter;

    impl Actor for Counter {
        type Msg = Mail<oneshot::Sender<usize>>;
        type State = ();
        type Arguments = ();

        async fn pre_start(
            &self,
            _: ActorRef<Self::Msg>,
            (): (),
        ) -> Result<(), ActorProcessingErr> {
            Ok(())
        }

        async fn handle(
            &self,
            _: ActorRef<Self::Msg>,
            mail: Self::Msg,
            (): &mut (),
        ) -> Result<(), ActorProcessingErr> {
            for (place, asker) in mail.open().into_iter().enumerate() {
                asker.send(place).unwrap();
            }
            Ok(())
        }
    }

    #[tokio::test]
    async fn messages_arrive_together_and_in_order_or_are_dropped() {
        let (actor, ended) = Actor::spawn(None, Counter, ()).await.unwrap();
        let mailbox = Mailbox::new(actor, Tray::default());
        let ask = || {
            let (sender, answer) = oneshot::channel();
            mailbox.clone().send(sender);
            answer
        };
        for _ in 0..2 {
            let (first, second) = (ask(), ask());
            assert_eq!((first.await, second.await), (Ok(0), Ok(1)));
        }

        let (first, second) = (ask(), ask());
        mailbox.actor.kill();
        ended.await.unwrap();
        assert!(first.await.is_err() && second.await.is_err());
        assert!(ask().await.is_err() && ask().await.is_err());
    }
}
