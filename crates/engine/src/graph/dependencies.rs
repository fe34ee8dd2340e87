//! The edges of one node in the configuration graph.

use crate::ids::NodeId;

/// Dereferences to all dependencies, sorted and distinct. They are nodes of the same or an
/// enclosing module; `Gather` and `Close` also depend on a child's.
///
/// A large configuration has hundreds of thousands of nodes, so all lists share one allocation.
#[derive(Default)]
pub(crate) struct Dependencies {
    /// All dependencies, then the value, the untracked and the direct ones.
    ids: Box<[NodeId]>,
    /// The index in `ids` at which each of the last three lists starts.
    offsets: [u32; 3],
}

impl Dependencies {
    /// Returns those whose values flow into the node's value or arguments.
    pub fn get_values(&self) -> &[NodeId] {
        &self.ids[self.offsets[0] as usize..self.offsets[1] as usize]
    }

    /// Returns those for which a plan cannot record the instances that are read: `depends_on`, the
    /// provider, provisioners, conditions and triggers.
    pub fn get_untracked(&self) -> &[NodeId] {
        &self.ids[self.offsets[1] as usize..self.offsets[2] as usize]
    }

    /// Returns the nodes in `depends_on` and, for a block, the blocks that its expressions name.
    pub fn get_direct(&self) -> &[NodeId] {
        &self.ids[self.offsets[2] as usize..]
    }

    pub(super) fn add_values(&mut self, values: &[NodeId]) {
        self.extend(values, &[], &[]);
    }

    /// Each of `direct` must also be in `values` or `untracked`.
    pub(super) fn extend(&mut self, values: &[NodeId], untracked: &[NodeId], direct: &[NodeId]) {
        if values.is_empty() && untracked.is_empty() {
            return;
        }
        let added_count = 2 * (values.len() + untracked.len()) + direct.len();
        let mut ids = Vec::with_capacity(self.ids.len() + added_count);
        [self, values, untracked].into_iter().for_each(|list| ids.extend_from_slice(list));
        ids.sort_unstable();
        ids.dedup();
        let lists = [
            [self.get_values(), values],
            [self.get_untracked(), untracked],
            [self.get_direct(), direct],
        ];
        let offsets = lists.map(|parts| {
            let offset = ids.len() as u32;
            parts.into_iter().for_each(|part| ids.extend_from_slice(part));
            offset
        });
        *self = Self { ids: ids.into(), offsets };
    }
}

impl std::ops::Deref for Dependencies {
    type Target = [NodeId];

    fn deref(&self) -> &[NodeId] {
        &self.ids[..self.offsets[0] as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extending_keeps_each_list() {
        let [first, second, third] = [1, 2, 3].map(NodeId::from_index);
        let mut dependencies = Dependencies::default();
        assert!(dependencies.is_empty() && dependencies.get_direct().is_empty());
        dependencies.extend(&[third], &[second, third], &[second]);
        dependencies.add_values(&[first]);
        assert!(*dependencies == [first, second, third]);
        assert!(dependencies.get_values() == [third, first]);
        assert!(dependencies.get_untracked() == [second, third]);
        assert!(dependencies.get_direct() == [second]);
    }
}
