//! Starts from labels.

use super::Starter;
use crate::train::Passes;
use crate::{Gmm, Result, Rows, Stats, linalg};

/// The Gaussian of each of `k` labels, and the statistics behind them.
///
/// Every row of `partition` that has weight has a label. A label with no rows gets a wide component
/// at the centre of the data.
pub fn from_partition(
    starter: &mut Starter,
    partition: &dyn Passes,
    rows: f64,
    k: usize,
) -> Result<(Gmm, Stats)> {
    let scales = &starter.survey.scales;
    let centres = linalg::stack(std::iter::repeat_n(&scales.centres, k), scales.n_features());
    let shell = scales.spheres(centres, &starter.structure)?;
    let stats = partition.accumulate(&shell)?;
    let mut rule = starter.rule.clone();
    if let Some(regulariser) = &mut rule.regulariser {
        regulariser.rows = rows;
    }
    let (model, _) = rule.apply_in_fit(&shell, &stats)?;
    starter.rule.floors = rule.floors;
    Ok((model, stats))
}

/// Two starts for rows of which some are labelled, in both of which component k is class k.
///
/// The first renumbers `clusters`, which were found without the labels, and is best when the labels
/// are few. The second has the Gaussians of the `classes` in their place.
pub fn matched_to_classes(clusters: &Gmm, classes: &Gmm, occupancy: &[f64]) -> Result<[Gmm; 2]> {
    let k = clusters.n_components();
    let mut scores = vec![0.0f64; k * k];
    clusters.component_log_likelihood(Rows::from(classes.means().view()), &mut scores)?;
    let mut pairs = Vec::new();
    for (class, of_class) in scores.chunks_exact(k).enumerate() {
        let best = of_class.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        for (cluster, score) in of_class.iter().enumerate() {
            // A class with no labelled rows chooses last.
            pairs.push((occupancy[class].ln() + score - best, class, cluster));
        }
    }
    pairs.sort_by(|a, b| b.0.total_cmp(&a.0));

    let mut partners = vec![None; k];
    let mut is_taken = vec![false; k];
    for (_, class, cluster) in pairs {
        if partners[class].is_none() && !is_taken[cluster] {
            partners[class] = Some(clusters.component(cluster));
            is_taken[cluster] = true;
        }
    }
    let renumbered: Vec<_> = partners.into_iter().flatten().collect();
    let mut replaced = renumbered.clone();
    for (class, component) in replaced.iter_mut().enumerate() {
        if occupancy[class] > 0.0 {
            component.mean = classes.mean(class).to_vec();
            component.covariance = classes.covariance(class).to_vec();
        }
    }
    let build = |components| Gmm::constrained(clusters.structure().clone(), components);
    Ok([build(renumbered)?, build(replaced)?])
}
