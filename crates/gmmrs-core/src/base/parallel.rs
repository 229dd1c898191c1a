//! The thread pool, and the three ways that work is spread over it.
//!
//! The calling thread always works too, and recruits the pool only while no other call has it.
//! So concurrent callers never queue behind each other, and nested calls cannot deadlock.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;

use crate::{Error, Result, ensure};

/// Jobs of fewer CPU cycles than this end before a sleeping thread could wake.
pub const WORTH_THREADS: usize = 150_000;
/// Taking work from the queue costs about a fiftieth of this.
const BATCH_CYCLES: usize = 20_000;
const MAX_THREADS: usize = 1024;
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Sleeping and being woken costs more than the helpers' last items usually do, so the calling
/// thread first waits this long awake.
const PATIENCE: Duration = Duration::from_micros(300);
/// Results that may wait for an earlier one, and how long a thread sleeps when there are more.
const WAITING_PER_THREAD: usize = 4;
const NAP: Duration = Duration::from_micros(50);

static THREADS: AtomicUsize = AtomicUsize::new(0);
static POOL: ArcSwapOption<Pool> = ArcSwapOption::const_empty();
static INTERRUPT_CHECK: OnceLock<fn() -> Result<()>> = OnceLock::new();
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

struct Pool {
    process: u32,
    helpers: rayon::ThreadPool,
    busy: AtomicBool,
}

/// The sole use of the pool, until dropped.
struct Lease(Arc<Pool>);

impl Lease {
    fn try_acquire() -> Option<Self> {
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

/// Calls `work` on every item, with one `scratch` value for each thread that takes part.
///
/// `cycles` is a rough cost of the whole job. Of several errors, the earliest item's is returned.
pub fn for_each<I, W>(
    items: I,
    cycles: usize,
    scratch: impl Fn() -> W + Sync,
    work: impl Fn(&mut W, I::Item) -> Result<()> + Sync,
) -> Result<()>
where
    I: ExactSizeIterator + Send,
{
    if cycles < WORTH_THREADS {
        let mut scratch = scratch();
        for item in items {
            work(&mut scratch, item)?;
        }
        return Ok(());
    }
    let size = batch_size(items.len(), cycles);
    let count = items.len().div_ceil(size);
    let queue = Mutex::new(Queue { items: items.enumerate(), failure: None });
    // Works on the next batch of items, and returns whether there was one.
    let step = |own: &mut Option<W>| {
        let batch = queue.lock().unwrap().take(size);
        let Some(&(last, _)) = batch.last() else { return false };
        let own = own.get_or_insert_with(&scratch);
        for (index, item) in batch {
            let mut outcome = work(own, item);
            if index == last {
                outcome = outcome.and_then(|()| poll_interrupt());
            }
            if let Err(error) = outcome {
                queue.lock().unwrap().fail(index, error);
                break;
            }
        }
        true
    };
    let mut own = None;
    // The pool may come free at any batch.
    for left in (1..=count).rev() {
        if left > 1
            && let Some(lease) = Lease::try_acquire()
        {
            let helper = || {
                let mut own = None;
                while step(&mut own) {}
            };
            share(&lease.0, left - 1, &helper, &mut || while step(&mut own) {});
            break;
        }
        step(&mut own);
    }
    match queue.into_inner().unwrap().failure {
        Some((_, error)) => Err(error),
        None => Ok(()),
    }
}

/// How many of a job's items a thread takes at once.
fn batch_size(items: usize, cycles: usize) -> usize {
    (items.saturating_mul(BATCH_CYCLES) / cycles.max(1)).max(1)
}

/// Numbered items that wait for a thread, and the earliest one that has failed.
struct Queue<I> {
    items: I,
    failure: Option<(usize, Error)>,
}

impl<I: Iterator> Queue<I> {
    fn take(&mut self, most: usize) -> Vec<I::Item> {
        if self.failure.is_some() { Vec::new() } else { self.items.by_ref().take(most).collect() }
    }

    fn fail(&mut self, index: usize, error: Error) {
        if self.failure.as_ref().is_none_or(|(earlier, _)| index < *earlier) {
            self.failure = Some((index, error));
        }
    }
}

/// Runs `helper` on up to `wanted` threads of the pool while this thread runs `own`.
fn share(pool: &Pool, wanted: usize, helper: &(dyn Fn() + Sync), own: &mut dyn FnMut()) {
    let recruited = wanted.min(pool.size());
    let running = AtomicUsize::new(recruited);
    pool.helpers.in_place_scope(|scope| {
        for _ in 0..recruited {
            scope.spawn(|_| {
                helper();
                running.fetch_sub(1, SeqCst);
            });
        }
        own();
        let idle = Instant::now();
        while running.load(SeqCst) > 0 && idle.elapsed() < PATIENCE {
            std::thread::yield_now();
        }
    });
}

/// Passes each `produce(scratch, i)` to `consume` in order of `i`, whichever thread made it.
///
/// This fixed order is what makes sums identical on any number of threads.
pub fn in_order<W, R: Send>(
    count: usize,
    cycles: usize,
    scratch: impl Fn() -> W + Sync,
    produce: impl Fn(&mut W, usize) -> Result<R> + Sync,
    consume: impl FnMut(R) + Send,
) -> Result<()> {
    let next = AtomicUsize::new(0);
    let failed = AtomicBool::new(false);
    let waiting = Mutex::new((BTreeMap::new(), consume));
    let most_waiting = WAITING_PER_THREAD * num_threads() * batch_size(count, cycles);
    for_each(0..count, cycles, scratch, |scratch, index| {
        // If one thread stalls, the others' results must not pile up behind it.
        while index >= next.load(SeqCst) + most_waiting && !failed.load(SeqCst) {
            std::thread::sleep(NAP);
        }
        let mut guard = FailUnlessDone(Some(&failed));
        let result = produce(scratch, index)?;
        let (results, consume) = &mut *waiting.lock().unwrap();
        results.insert(index, result);
        while let Some(result) = results.remove(&next.load(SeqCst)) {
            consume(result);
            next.fetch_add(1, SeqCst);
        }
        guard.0 = None;
        Ok(())
    })
}

/// Releases the waiting threads when an item ends in an error or a panic.
struct FailUnlessDone<'a>(Option<&'a AtomicBool>);

impl Drop for FailUnlessDone<'_> {
    fn drop(&mut self) {
        if let Some(failed) = self.0 {
            failed.store(true, SeqCst);
        }
    }
}

