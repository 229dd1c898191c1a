//! Rows far outside the sample, which a start would otherwise know nothing about.
//!
//! One such row can ruin a component's covariance, and a few can be a cluster of their own.

use ndarray::Array2;

use super::{Source, Starter};
use crate::estimate::Floors;
use crate::kernel::cut;
use crate::{Data, Gmm, OwnedData, OwnedRows, Random, Result, Rows, Structure};

const MOST_STRAYS: usize = 256;
/// A rough model is enough to tell what is far from everything.
const SCOUT_COMPONENTS: usize = 8;
const SCOUT_ROWS: usize = 4096;
const BLOCK_ROWS: usize = 1 << 18;

/// The `n` rows with weight that score lowest, among those that score under `limit`.
pub fn least_likely(model: &Gmm, data: Data, limit: f64, n: usize) -> Result<Vec<usize>> {
    let (mut found, mut scores) = (Vec::<(f64, usize)>::new(), Vec::new());
    for block in cut(0..data.rows.count(), BLOCK_ROWS) {
        scores.resize(block.len(), 0.0);
        let scored = model.log_likelihood(data.rows.slice(block.clone()), &mut scores);
        scored.map_err(|error| error.renumbered(|row| block.start + row))?;
        let low = |&(score, row): &(f64, usize)| score < limit && data.weight(row) > 0.0;
        found.extend(scores.iter().copied().zip(block).filter(low));
        found.sort_by(|a, b| a.0.total_cmp(&b.0));
        found.truncate(n);
    }
    Ok(found.into_iter().map(|(_, row)| row).collect())
}

/// The sample followed by the source's strays, and their number, if there are any.
///
/// A stray falls twice as far below the typical score as any row of the sample does. It keeps its
/// own weight, while the sample's rows stand for all the others.
pub fn with_strays(
    source: &dyn Source,
    sample: Data,
    random: &mut Random,
) -> Result<Option<(OwnedData, usize)>> {
    let scale = source.n_rows()? as f64 / sample.rows.count() as f64;
    if scale == 1.0 {
        return Ok(None);
    }
    let few = sample.sample(SCOUT_ROWS, 0)?;
    let k = SCOUT_COMPONENTS.min(few.data().rows.count());
    let scout =
        Starter::new(few.data(), Structure::Diagonal, Floors::default())?.kmeans(k, random)?;
    let (count, mut scores) = (sample.rows.count(), vec![0.0; sample.rows.count()]);
    scout.log_likelihood(sample.rows, &mut scores)?;
    let lowest = scores.iter().copied().fold(f64::INFINITY, f64::min);
    let typical = *scores.select_nth_unstable_by(count / 2, f64::total_cmp).1;
    let strays = source.least_likely(&scout, 2.0 * lowest - typical, MOST_STRAYS)?;
    let strays = strays.view();
    let total = count + strays.rows.count();
    if total == count {
        return Ok(None);
    }
    let value =
        |(i, j)| if i < count { sample.rows.get(i, j) } else { strays.rows.get(i - count, j) };
    let weight = |i| if i < count { sample.weight(i) } else { strays.weight(i - count) / scale };
    let rows = Array2::from_shape_fn((total, sample.rows.width()), value);
    let rows = match (sample.rows, strays.rows) {
        (Rows::F32(_), Rows::F32(_)) => OwnedRows::F32(rows.mapv(|value| value as f32)),
        _ => OwnedRows::F64(rows),
    };
    Ok(Some((
        OwnedData { rows, weights: Some((0..total).map(weight).collect()), labels: None },
        total - count,
    )))
}
