//! One provider executable: its schema, and every process started from it.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use futures_util::future::join_all;
use plumb_config::addr::ProviderAddr;
use tokio::sync::OnceCell;

use super::client::Client;
use super::connection::{Connection, Origin};
use super::decode_schema::decode_schema;
use super::instance::Instance;
use super::raw_schema::{CacheFile, RawSchema};
use super::validation::ValidationCache;
use super::wire::Method;
use crate::schema::{Kind, ProviderSchema};
use crate::{Problem, Provider};

pub(crate) struct Launcher {
    addr: ProviderAddr,
    origin: Origin,
    pub schema: Arc<ProviderSchema>,
    cache: Option<CacheFile>,
    /// The schema that the provider itself sent in this run.
    fetched_schema: OnceCell<Result<Arc<ProviderSchema>, Problem>>,
    /// The process that gave the schema, until `start` takes it.
    spare: Mutex<Option<Arc<Connection>>>,
    started: Mutex<Vec<Weak<Connection>>>,
}

impl Launcher {
    /// Gets the schema, from the cache if it is there.
    pub async fn load(
        addr: ProviderAddr,
        origin: Origin,
        cache: Option<CacheFile>,
    ) -> Result<Self, Problem> {
        let cached = cache.as_ref().and_then(|file| decode_schema(&addr, &file.read()?).ok());
        let (schema, spare) = match cached {
            Some(schema) => (Arc::new(schema), None),
            None => {
                let connection = Connection::open(&addr, &origin).await?;
                let schema = fetch_schema(&addr, &connection, cache.as_ref()).await?;
                (schema, Some(Arc::new(connection)))
            }
        };
        let started = Mutex::new(spare.iter().map(Arc::downgrade).collect());
        let fetched_schema = OnceCell::new_with(spare.is_some().then(|| Ok(schema.clone())));
        Ok(Self { addr, origin, schema, cache, fetched_schema, spare: Mutex::new(spare), started })
    }

    /// Uses the `schema` that another launcher of the same package has loaded.
    pub fn with_schema(
        addr: ProviderAddr,
        origin: Origin,
        cache: Option<CacheFile>,
        schema: Arc<ProviderSchema>,
    ) -> Self {
        let (fetched_schema, spare, started) = Default::default();
        Self { addr, origin, schema, cache, fetched_schema, spare, started }
    }

    /// Fails if the cached schema of a managed resource type differs from the provider's. The first
    /// call fetches the schema and replaces the cache file.
    pub async fn verify_schema(&self, type_name: &str) -> Result<(), Problem> {
        let fetch = || async {
            let connection = Connection::open(&self.addr, &self.origin).await?;
            let schema = fetch_schema(&self.addr, &connection, self.cache.as_ref()).await;
            connection.close().await;
            schema
        };
        let fetched = self.fetched_schema.get_or_init(fetch).await.clone()?;
        let cached = self.schema.get(Kind::Managed, type_name)?;
        let is_current = fetched
            .get(Kind::Managed, type_name)
            .is_ok_and(|fetched| fetched.version == cached.version && fetched.ty() == cached.ty());
        if is_current {
            return Ok(());
        }
        let detail = format!(
            "{} now reports another schema for {type_name} than the cached one. The cache has been updated and no stored attribute was dropped. Run the command again.",
            self.addr
        );
        Err(Problem::error("Cached provider schema is stale", detail))
    }

    /// `provider_validations` is shared by all processes of the package.
    pub async fn start(
        self: &Arc<Self>,
        provider_validations: Arc<ValidationCache>,
    ) -> Result<Arc<dyn Provider>, Problem> {
        let spare = self.spare.lock().unwrap_or_else(PoisonError::into_inner).take();
        let connection = match spare {
            Some(connection) => connection,
            None => self.open().await?,
        };
        let instance = Instance::new(self.clone(), connection);
        Ok(Arc::new(Client::new(
            self.addr.clone(),
            self.schema.clone(),
            instance,
            provider_validations,
        )))
    }

    /// A new process, ready for any call.
    pub(super) async fn open(&self) -> Result<Arc<Connection>, Problem> {
        let connection = Arc::new(Connection::open(&self.addr, &self.origin).await?);
        if !self.schema.capabilities.schema_optional {
            // Such a provider sets itself up while answering this call.
            connection.call::<()>(Method::GetSchema, &()).await?;
        }
        let mut started = self.started.lock().unwrap_or_else(PoisonError::into_inner);
        started.retain(|it| it.strong_count() > 0);
        started.push(Arc::downgrade(&connection));
        Ok(connection)
    }

    /// Ends every process that is still running.
    pub async fn shutdown(&self) {
        let started =
            std::mem::take(&mut *self.started.lock().unwrap_or_else(PoisonError::into_inner));
        let live: Vec<_> = started.iter().filter_map(Weak::upgrade).collect();
        join_all(live.iter().map(|connection| connection.close())).await;
    }
}

async fn fetch_schema(
    addr: &ProviderAddr,
    connection: &Connection,
    cache: Option<&CacheFile>,
) -> Result<Arc<ProviderSchema>, Problem> {
    let raw = RawSchema::fetch(connection).await?;
    let schema = decode_schema(addr, &raw)?;
    if let Some(file) = cache {
        file.write(&raw);
    }
    Ok(Arc::new(schema))
}
