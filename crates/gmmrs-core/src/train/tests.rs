//! Properties of whole runs of EM.

use std::cell::Cell;

use super::em::Purpose;
use super::stopping::Stopping;
use super::{Accelerator, Em, Fit, Passes};
use crate::estimate::UpdateRule;
use crate::stats::Totals;
use crate::testing::{draw, random_model};
use crate::{Data, Gmm, Layout, Result, Rows, Stats};

/// Rows that count the passes over them.
struct Counted<'a> {
    data: Data<'a>,
    passes: Cell<usize>,
}

impl Passes for Counted<'_> {
    fn accumulate(&self, model: &Gmm) -> Result<Stats> {
        self.passes.set(self.passes.get() + 1);
        self.data.accumulate(model)
    }

    fn score(&self, model: &Gmm) -> Result<Totals> {
        self.passes.set(self.passes.get() + 1);
        self.data.score(model)
    }
}

/// A model whose components overlap, so that EM is slow, and a start with its means drawn together.
fn slow_problem(layout: Layout, k: usize, d: usize) -> (Gmm, Gmm) {
    let truth = random_model(layout, k, d, 1.5);
    let weights = truth.weights().to_vec();
    let covariances = truth.covariances() * 2.0;
    let start = Gmm::new(truth.structure().clone(), weights, truth.means() * 0.3, covariances);
    (truth, start.unwrap())
}

/// Goes on from `fit` up to `max_iter` iterations, or until `observer` stops it.
fn run(
    passes: &dyn Passes,
    fit: Fit,
    max_iter: usize,
    accelerate: bool,
    mut observer: impl FnMut(&Fit) -> bool,
) -> Fit {
    let stopping = Stopping::Tolerance(0.0);
    let em = Em { passes, valid: None, max_iter, stopping, accelerate, purpose: Purpose::Final };
    em.run(fit, &mut UpdateRule::default(), &mut |fit| Ok(observer(fit))).unwrap()
}

#[test]
fn acceleration_saves_passes_and_never_lowers_the_likelihood() {
    const PLAIN_PASSES: usize = 60;
    for (layout, k, d) in [(Layout::Diagonal, 3, 2), (Layout::Diagonal, 8, 5), (Layout::Full, 4, 3)]
    {
        let (truth, start) = slow_problem(layout, k, d);
        let x = draw(&truth, 20_000);
        let data = Data::from(Rows::from(x.view()));
        let plain = run(&data, start.clone().into(), PLAIN_PASSES, false, |_| false);
        let target = plain.history.latest(1)[0];

        let counted = Counted { data, passes: Cell::new(0) };
        let has_arrived = |fit: &Fit| fit.history.latest(1)[0] >= target;
        let fast = run(&counted, start.into(), PLAIN_PASSES, true, has_arrived);
        assert!(has_arrived(&fast));
        let passes = counted.passes.get();
        assert!(2 * passes < PLAIN_PASSES, "{passes} passes for {k} components");
        for fit in [plain, fast] {
            let curve = fit.history.latest(usize::MAX);
            assert!(curve.windows(2).all(|step| step[1] >= step[0] - 1e-12), "{curve:?}");
        }
    }
}

#[test]
fn a_fit_goes_on_from_its_saved_numbers_to_the_bit() {
    let (truth, start) = slow_problem(Layout::Full, 4, 3);
    let x = draw(&truth, 2000);
    let data = Data::from(Rows::from(x.view()));
    let whole = run(&data, start.clone().into(), 12, true, |_| false);
    let half = run(&data, start.into(), 12, true, |fit| fit.history.iterations() == 6);

    let forgetful = Fit { accelerator: Accelerator::default(), ..half.clone() };
    assert_ne!(run(&data, forgetful, 12, true, |_| false).model.means(), whole.model.means());
    let accelerator =
        Accelerator::from_numbers(&half.accelerator.to_numbers(), &half.model).unwrap();
    let resumed = run(&data, Fit { accelerator, ..half }, 12, true, |_| false);
    assert_eq!(resumed.model.means(), whole.model.means());
    assert_eq!(resumed.history.log_likelihood, whole.history.log_likelihood);
}
