//! Tests of the `plumb` binary. They need the tools and the environment that `scripts/test` sets up.
#![allow(
    clippy::expect_used,
    clippy::panic,
    clippy::unwrap_used,
    reason = "helpers fail their test by panicking"
)]

mod backends;
mod cases;
mod console;
mod crash;
mod generated_config;
mod init;
mod json_output;
mod kubernetes;
mod limits;
mod login;
mod manual;
mod network;
mod postgres;
mod process_reuse;
mod providers;
mod query;
mod random_edits;
mod redaction;
mod refactoring;
mod reports;
mod reviewing;
mod roots;
mod running;
mod secrets;
mod server;
mod ssh;
mod state_commands;
mod test_directory;
mod testing;
mod tool_parsers;
