//! Refusing a job that memory cannot hold. An allocation that fails would end the process.
//!
//! Rows are the caller's and results are NumPy's, so what the core allocates follows the size of
//! a model. Each step that makes something of that size first checks for room for a few more.

use crate::{Error, Layout, Result};

/// Less than this is not worth a call to the system.
const PROBED_BYTES: usize = 16 << 20;
/// Less than this is not worth reading its reports, which takes about 30 µs.
const REPORTED_BYTES: usize = 256 << 20;
/// Matrices that a step holds while it works on one covariance, as measured on a model of one.
const SCRATCH_MATRICES: usize = 5;

/// Fails unless there is room for `copies` of the means and covariances of a model of this shape.
pub fn check_room_for(copies: usize, layout: Layout, k: usize, d: usize) -> Result<()> {
    let values = copies * k * (d + layout.size(d)) + SCRATCH_MATRICES * layout.size(d);
    check_room(values * size_of::<f64>())
}

/// Fails unless this many more bytes could be allocated and used now.
pub fn check_room(bytes: usize) -> Result<()> {
    let fits = bytes < PROBED_BYTES
        || (can_reserve(bytes)
            && (bytes < REPORTED_BYTES || available().is_none_or(|x| bytes <= x)));
    if fits { Ok(()) } else { Err(Error::Memory { bytes }) }
}

/// The pages are never touched, so this costs a few microseconds whatever their number.
fn can_reserve(bytes: usize) -> bool {
    let mut probe = Vec::<u8>::new();
    let is_granted = probe.try_reserve_exact(bytes).is_ok();
    std::hint::black_box(&probe);
    is_granted
}

/// Linux grants more than it has, and kills the process that uses it. Other systems give `None`.
fn available() -> Option<usize> {
    let machine = std::fs::read_to_string("/proc/meminfo").ok()?;
    let swap = field(&machine, "SwapFree:")? * 1024;
    let free = field(&machine, "MemAvailable:")? * 1024;
    Some(swap + free.min(available_in_container().unwrap_or(usize::MAX)))
}

fn available_in_container() -> Option<usize> {
    let limit = std::fs::read_to_string("/sys/fs/cgroup/memory.max").ok()?;
    let usage = std::fs::read_to_string("/sys/fs/cgroup/memory.stat").ok()?;
    Some(limit.trim().parse::<usize>().ok()?.saturating_sub(field(&usage, "anon ")?))
}

/// The number on the line that starts with `name`.
fn field(report: &str, name: &str) -> Option<usize> {
    let rest = report.lines().find_map(|line| line.strip_prefix(name))?;
    rest.split_whitespace().next()?.parse().ok()
}
