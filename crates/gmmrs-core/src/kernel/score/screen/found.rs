//! The entries of a strip's lists, gathered a vector at a time.
//!
//! A row has tens of them, and taking those one by one costs as much as estimating all its scores.

use fearless_simd::prelude::*;

use crate::base::pairs::Pair;
use crate::kernel::scores::Lists;
use crate::simd::{Buffer, MOST_LANES, Real, STRIP, cast, lanes, room, zeros};

/// A *tag* holds an entry's component in its low bits, then its row. It is negative if the score
/// has to be exact.
const COMPONENT_BITS: u32 = 24;
pub const EXACT: i32 = i32::MIN;

#[inline(always)]
pub fn tag(row: usize, component: usize) -> i32 {
    (row << COMPONENT_BITS | component) as i32
}

#[inline(always)]
fn pair(tag: i32) -> Pair {
    Pair {
        row: (tag as u32 >> COMPONENT_BITS) % STRIP as u32,
        component: tag as u32 % (1 << COMPONENT_BITS),
    }
}

pub struct Found {
    tags: Buffer<i32>,
    estimates: Buffer<f32>,
    /// The entries whose scores have to be exact.
    pub wanted: Vec<Pair>,
    /// Where each of those is in the lists, if those hold estimates too.
    places: Buffer<i32>,
}

impl Default for Found {
    fn default() -> Self {
        Self {
            tags: Buffer::new(64),
            estimates: zeros(0),
            wanted: Vec::new(),
            places: Buffer::new(64),
        }
    }
}

impl Found {
    /// The tags and estimates from entry `start` on: `count` of each, and a vector more.
    #[inline(always)]
    pub(super) fn room(&mut self, start: usize, count: usize) -> (&mut [i32], &mut [f32]) {
        let end = start + count + MOST_LANES;
        (&mut room(&mut self.tags, end)[start..], &mut room(&mut self.estimates, end)[start..])
    }

    pub fn places(&self) -> &[i32] {
        &self.places[..self.wanted.len()]
    }

    /// Gives the lists their components, and wants every score.
    #[inline(always)]
    pub(super) fn want_all<T: Real>(&mut self, lists: &mut Lists<T>) {
        self.want_first(lists.entries());
        lists.set_components(&self.wanted);
    }

    /// Gives the lists their components and estimates, and wants the scores that are tagged exact.
    #[inline(always)]
    pub(super) fn want_tagged<T: Real, S: Simd>(&mut self, simd: S, lists: &mut Lists<T>) {
        let entries = lists.entries();
        lists.make_room(entries);
        cast(&self.estimates[..entries], &mut lists.values);
        for (component, &tag) in lists.components.iter_mut().zip(&self.tags[..entries]) {
            *component = pair(tag).component;
        }

        let len = lanes::<f32, S>(simd);
        let tags = &mut self.tags[..entries + len];
        tags[entries..].fill(0);
        let places = room(&mut self.places, entries + len);
        let mut place = S::i32s::from_fn(simd, |lane| lane as i32);
        let mut count = 0;
        for start in (0..entries).step_by(len) {
            let vector = S::i32s::from_slice(simd, &tags[start..][..len]);
            let is_exact = vector.simd_lt(0);
            vector.compress(is_exact).store_slice(&mut tags[count..][..len]);
            place.compress(is_exact).store_slice(&mut places[count..][..len]);
            count += is_exact.to_bitmask().count_ones() as usize;
            place += len as i32;
        }
        self.want_first(count);
    }

    #[inline(always)]
    fn want_first(&mut self, count: usize) {
        self.wanted.resize(count, Pair::default());
        for (slot, &tag) in self.wanted.iter_mut().zip(&self.tags[..count]) {
            *slot = pair(tag);
        }
    }
}
