//! The three ways that work is spread over the threads.
//!
//! The calling thread always works too, and recruits the pool only while no other call has it.
//! So concurrent callers never queue behind each other, and nested calls cannot deadlock.

mod interrupt;
mod pool;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

pub use interrupt::{poll_interrupt, set_interrupt_check};
pub use pool::{num_threads, set_num_threads, work_alone};

use crate::{Error, Result};
use pool::Lease;

/// Jobs of fewer CPU cycles than this end before a sleeping thread could wake.
pub const WORTH_THREADS: usize = 150_000;
/// Taking work from the queue costs about a fiftieth of this.
const BATCH_CYCLES: usize = 20_000;
/// Results that may wait for an earlier one, and how long a thread sleeps when there are more.
const WAITING_PER_THREAD: usize = 4;
const NAP: Duration = Duration::from_micros(50);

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
            let is_interrupted = || {
                let outcome = poll_interrupt();
                let mut queue = queue.lock().unwrap();
                if let Err(error) = outcome {
                    queue.fail(0, error);
                }
                queue.is_interrupted()
            };
            lease.share(left - 1, &helper, &mut || while step(&mut own) {}, &is_interrupted);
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
        let is_earliest = self.failure.as_ref().is_none_or(|(earlier, _)| index < *earlier);
        if !self.is_interrupted() && (is_earliest || matches!(error, Error::External(_))) {
            self.failure = Some((index, error));
        }
    }

    /// Whether the caller's own code has failed, which outranks any item's error.
    fn is_interrupted(&self) -> bool {
        matches!(self.failure, Some((_, Error::External(_))))
    }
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
    use crate::ensure;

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
