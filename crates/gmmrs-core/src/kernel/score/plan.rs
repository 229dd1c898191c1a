//! The choice of kernel for a pass. It depends on the model, the rows and the instruction set, and
//! never on the threads or on earlier calls.

use super::gaussians::Gaussians;
use super::need::Need;
use super::route::Route;
use super::scorer::Scorer;
use super::{sieve, strips};
use crate::base::subset::Subset;
use crate::kernel::precision::Precision;
use crate::kernel::tuning::{self, LEAST_SAVING};
use crate::{Layout, Real, Rows};

/// How the scores that a job needs will be found for some rows.
#[derive(Clone, Copy)]
pub struct Plan<'a> {
    gaussians: &'a Gaussians,
    rows: Rows<'a>,
    pub route: Route,
}

impl<'a> Plan<'a> {
    /// The cheapest plan for scoring in `T`.
    pub fn new<T: Real>(gaussians: &'a Gaussians, rows: Rows<'a>, need: Need) -> Self {
        let dense = Self { gaussians, rows, route: Route::dense(gaussians, rows.count()) };
        let Some(route) = dense.short_cut::<T>(need) else { return dense };
        let short = Self { route, ..dense };
        let count = tuning::PROBED_ROWS;
        let step = rows.count().min(u32::MAX as usize) / count;
        let probed: Vec<u32> = (0..count).map(|index| (index * step + step / 2) as u32).collect();
        let cost = short.scorer::<T>().cost_of_short_cut(Subset::Listed(&probed)) / count as f64;
        if cost < (1.0 - LEAST_SAVING) * dense.dense_cost::<T>() { short } else { dense }
    }

    /// One thread's means of following the plan.
    pub fn scorer<T: Real>(&self) -> Scorer<'a, T> {
        Scorer::on_route(self.gaussians, self.rows, self.route)
    }

    fn dense_cost<T>(&self) -> f64 {
        let gaussians = self.gaussians;
        tuning::dense_cost::<T>(gaussians.layout, gaussians.features(), gaussians.count())
    }

    /// The route that skips most scores, if it has a chance of paying.
    fn short_cut<T: Real>(&self, need: Need) -> Option<Route> {
        let gaussians = self.gaussians;
        let d = gaussians.features();
        let rows = self.rows.count();
        if gaussians.are_for_holes() {
            return None;
        }
        let route = match gaussians.layout {
            Layout::Diagonal => {
                // NEON has no instruction for it.
                let is_possible =
                    cfg!(target_arch = "x86_64") && gaussians.count() >= 4 * need.best;
                let least_cost = tuning::screen_cost::<T>(d, gaussians.count(), need.best as f64);
                let is_hopeful = least_cost < (1.0 - LEAST_SAVING) * self.dense_cost::<T>();
                (is_possible && is_hopeful && rows >= tuning::SCREEN_LEAST_ROWS)
                    .then_some(Route::Screen(need))
            }
            Layout::Full => {
                let is_possible =
                    need.best == 1 && (tuning::SIEVE_HEAD + 1..=sieve::MOST_FEATURES).contains(&d);
                let is_hopeful = gaussians.count() >= tuning::SIEVE_LEAST_COMPONENTS;
                (is_possible && is_hopeful && rows >= tuning::SIEVE_LEAST_ROWS)
                    .then_some(Route::Sieve(need))
            }
        }?;
        let is_centred = *gaussians.precision() != Precision::Uncentred;
        (is_centred && strips::shared_ratios(gaussians).is_none()).then_some(route)
    }
}
