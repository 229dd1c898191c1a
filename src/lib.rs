//! The Python module `gmmrs._core`. It converts arrays, releases the GIL and maps errors.

mod acoustic;
mod bridge;
mod delimited;
mod estimate;
mod format;
mod history;
mod hmm;
mod kaldi;
mod masks;
mod model;
mod online;
mod passes;
mod sources;
mod sptk;
mod stats;
mod train;
mod variational;
mod verify;

use gmmrs_core::parallel;
use gmmrs_core::simd;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use bridge::OrRaise;

/// Sets how many threads one call may use, the calling thread included.
#[pyfunction]
fn set_num_threads(threads: i64) -> PyResult<()> {
    parallel::set_num_threads(threads.try_into().unwrap_or(0)).or_raise()
}

/// How many threads one call may use.
#[pyfunction]
fn get_num_threads() -> usize {
    parallel::num_threads()
}

/// Keeps this thread's calls from using other threads, or lets them again.
#[pyfunction]
fn work_alone(alone: bool) {
    parallel::work_alone(alone)
}

/// Raises `MemoryError` unless so many more bytes are to be had, for a library that would abort.
#[pyfunction]
fn check_room(bytes: usize) -> PyResult<()> {
    gmmrs_core::memory::check_room(bytes).or_raise()
}

/// The instruction set in use: "avx512", "avx2", "neon" or "portable".
#[pyfunction]
fn simd_level() -> &'static str {
    simd::simd_name()
}

#[pyfunction]
fn set_simd_cap(name: &str) -> PyResult<()> {
    simd::set_simd_cap(name).or_raise()
}

/// Applies an environment variable, unless it is unset or empty.
fn configure(name: &str, apply: impl Fn(&str) -> gmmrs_core::Result<()>) -> PyResult<()> {
    let Some(value) = std::env::var(name).ok().filter(|value| !value.is_empty()) else {
        return Ok(());
    };
    apply(value.trim()).map_err(|error| PyValueError::new_err(format!("{name}={value}: {error}")))
}

/// Until it has seen a large block freed, glibc hands each array of a model back to the system and
/// faults the next one in, which takes several times as long as filling it.
fn warm_allocator() {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(8 << 20)));
}

#[pymodule]
fn _core(module: &Bound<PyModule>) -> PyResult<()> {
    configure("GMMRS_SIMD", simd::set_simd_cap)?;
    configure("GMMRS_NUM_THREADS", |value| parallel::set_num_threads(value.parse().unwrap_or(0)))?;
    warm_allocator();
    parallel::set_interrupt_check(bridge::check_signals);
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(set_num_threads, module)?)?;
    module.add_function(wrap_pyfunction!(get_num_threads, module)?)?;
    module.add_function(wrap_pyfunction!(work_alone, module)?)?;
    module.add_function(wrap_pyfunction!(check_room, module)?)?;
    module.add_function(wrap_pyfunction!(simd_level, module)?)?;
    module.add_function(wrap_pyfunction!(set_simd_cap, module)?)?;
    acoustic::register(module)?;
    delimited::register(module)?;
    estimate::register(module)?;
    format::register(module)?;
    hmm::register(module)?;
    kaldi::register(module)?;
    masks::register(module)?;
    model::register(module)?;
    online::register(module)?;
    sources::register(module)?;
    sptk::register(module)?;
    stats::register(module)?;
    train::register(module)?;
    verify::register(module)?;
    // The module is private, and a list of its names would be one more to keep in the stub.
    module.delattr("__all__")
}
