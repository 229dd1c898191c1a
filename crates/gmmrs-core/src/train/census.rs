//! What the weights of rows amount to, and drawing rows in proportion to them.

use rand::RngExt;

use crate::Random;

/// Beyond this, float64 cannot tell a whole number from any other.
const LARGEST_COUNT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// What the rows' weights amount to.
#[derive(Clone, Copy, Debug)]
pub struct Census {
    /// How many rows have a weight above zero.
    pub rows: usize,
    pub weight: f64,
    pub squared_weight: f64,
    pub has_whole_weights: bool,
}

impl Census {
    pub fn unweighted(rows: usize) -> Self {
        Self { rows, weight: rows as f64, squared_weight: rows as f64, has_whole_weights: true }
    }

    pub fn of(weights: &[f64]) -> Self {
        let mut census = Self::unweighted(0);
        for &weight in weights {
            census.rows += usize::from(weight > 0.0);
            census.weight += weight;
            census.squared_weight += weight * weight;
            census.has_whole_weights &= weight.fract() == 0.0;
        }
        census
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            rows: self.rows + other.rows,
            weight: self.weight + other.weight,
            squared_weight: self.squared_weight + other.squared_weight,
            has_whole_weights: self.has_whole_weights && other.has_whole_weights,
        }
    }

    /// Whether each weight says how often its row occurred. Other weights give only ratios.
    pub fn are_counts(&self) -> bool {
        self.has_whole_weights && self.weight <= LARGEST_COUNT
    }

    /// How many rows the data counts for.
    pub fn effective_rows(&self) -> f64 {
        if self.are_counts() { self.weight } else { self.as_ratios() }
    }

    /// How many rows the weights count for if they give only ratios: Kish's (Σ w)² / Σ w².
    pub(super) fn as_ratios(&self) -> f64 {
        self.weight * (self.weight / self.squared_weight)
    }

    /// The rising places of a sample of at most `size` rows, for [`rows_along`].
    ///
    /// Counts give the very sample that the repeated rows would. Ratios get one place in each of
    /// `size` equal stretches of the weight.
    pub fn places(&self, size: usize, random: &mut Random) -> Vec<f64> {
        if !self.are_counts() {
            let stretch = self.weight / size as f64;
            return (0..size).map(|i| (i as f64 + random.random::<f64>()) * stretch).collect();
        }
        let picks = sample_rows(self.weight as usize, size, random);
        picks.into_iter().map(|pick| pick as f64 + 0.5).collect()
    }
}

/// The rising positions of `size` of `count` rows, or of all of them if there are no more.
fn sample_rows(count: usize, size: usize, random: &mut Random) -> Vec<usize> {
    if size >= count {
        return (0..count).collect();
    }
    let mut picks = rand::seq::index::sample(random, count, size).into_vec();
    picks.sort_unstable();
    picks
}

/// The row at each of some rising places, when the rows are laid end to end by their weights.
pub fn rows_along(weights: Option<&[f64]>, places: &[f64]) -> Vec<usize> {
    let Some(weights) = weights else {
        return places.iter().map(|&place| place as usize).collect();
    };
    let mut weighted = weights.iter().enumerate().filter(|(_, weight)| **weight > 0.0);
    let mut row = 0;
    let mut end = 0.0;
    let mut rows = Vec::with_capacity(places.len());
    for &place in places {
        // Rounding may leave a place just past the last row, which then takes it.
        while end <= place
            && let Some((next, weight)) = weighted.next()
        {
            row = next;
            end += weight;
        }
        rows.push(row);
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random_stream;

    #[test]
    fn counts_give_the_sample_of_the_repeated_rows() {
        let counts = [3.0, 0.0, 1.0, 40.0, 0.0, 7.0];
        let repeated: Vec<usize> =
            (0..counts.len()).flat_map(|row| vec![row; counts[row] as usize]).collect();
        for size in [1, 20, 51, 500] {
            let places = |census: Census| census.places(size, &mut random_stream(0, size));
            let of_counts = rows_along(Some(&counts), &places(Census::of(&counts)));
            let of_rows = rows_along(None, &places(Census::unweighted(repeated.len())));
            assert_eq!(of_counts, of_rows.iter().map(|&i| repeated[i]).collect::<Vec<_>>());
        }
    }
}
