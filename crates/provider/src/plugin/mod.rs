//! The client for provider executables, over plugin protocols 5 and 6.

mod client;
mod codec;
mod connection;
mod decode_schema;
mod endpoint;
mod functions;
mod grpc;
mod instance;
mod launcher;
mod output;
mod process;
mod raw_schema;
mod validation;
pub mod wire;

pub(crate) use connection::Origin;
pub use decode_schema::decode_schema;
pub(crate) use endpoint::Endpoint;
pub(crate) use functions::FunctionCaller;
pub(crate) use launcher::Launcher;
pub(crate) use raw_schema::CacheFile;
pub use raw_schema::RawSchema;
pub(crate) use validation::ValidationCache;
