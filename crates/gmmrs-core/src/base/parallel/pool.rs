//! The one pool of helper threads, which one call at a time may lease.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::Thread;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;

use super::interrupt::{POLL_INTERVAL, heed};
use crate::{Result, ensure};

/// More than any machine has cores: a larger number is a slip.
const MAX_THREADS: usize = 1024;
/// Sleeping and being woken costs more than the helpers' last items usually do, so the calling
/// thread first waits this long awake.
const PATIENCE: Duration = Duration::from_micros(300);

static THREADS: AtomicUsize = AtomicUsize::new(0);
static POOL: ArcSwapOption<Pool> = ArcSwapOption::const_empty();
thread_local!(static ALONE: Cell<bool> = const { Cell::new(false) });

/// Sets how many threads one call may use, the caller's included.
pub fn set_num_threads(threads: usize) -> Result<()> {
    ensure!(
        (1..=MAX_THREADS).contains(&threads),
        "the number of threads must be from 1 to {MAX_THREADS}, not {threads}"
    );
    THREADS.store(threads, SeqCst);
    Ok(())
}

pub fn num_threads() -> usize {
    if THREADS.load(SeqCst) == 0 {
        THREADS.store(std::thread::available_parallelism().map_or(1, usize::from), SeqCst);
    }
    THREADS.load(SeqCst)
}

/// Keeps this thread's calls off the pool, for a caller whose other cores have work already.
pub fn work_alone(alone: bool) {
    ALONE.set(alone);
}

struct Pool {
    process: u32,
    helpers: rayon::ThreadPool,
    busy: AtomicBool,
}

/// The sole use of the pool, until dropped.
pub struct Lease(Arc<Pool>);

impl Lease {
    pub fn try_acquire() -> Option<Self> {
        let helpers = num_threads() - 1;
        if helpers == 0 || ALONE.get() {
            return None;
        }
        let process = std::process::id();
        let pool = match POOL.load_full() {
            Some(pool) if pool.process == process && pool.size() == helpers => pool,
            stale => {
                // A forked child has none of its parent's threads, so it must not signal them.
                std::mem::forget(stale.filter(|pool| pool.process != process));
                let builder = rayon::ThreadPoolBuilder::new().num_threads(helpers);
                let helpers = builder.thread_name(|i| format!("gmmrs-{i}")).build().ok()?;
                let pool = Arc::new(Pool { process, helpers, busy: AtomicBool::new(false) });
                POOL.store(Some(pool.clone()));
                pool
            }
        };
        let was_busy = pool.busy.swap(true, SeqCst);
        if was_busy { None } else { Some(Self(pool)) }
    }

    /// Runs `helper` on up to `wanted` threads of the pool while this thread runs `own`.
    ///
    /// An item may be a whole fit, so this thread then goes on asking if the job `is_interrupted`.
    pub fn share(
        &self,
        wanted: usize,
        helper: &(dyn Fn() + Sync),
        own: &mut dyn FnMut(),
        is_interrupted: &dyn Fn() -> bool,
    ) {
        let pool = &self.0;
        let recruited = wanted.min(pool.size());
        let running = AtomicUsize::new(recruited);
        let interrupted = Arc::new(AtomicBool::new(false));
        let caller = std::thread::current();
        pool.helpers.in_place_scope(|scope| {
            for _ in 0..recruited {
                scope.spawn(|_| {
                    let _helping = Helping { running: &running, caller: &caller };
                    heed(interrupted.clone());
                    helper();
                });
            }
            own();
            let idle = Instant::now();
            while running.load(SeqCst) > 0 && idle.elapsed() < PATIENCE {
                std::thread::yield_now();
            }
            while running.load(SeqCst) > 0 && !is_interrupted() {
                std::thread::park_timeout(POLL_INTERVAL);
            }
            interrupted.store(true, SeqCst);
        });
    }
}

/// Tells the calling thread when a helper has ended, even by a panic.
struct Helping<'a> {
    running: &'a AtomicUsize,
    caller: &'a Thread,
}

impl Drop for Helping<'_> {
    fn drop(&mut self) {
        self.running.fetch_sub(1, SeqCst);
        self.caller.unpark();
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.busy.store(false, SeqCst);
    }
}

impl Pool {
    fn size(&self) -> usize {
        self.helpers.current_num_threads()
    }
}