/// Collects `produce(i)` for every `i` below `count`.
pub fn map<R: Send>(
    count: usize,
    cycles: usize,
    produce: impl Fn(usize) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let mut results: Vec<Option<R>> = (0..count).map(|_| None).collect();
    let fill = |(): &mut (), (index, slot): (usize, &mut Option<R>)| {
        *slot = Some(produce(index)?);
        Ok(())
    };
    for_each(results.iter_mut().enumerate(), cycles, || (), fill)?;
    Ok(results.into_iter().flatten().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Makes early items finish after later ones, on whichever threads take part.
    fn dawdle(index: usize) {
        if index.is_multiple_of(7) {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    #[test]
    fn results_arrive_in_order() {
        let produce = |index| {
            dawdle(index);
            Ok(index)
        };
        let mut seen = Vec::new();
        in_order(100, usize::MAX, || (), |(), index| produce(index), |index| seen.push(index))
            .unwrap();
        assert!(seen.into_iter().eq(0..100));
        assert!(map(100, usize::MAX, produce).unwrap().into_iter().eq(0..100));
    }

    #[test]
    fn the_earliest_error_is_passed_on_and_ends_the_job() {
        let started = AtomicUsize::new(0);
        let produce = |(): &mut (), index: usize| {
            started.fetch_add(1, SeqCst);
            dawdle(index);
            ensure!(index < 21, "item {index}");
            Ok(())
        };
        let error = in_order(100_000, usize::MAX, || (), produce, |()| ()).unwrap_err();
        assert_eq!(error.to_string(), "item 21");
        assert!(started.into_inner() <= 22 + num_threads());
    }

    #[test]
    fn cheap_items_keep_their_order_and_their_earliest_error() {
        let mut seen = Vec::new();
        in_order(5000, WORTH_THREADS, || (), |(), index| Ok(index), |index| seen.push(index))
            .unwrap();
        assert!(seen.into_iter().eq(0..5000));
        let produce = |(): &mut (), index: usize| {
            ensure!(index % 1000 < 999, "item {index}");
            Ok(())
        };
        let error = in_order(5000, WORTH_THREADS, || (), produce, |()| ()).unwrap_err();
        assert_eq!(error.to_string(), "item 999");
    }

    #[test]
    fn nested_calls_finish() {
        let inner =
            |outer: usize| Ok(map(5, usize::MAX, |index| Ok(outer * index))?.iter().sum::<usize>());
        assert_eq!(map(4, usize::MAX, inner).unwrap(), [0, 10, 20, 30]);
    }
}
