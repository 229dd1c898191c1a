//! Pairs of a row and a component, and their grouping by component.

#[derive(Clone, Copy, Debug, Default)]
pub struct Pair {
    pub row: u32,
    pub component: u32,
}

/// The positions of some pairs, grouped by component with a counting sort.
#[derive(Default)]
pub struct ByComponent {
    ends: Vec<u32>,
    pub order: Vec<u32>,
}

impl ByComponent {
    pub fn sort(&mut self, pairs: &[Pair], components: usize) {
        self.ends.clear();
        self.ends.resize(components, 0);
        for pair in pairs {
            self.ends[pair.component as usize] += 1;
        }
        counts_to_starts(&mut self.ends);
        self.order.resize(pairs.len(), 0);
        for (position, pair) in (0..).zip(pairs) {
            let end = &mut self.ends[pair.component as usize];
            self.order[*end as usize] = position;
            *end += 1;
        }
    }

    /// Each component that has pairs, with their positions in rising order.
    pub fn groups(&self) -> impl Iterator<Item = (usize, &[u32])> {
        groups(&self.order, &self.ends)
    }
}

/// Replaces the size of each group with the position at which it starts.
#[inline(always)]
pub fn counts_to_starts(counts: &mut [u32]) {
    let mut total = 0;
    for slot in counts {
        total += std::mem::replace(slot, total);
    }
}

/// The index and the items of each group that has any, given where each group ends.
#[inline(always)]
pub fn groups<'a, E>(items: &'a [E], ends: &'a [u32]) -> impl Iterator<Item = (usize, &'a [E])> {
    let mut start = 0;
    ends.iter().enumerate().filter_map(move |(index, &end)| {
        let group = &items[start..end as usize];
        start = end as usize;
        (!group.is_empty()).then_some((index, group))
    })
}
