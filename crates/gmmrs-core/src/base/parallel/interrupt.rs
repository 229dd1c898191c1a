//! Letting the caller end a long job, as Ctrl-C does.

use std::cell::Cell;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use crate::Result;

/// A person takes an answer within this time for immediate.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

static INTERRUPT_CHECK: OnceLock<fn() -> Result<()>> = OnceLock::new();

/// Installs a function that long calls poll on their calling thread. Its error ends the call.
pub fn set_interrupt_check(check: fn() -> Result<()>) {
    INTERRUPT_CHECK.get_or_init(|| check);
}

/// Runs the interrupt check if it is due. Long serial loops call this.
pub fn poll_interrupt() -> Result<()> {
    thread_local!(static LAST_POLL: Cell<Instant> = Cell::new(Instant::now()));
    let Some(check) = INTERRUPT_CHECK.get() else { return Ok(()) };
    if rayon::current_thread_index().is_some() || LAST_POLL.get().elapsed() < POLL_INTERVAL {
        return Ok(());
    }
    LAST_POLL.set(Instant::now());
    check()
}
