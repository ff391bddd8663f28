//! Pairs written list items with live ones.

use std::collections::{HashMap, HashSet, VecDeque};

/// Which written item each live item belongs to, and the reverse.
pub struct Pairing {
    live_of: Vec<Option<usize>>,
    written_of: Vec<Option<usize>>,
    /// The live items whose partner does not fit them.
    forced: HashSet<usize>,
}

impl Pairing {
    /// As many pairs as `fits(written, live)` allows. Taking the first fit is not enough: `{a: 1}`
    /// also fits the only live item that `{a: 1, b: 2}` fits.
    pub fn largest(written: usize, live: usize, fits: impl Fn(usize, usize) -> bool) -> Pairing {
        let mut pairing = Pairing {
            live_of: vec![None; written],
            written_of: vec![None; live],
            forced: HashSet::new(),
        };
        // Most items stay where they are, so that is asked first, and only once.
        let in_place: Vec<bool> = (0..written.min(live)).map(|i| fits(i, i)).collect();
        let fits = |w: usize, l: usize| {
            if w == l {
                in_place.get(w) == Some(&true)
            } else {
                fits(w, l)
            }
        };
        for i in (0..written.min(live)).filter(|&i| fits(i, i)) {
            pairing.pair(i, i);
        }
        for w in 0..written {
            if pairing.live_of(w).is_none() {
                pairing.make_room(w, &fits);
            }
        }
        pairing
    }

    /// Searches breadth first for a chain of moves that ends on a free live item.
    fn make_room(&mut self, start: usize, fits: &impl Fn(usize, usize) -> bool) {
        let mut wanted_by = HashMap::new();
        let mut queue = VecDeque::from([start]);
        while let Some(w) = queue.pop_front() {
            if let Some(free) = self.free().find(|&l| fits(w, l)) {
                let mut next = Some((w, free));
                while let Some((w, l)) = next {
                    next = self
                        .live_of(w)
                        .and_then(|left| Some((*wanted_by.get(&left)?, left)));
                    self.pair(w, l);
                }
                return;
            }
            if self.free().next().is_none() {
                return;
            }
            for (l, holder) in self.written_of.iter().enumerate() {
                if let Some(holder) = *holder
                    && holder != w
                    && !wanted_by.contains_key(&l)
                    && fits(w, l)
                {
                    wanted_by.insert(l, w);
                    queue.push_back(holder);
                }
            }
        }
    }

    /// Pairs two free items that do not fit.
    pub fn force(&mut self, written: usize, live: usize) {
        self.forced.insert(live);
        self.pair(written, live);
    }

    pub fn is_forced(&self, live: usize) -> bool {
        self.forced.contains(&live)
    }

    fn pair(&mut self, written: usize, live: usize) {
        if let (Some(w), Some(l)) = (self.live_of.get_mut(written), self.written_of.get_mut(live)) {
            (*w, *l) = (Some(live), Some(written));
        }
    }

    pub fn live_of(&self, written: usize) -> Option<usize> {
        self.live_of.get(written).copied().flatten()
    }

    pub fn written_of(&self, live: usize) -> Option<usize> {
        self.written_of.get(live).copied().flatten()
    }

    /// The live items without a partner.
    pub fn free(&self) -> impl Iterator<Item = usize> + use<> {
        let free = self
            .written_of
            .iter()
            .enumerate()
            .filter(|(_, written)| written.is_none());
        free.map(|(live, _)| live).collect::<Vec<_>>().into_iter()
    }
}
