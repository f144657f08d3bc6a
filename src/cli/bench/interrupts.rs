//! Each Ctrl-C gives up more than the one before.

use tokio::sync::watch;

use crate::cli::error::{Result, error};
use crate::cli::signals::Signals;
use crate::cli::terminal;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urge {
    None,
    Finish,
    SkipWaiting,
    SkipCleanup,
}

pub struct Interrupts(watch::Receiver<Urge>);

impl Interrupts {
    pub fn install() -> Result<Self> {
        let (mut signals, (sender, receiver)) = (Signals::install()?, watch::channel(Urge::None));
        tokio::spawn(async move {
            for (urge, note) in [
                (Urge::Finish, "finishing (Ctrl-C again waits for no more messages)"),
                (Urge::SkipWaiting, "cleaning up (Ctrl-C again leaves the queues behind)"),
                (Urge::SkipCleanup, "stopping"),
            ] {
                signals.next().await;
                terminal::note(note);
                sender.send_replace(urge);
            }
        });
        Ok(Self(receiver))
    }

    /// Fails from the first one on.
    pub fn check(&self) -> Result<()> {
        if *self.0.borrow() == Urge::None { Ok(()) } else { Err(error!("interrupted")) }
    }

    /// Does `work`, but drops it once it has come to `urge`.
    pub async fn unless(&self, urge: Urge, work: impl Future<Output = Result<()>>) -> Result<()> {
        let mut receiver = self.0.clone();
        tokio::select! {
            biased;
            outcome = work => outcome,
            _ = receiver.wait_for(|reached| *reached >= urge) => Err(error!("interrupted")),
        }
    }
}
