//! Configured provider processes that one graph walk leaves for the next walk of the same run.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use plumb_config::addr::{InstanceKey, ProviderAddr, ProviderConfigAddr};
use plumb_provider::Provider;
use plumb_value::Value;

/// The engines that share a clone of this value reuse each other's provider processes. The
/// processes end when the last clone is dropped.
#[derive(Clone, Default)]
pub struct IdleProcesses(Rc<RefCell<Vec<IdleProcess>>>);

struct IdleProcess {
    addr: ProviderConfigAddr,
    key: InstanceKey,
    config: Value,
    process: Arc<dyn Provider>,
}

/// Whether `provider` is slow to start, and resolves its credentials and creates its API clients
/// again each time that it is configured. Other providers can keep caches that an apply outdates.
fn is_reconfigurable(provider: &ProviderAddr) -> bool {
    provider.namespace() == "hashicorp" && provider.name() == "aws"
}

impl IdleProcesses {
    /// Keeps `process`, which was configured with `config`, if a later walk can use it.
    pub(crate) fn keep_process(
        &self,
        (addr, key): (&ProviderConfigAddr, &InstanceKey),
        config: &Value,
        process: Arc<dyn Provider>,
    ) {
        if is_reconfigurable(&addr.provider) && config.is_wholly_known() {
            let (addr, key, config) = (addr.clone(), key.clone(), config.clone());
            self.0.borrow_mut().push(IdleProcess { addr, key, config, process });
        }
    }

    /// Returns the process of this provider instance if it has an equal `config`. Otherwise one
    /// idle process ends, so that the process that the caller starts does not add to their number.
    pub(crate) fn take_process(
        &self,
        (addr, key): (&ProviderConfigAddr, &InstanceKey),
        config: &Value,
    ) -> Option<Arc<dyn Provider>> {
        if !is_reconfigurable(&addr.provider) {
            return None;
        }
        let mut idle = self.0.borrow_mut();
        let Some(index) = idle.iter().position(|it| it.addr == *addr && it.key == *key) else {
            // Walks use the same order, so the last process is the one that is needed last.
            idle.pop();
            return None;
        };
        let candidate = idle.remove(index);
        (candidate.config == *config).then_some(candidate.process)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct DefaultProvider;

    impl Provider for DefaultProvider {}

    fn build_addr(name: &str) -> ProviderConfigAddr {
        ProviderConfigAddr::root_default(ProviderAddr::implied(name))
    }

    /// Keeps one process of the provider `name` with `config` for each of `keys`.
    fn create_idle_processes(name: &str, keys: &[&str], config: &Value) -> IdleProcesses {
        let idle = IdleProcesses::default();
        for &key in keys {
            let key = InstanceKey::Str(key.into());
            idle.keep_process((&build_addr(name), &key), config, Arc::new(DefaultProvider));
        }
        idle
    }

    fn is_reused(idle: &IdleProcesses, name: &str, key: &str, config: &Value) -> bool {
        idle.take_process((&build_addr(name), &InstanceKey::Str(key.into())), config).is_some()
    }

    #[test]
    fn a_process_is_reused_once_and_only_with_an_equal_configuration() {
        let idle = create_idle_processes("aws", &["a", "b"], &"east".into());
        assert!(!is_reused(&idle, "aws", "a", &"west".into()));
        assert!(is_reused(&idle, "aws", "b", &"east".into()));
        assert!(!is_reused(&idle, "aws", "b", &"east".into()));
    }

    #[test]
    fn other_providers_and_unknown_configurations_are_not_kept() {
        for (name, config) in [("kubernetes", Value::NULL), ("aws", Value::DYNAMIC)] {
            assert_eq!(create_idle_processes(name, &["a"], &config).0.borrow().len(), 0);
        }
    }

    #[test]
    fn a_new_process_of_a_reconfigurable_provider_ends_the_last_idle_one() {
        let idle = create_idle_processes("aws", &["a", "b"], &Value::NULL);
        assert!(!is_reused(&idle, "random", "a", &Value::NULL));
        assert!(!is_reused(&idle, "aws", "c", &Value::NULL));
        assert!(is_reused(&idle, "aws", "a", &Value::NULL));
        assert!(!is_reused(&idle, "aws", "b", &Value::NULL));
    }
}
