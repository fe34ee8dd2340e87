//! Reads the AWS profile that a configuration of the AWS provider selects.

use std::path::Path;

use plumb_config::Environment;
use plumb_net::{Context, Parameters};
use plumb_value::{Value, json};

/// The provider's arguments that select the shared files and the profile in them.
const PROFILE_ARGUMENTS: [&str; 3] = ["profile", "shared_config_files", "shared_credentials_files"];

/// Returns the setting `name`, for the provider arguments `config`. Returns `None` if the profile
/// cannot be read, which the provider reports itself.
pub(crate) fn read_aws_setting(
    name: &str,
    config: &Value,
    directory: &Path,
    environment: &Environment,
) -> Option<String> {
    let arguments = PROFILE_ARGUMENTS.into_iter().filter_map(|argument| {
        let text = json::encode_plain(config.attr(argument).filter(|it| !it.is_null())?).ok()?;
        Some((argument.to_owned(), serde_json::from_str(&text).ok()?))
    });
    let context = Context::new(environment.clone(), directory.to_owned());
    plumb_net::aws::read_profile_setting(&Parameters::new(arguments.collect(), context), name)
        .ok()?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_and_environment_select_the_profile() {
        let directory = tempfile::tempdir().unwrap();
        let text = "[default]\nmax_attempts = 3\n[profile ci]\nmax_attempts = 5\n[profile other]\n";
        fs_err::write(directory.path().join("config"), text).unwrap();
        let home = Environment::default().with("HOME", directory.path());
        let read = |config: Value, environment: &Environment| {
            read_aws_setting("max_attempts", &config, directory.path(), environment)
        };
        let environment = home.clone().with("AWS_CONFIG_FILE", "config");
        assert_eq!(read(Value::NULL, &environment).as_deref(), Some("3"));
        assert_eq!(read(Value::object([("profile", "other".into())]), &environment), None);
        let files = Value::tuple([Value::from("config")]);
        let config = Value::object([("profile", "ci".into()), ("shared_config_files", files)]);
        assert_eq!(read(config, &home).as_deref(), Some("5"));
        assert_eq!(read(Value::NULL, &home), None);
    }
}
