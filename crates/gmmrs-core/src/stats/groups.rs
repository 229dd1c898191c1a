//! Rows grouped by their labels.

use std::ops::Range;

use crate::base::subset::Subset;

pub struct Groups {
    /// The rows, a group after a group.
    pub rows: Vec<u32>,
    groups: Vec<Group>,
}

struct Group {
    label: u32,
    /// Where its rows end.
    end: u32,
}

impl Groups {
    /// Groups the `chosen` rows with a counting sort. `order` has every label once.
    pub fn new(labels: &[u32], chosen: Subset, order: &[u32]) -> Self {
        let mut next = vec![0; order.len()];
        for row in chosen.iter() {
            next[labels[row] as usize] += 1;
        }
        let mut groups = Vec::with_capacity(order.len());
        let mut end = 0;
        for &label in order {
            end += std::mem::replace(&mut next[label as usize], end);
            groups.push(Group { label, end });
        }
        let mut rows = vec![0; chosen.len()];
        for row in chosen.iter() {
            let place = &mut next[labels[row] as usize];
            rows[*place as usize] = row as u32;
            *place += 1;
        }
        Self { rows, groups }
    }

    /// Each label that has rows at these positions, with those rows.
    pub fn within(&self, mut positions: Range<usize>) -> impl Iterator<Item = (usize, &[u32])> {
        let first = self.groups.partition_point(|group| group.end as usize <= positions.start);
        let last = self.groups.partition_point(|group| (group.end as usize) < positions.end);
        self.groups[first..=last].iter().filter_map(move |group| {
            let end = positions.end.min(group.end as usize);
            let members = &self.rows[std::mem::replace(&mut positions.start, end)..end];
            (!members.is_empty()).then_some((group.label as usize, members))
        })
    }
}
