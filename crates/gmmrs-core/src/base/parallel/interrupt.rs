//! Letting the caller end a long job, as Ctrl-C does.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crate::{Error, Result};

/// A person takes an answer within this time for immediate.
pub const POLL_INTERVAL: Duration = Duration::from_millis(100);

static INTERRUPT_CHECK: OnceLock<fn() -> Result<()>> = OnceLock::new();
thread_local!(static HEEDED: RefCell<Option<Arc<AtomicBool>>> = const { RefCell::new(None) });

/// Installs a function that long calls poll on their calling thread. Its error ends the call.
pub fn set_interrupt_check(check: fn() -> Result<()>) {
    INTERRUPT_CHECK.get_or_init(|| check);
}

/// Makes a thread of the pool end its work once the thread that it helps has set this flag.
pub fn heed(is_interrupted: Arc<AtomicBool>) {
    HEEDED.set(Some(is_interrupted));
}

/// Runs the interrupt check if it is due. Long serial loops call this.
pub fn poll_interrupt() -> Result<()> {
    thread_local!(static LAST_POLL: Cell<Instant> = Cell::new(Instant::now()));
    let Some(check) = INTERRUPT_CHECK.get() else { return Ok(()) };
    if let Some(is_interrupted) = HEEDED.with_borrow(|flag| flag.as_ref().map(|f| f.load(SeqCst))) {
        // The job's queue holds the real cause already, and keeps that.
        return if is_interrupted { Err(Error::External("interrupted".into())) } else { Ok(()) };
    }
    if LAST_POLL.get().elapsed() < POLL_INTERVAL {
        return Ok(());
    }
    LAST_POLL.set(Instant::now());
    check()
}
