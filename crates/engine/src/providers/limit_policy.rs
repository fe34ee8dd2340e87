//! Selects how the calls of a provider configuration are limited.

use plumb_config::addr::{ProviderAddr, ProviderConfigAddr};
use plumb_config::{Environment, ModuleNode};
use plumb_value::{Number, Value};

use super::adaptive::{Growth, MAX_LIMIT};
use crate::context::RunContext;

/// The AWS provider's default for `max_retries`.
const AWS_DEFAULT_ATTEMPT_COUNT: i64 = 25;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LimitPolicy {
    /// The calls use the slots that all providers share.
    Shared,
    /// `plumb.hcl` sets this limit, or the provider reaches no remote API.
    Fixed(usize),
    Adaptive(Growth),
}

impl LimitPolicy {
    pub fn select(run: RunContext, addr: &ProviderConfigAddr) -> Self {
        // Only a root module has a `plumb.hcl`.
        let get_parent = |node: &&ModuleNode| Some(&run.config[node.parent?]);
        let module = run.config.find(&addr.module).unwrap_or(run.config.root());
        let limit = std::iter::successors(Some(module), get_parent)
            .find_map(|node| node.module.project.provider_parallelism.get(addr.provider.name()));
        match (limit, find_growth(&addr.provider)) {
            (Some(limit), _) => Self::Fixed(limit.get()),
            (None, _) if run.parallelism.is_some() => Self::Shared,
            (None, Some(growth)) => Self::Adaptive(growth),
            (None, None) if is_offline(&addr.provider) => Self::Fixed(MAX_LIMIT),
            (None, None) => Self::Shared,
        }
    }

    /// Falls back to the shared slots if `config`, `environment` or the AWS profile restricts the AWS
    /// SDK's retries, because a higher limit could then fail a call.
    pub fn restrict(
        self,
        config: &Value,
        environment: &Environment,
        read_profile_attempts: impl FnOnce() -> Option<String>,
    ) -> Self {
        if self != Self::Adaptive(Growth::Fast) {
            return self;
        }
        let get_setting = |name| config.attr(name).filter(|value| !value.is_null());
        let attempt_count = match get_setting("max_retries") {
            Some(value) => value.as_number().and_then(Number::to_i64),
            None => (environment.get("AWS_MAX_ATTEMPTS").map(String::from))
                .or_else(read_profile_attempts)
                .map_or(Some(AWS_DEFAULT_ATTEMPT_COUNT), |text| text.parse().ok()),
        };
        let has_default_retries = attempt_count >= Some(AWS_DEFAULT_ATTEMPT_COUNT)
            && get_setting("token_bucket_rate_limiter_capacity").is_none();
        if has_default_retries { self } else { Self::Shared }
    }
}

/// Whether no call of `provider` reaches a remote API, runs a program or waits.
fn is_offline(provider: &ProviderAddr) -> bool {
    provider.namespace() == "hashicorp" && matches!(provider.name(), "null" | "random")
}

/// Returns `None` unless the SDK of `provider` retries throttled requests.
fn find_growth(provider: &ProviderAddr) -> Option<Growth> {
    match (provider.namespace(), provider.name()) {
        // 25 attempts, which span more than an hour.
        ("hashicorp", "aws") => Some(Growth::Fast),
        // Google's SDK retries for 90 seconds, Azure's until the operation's timeout, and
        // Kubernetes' ten times.
        ("hashicorp", "google" | "google-beta" | "azurerm" | "kubernetes") => Some(Growth::Gradual),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn restricted_aws_retries_disable_adaptation() {
        let adaptive = LimitPolicy::Adaptive(Growth::Fast);
        let restrict = |name: &str, value: Value, attempt_count: &str| {
            let environment = Environment::default().with("AWS_MAX_ATTEMPTS", attempt_count);
            adaptive.restrict(&Value::object([(name, value)]), &environment, || None)
        };
        assert_eq!(restrict("max_retries", Value::NULL, ""), adaptive);
        assert_eq!(restrict("max_retries", 30.into(), "3"), adaptive);
        for policy in [
            restrict("max_retries", 3.into(), ""),
            restrict("max_retries", Value::DYNAMIC, ""),
            restrict("max_retries", Value::NULL, "3"),
            restrict("token_bucket_rate_limiter_capacity", 500.into(), ""),
        ] {
            assert_eq!(policy, LimitPolicy::Shared);
        }
        let policy = adaptive.restrict(&Value::NULL, &Environment::default(), || Some("3".into()));
        assert_eq!(policy, LimitPolicy::Shared);
    }
}
