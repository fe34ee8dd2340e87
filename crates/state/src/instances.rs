//! The instances of one resource, in the order of their keys.

use std::collections::BTreeMap;

use plumb_config::addr::InstanceKey;

use crate::model::Instance;

/// A map that holds its only entry in place. Most resources have one instance, and the smallest
/// `BTreeMap` takes ten times that room in every copy of the state.
#[derive(Clone, Debug, Default)]
pub struct Instances {
    /// Set only while `many` is empty.
    one: Option<(InstanceKey, Instance)>,
    many: BTreeMap<InstanceKey, Instance>,
}

type Iter<'a> = std::iter::Chain<
    std::option::IntoIter<(&'a InstanceKey, &'a Instance)>,
    std::collections::btree_map::Iter<'a, InstanceKey, Instance>,
>;

impl Instances {
    pub fn len(&self) -> usize {
        self.many.len() + usize::from(self.one.is_some())
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn get(&self, key: &InstanceKey) -> Option<&Instance> {
        match &self.one {
            Some((only, instance)) => (only == key).then_some(instance),
            None => self.many.get(key),
        }
    }

    pub fn contains_key(&self, key: &InstanceKey) -> bool {
        self.get(key).is_some()
    }

    pub fn iter(&self) -> Iter<'_> {
        self.one.as_ref().map(|(key, instance)| (key, instance)).into_iter().chain(&self.many)
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &InstanceKey> + Clone {
        self.iter().map(|(key, _)| key)
    }

    pub fn values(&self) -> impl DoubleEndedIterator<Item = &Instance> + Clone {
        self.iter().map(|(_, instance)| instance)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Instance> {
        self.one.iter_mut().map(|(_, instance)| instance).chain(self.many.values_mut())
    }

    pub(crate) fn get_mut(&mut self, key: &InstanceKey) -> Option<&mut Instance> {
        match &mut self.one {
            Some((only, instance)) => (only == key).then_some(instance),
            None => self.many.get_mut(key),
        }
    }

    /// The instance with this key, which is added if it is missing.
    pub(crate) fn entry(&mut self, key: &InstanceKey) -> &mut Instance {
        self.many.extend(self.one.take_if(|(only, _)| only != key));
        if self.many.is_empty() {
            &mut self.one.get_or_insert_with(|| (key.clone(), Instance::default())).1
        } else {
            self.many.entry(key.clone()).or_default()
        }
    }

    pub(crate) fn remove(&mut self, key: &InstanceKey) -> Option<Instance> {
        let only = self.one.take_if(|(only, _)| only == key);
        only.map(|(_, instance)| instance).or_else(|| self.many.remove(key))
    }
}

impl PartialEq for Instances {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other)
    }
}

impl<'a> IntoIterator for &'a Instances {
    type Item = (&'a InstanceKey, &'a Instance);
    type IntoIter = Iter<'a>;

    fn into_iter(self) -> Iter<'a> {
        self.iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_behaves_as_a_map() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut instances, mut map) = (Instances::default(), BTreeMap::new());
        for _ in 0..500 {
            let key = InstanceKey::Int(random.i64(0..3));
            if random.bool() {
                let mark = format!("{:08x}", random.u32(..));
                for instance in [instances.entry(&key), map.entry(key.clone()).or_default()] {
                    instance.deposed.insert(mark.as_str().into(), Default::default());
                }
            } else {
                assert_eq!(instances.remove(&key), map.remove(&key));
            }
            assert!(instances.iter().eq(&map) && instances.len() == map.len());
            let other = InstanceKey::Int(random.i64(0..3));
            assert_eq!(instances.get(&other), map.get(&other));
            assert_eq!(instances.get_mut(&other), map.get_mut(&other));
        }
    }
}
