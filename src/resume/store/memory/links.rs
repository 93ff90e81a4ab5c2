//! The links of threads in memory. Each run knows the links that led to it, and takes them along
//! when it is removed.

use super::{LINK_BYTES, Memory};
use crate::resume::store::{Links, Targets};

impl Memory {
    pub(in crate::resume::store) fn follow(&self, links: &Links) -> Targets {
        let all = self.lock();
        (links.names.iter().map(|it| all.links.get(it).copied())).collect()
    }

    pub(in crate::resume::store) fn relink(
        &self,
        links: &Links,
        old: Option<&Targets>,
        new: &Targets,
    ) -> bool {
        let all = &mut *self.lock();
        let mut expected = links.names.iter().zip(old.into_iter().flatten()).zip(new);
        if expected.any(|((name, old), new)| ![*old, *new].contains(&all.links.get(name).copied()))
        {
            return false;
        }
        for (&name, &target) in links.names.iter().zip(new) {
            match target.and_then(|handle| Some((handle, all.runs.get_mut(&handle)?))) {
                Some((handle, run)) => {
                    all.links.insert(name, handle);
                    run.links.push(name);
                    all.accounts.resize(run.account, 0, LINK_BYTES);
                }
                None => drop(all.links.remove(&name)),
            }
        }
        true
    }
}
