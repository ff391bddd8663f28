//! Sets of integers as sorted, inclusive ranges: the arithmetic under ports, protocols and addresses.

use std::sync::Arc;

/// The ranges neither touch nor overlap, so equal sets are equal values. Clones share their storage.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ranges(Arc<[(u128, u128)]>);

impl Ranges {
    pub fn span(first: u128, last: u128) -> Self {
        Self(Arc::new([(first.min(last), first.max(last))]))
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (u128, u128)> + '_ {
        self.0.iter().copied()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many numbers the set holds, up to `u128::MAX`.
    pub fn size(&self) -> u128 {
        self.iter().fold(0, |sum: u128, (first, last)| {
            sum.saturating_add(last - first).saturating_add(1)
        })
    }

    /// The ranges that end at or after `value`.
    fn reaching(&self, value: u128) -> &[(u128, u128)] {
        &self.0[self.0.partition_point(|&(_, last)| last < value)..]
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        if self.0.len() > other.0.len() {
            return other.overlaps(self);
        }
        self.0
            .iter()
            .any(|&(first, last)| matches!(other.reaching(first), [next, ..] if next.0 <= last))
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.0.iter().all(|&(first, last)| {
            matches!(self.reaching(first), [next, ..] if next.0 <= first && last <= next.1)
        })
    }

    pub fn union(&self, other: &Self) -> Self {
        self.iter().chain(other.iter()).collect()
    }

    pub fn intersection(&self, other: &Self) -> Self {
        if self.0.len() > other.0.len() {
            return other.intersection(self);
        }
        if other.covers(self) {
            return self.clone();
        }
        let mut shared = Vec::new();
        for (first, last) in self.iter() {
            let inside = other.reaching(first).iter();
            shared.extend(
                inside
                    .take_while(|range| range.0 <= last)
                    .map(|range| (range.0.max(first), range.1.min(last))),
            );
        }
        Self(shared.into())
    }

    pub fn minus(&self, other: &Self) -> Self {
        if !self.overlaps(other) {
            return self.clone();
        }
        let mut left = Vec::with_capacity(self.0.len() + 1);
        'ranges: for (mut first, last) in self.iter() {
            for hole in other.reaching(first) {
                if hole.0 > last {
                    break;
                }
                if hole.0 > first {
                    left.push((first, hole.0 - 1));
                }
                if hole.1 >= last {
                    continue 'ranges;
                }
                first = hole.1 + 1;
            }
            left.push((first, last));
        }
        Self(left.into())
    }
}

impl FromIterator<(u128, u128)> for Ranges {
    fn from_iter<I: IntoIterator<Item = (u128, u128)>>(ranges: I) -> Self {
        let mut ranges: Vec<_> = ranges.into_iter().collect();
        ranges.sort_unstable();
        ranges.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1.saturating_add(1);
            if touches {
                kept.1 = kept.1.max(next.1);
            }
            touches
        });
        Self(ranges.into())
    }
}

impl FromIterator<Self> for Ranges {
    fn from_iter<I: IntoIterator<Item = Self>>(sets: I) -> Self {
        sets.into_iter().flat_map(|set| set.0.to_vec()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The set whose members are the bits of `mask`, counted from `base`.
    fn from_bits(mask: u8, base: u128) -> Ranges {
        let members = (0..6).filter(|bit| mask >> bit & 1 == 1);
        members.map(|bit| (base + bit, base + bit)).collect()
    }

    #[test]
    fn arithmetic_agrees_with_bit_masks_at_both_ends_of_the_axis() {
        for base in [0, u128::MAX - 5] {
            for (a, b) in (0..64).flat_map(|a| (0..64).map(move |b| (a, b))) {
                let (left, right) = (from_bits(a, base), from_bits(b, base));
                assert_eq!(left.union(&right), from_bits(a | b, base));
                assert_eq!(left.intersection(&right), from_bits(a & b, base));
                assert_eq!(left.minus(&right), from_bits(a & !b, base));
                assert_eq!(left.overlaps(&right), a & b != 0);
                assert_eq!(left.covers(&right), a & b == b);
                assert_eq!(left.size(), u128::from(a.count_ones()));
            }
        }
    }
}
