//! Clients for AWS services in one region, from the arguments of the `s3` backend.

mod chain;
mod endpoints;
mod login;
mod metadata;
mod process;
mod shared_config;
mod signer;
mod sso;
mod sts;
mod token_cache;

use std::sync::Arc;

use url::{Host, Url};

use endpoints::EndpointResolver;
use shared_config::SharedConfig;
use signer::{Credentials, SigV4Signer};
use sts::StsClient;

use crate::credentials::CredentialProvider;
use crate::{
    Client, ClientOptions, Error, Parameters, ProxyOptions, Request, Response, RetryPolicy,
    TlsOptions, append_path, block_on,
};

type SharedProvider = Arc<CredentialProvider<Credentials>>;

/// A region, its endpoints and an identity. All its clients share one cache of credentials.
pub struct AwsConfig {
    /// Does not sign.
    client: Client,
    endpoints: EndpointResolver,
    region: String,
    use_path_style: bool,
    credentials: SharedProvider,
}

impl AwsConfig {
    /// Sends a request only if `allowed_account_ids` or `forbidden_account_ids` is set.
    pub fn new(parameters: &Parameters) -> Result<Self, Error> {
        let shared_config = Arc::new(SharedConfig::load(parameters)?);
        let region = parameters
            .get_string("region", &["AWS_REGION", "AWS_DEFAULT_REGION"])
            .or_else(|| shared_config.get_setting("region").map(Into::into))
            .ok_or_else(|| {
                Error::InvalidArgument("The argument region is required, or AWS_REGION.".into())
            })?;
        endpoints::validate_region(&region)?;
        let client = create_unsigned_client(parameters, &shared_config)?;
        let endpoints = EndpointResolver::new(parameters.clone(), shared_config.clone());
        let sts_region = parameters.get_string("sts_region", &[]).unwrap_or_else(|| region.clone());
        let sts = StsClient::new(client.clone(), &endpoints, sts_region)?;
        let chain = chain::CredentialChain {
            parameters,
            shared_config: &shared_config,
            endpoints: &endpoints,
            client: &client,
            sts: &sts,
            region: &region,
        };
        let credentials = chain.select_provider()?;
        check_account(parameters, &sts, &credentials)?;
        let use_path_style = ["use_path_style", "force_path_style"]
            .iter()
            .any(|name| parameters.get_bool(name, &[]));
        Ok(Self { client, endpoints, region, use_path_style, credentials })
    }

    /// Returns the URL under which the objects of the S3 bucket `name` are.
    pub fn resolve_bucket_url(&self, name: &str) -> Result<Url, Error> {
        if name.contains('/') || name.starts_with('.') {
            return Err(Error::InvalidArgument(format!("{name:?} is not a valid bucket name.")));
        }
        let endpoint = self.resolve_endpoint("s3")?;
        // A dot would put the host name outside the endpoint's wildcard certificate.
        let is_dns_label =
            name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        let mut url = endpoint.clone();
        if let Some(Host::Domain(host)) = endpoint.host()
            && is_dns_label
            && !self.use_path_style
            && url.set_host(Some(&format!("{name}.{host}"))).is_ok()
        {
            return Ok(url);
        }
        Ok(append_path(&endpoint, name))
    }

    pub fn resolve_endpoint(&self, service: &str) -> Result<Url, Error> {
        self.endpoints.resolve(service, &self.region)
    }

    /// Returns a client that signs its requests for `service`.
    pub fn create_client(&self, service: &str) -> Result<Client, Error> {
        let signer = SigV4Signer::new(self.credentials.clone(), service, &self.region);
        Ok(self.client.with_signer(Arc::new(signer)))
    }

    /// `target_prefix` precedes the action in the `X-Amz-Target` header.
    pub fn create_json_service(
        &self,
        service: &str,
        target_prefix: &'static str,
        content_type: &'static str,
    ) -> Result<JsonService, Error> {
        let (client, url) = (self.create_client(service)?, self.resolve_endpoint(service)?);
        Ok(JsonService { client, url, target_prefix, content_type })
    }
}

/// Returns the setting `name` of the profile that `parameters` select in the shared files.
pub fn read_profile_setting(parameters: &Parameters, name: &str) -> Result<Option<String>, Error> {
    Ok(SharedConfig::load(parameters)?.get_setting(name).map(Into::into))
}

/// A service with the AWS JSON protocol, such as DynamoDB or KMS.
pub struct JsonService {
    client: Client,
    url: Url,
    target_prefix: &'static str,
    content_type: &'static str,
}

impl JsonService {
    pub fn call(&self, action: &str, input: &serde_json::Value) -> Result<Response, Error> {
        let request = Request::new("POST", self.url.clone())
            .header("x-amz-target", format!("{}.{action}", self.target_prefix));
        self.client.send(&request.body(self.content_type, input.to_string()))
    }
}

fn create_unsigned_client(
    parameters: &Parameters,
    shared_config: &SharedConfig,
) -> Result<Client, Error> {
    if parameters.get_string("retry_mode", &[]).is_some_and(|mode| mode != "standard") {
        return Err(Error::Unsupported("plumb supports only retry_mode = \"standard\".".into()));
    }
    let context = parameters.context();
    let ca_bundle = parameters
        .get_string("custom_ca_bundle", &["AWS_CA_BUNDLE"])
        .or_else(|| shared_config.get_setting("ca_bundle").map(Into::into))
        .map(|path| fs_err::read(context.resolve_path(&path)));
    let mut retry_policy = RetryPolicy::default();
    if let Some(max_retries) = parameters.get_u32("max_retries", &[])? {
        retry_policy.max_retries = max_retries;
    }
    let options = ClientOptions {
        tls: TlsOptions {
            skip_verification: parameters.get_bool("insecure", &[]),
            additional_roots: ca_bundle.transpose()?,
            ..TlsOptions::default()
        },
        proxy: ProxyOptions {
            http_proxy: parameters.get_string("http_proxy", &[]),
            https_proxy: parameters.get_string("https_proxy", &[]),
            no_proxy: parameters.get_string("no_proxy", &[]),
        },
        retry_policy,
        ..ClientOptions::default()
    };
    Client::new(context, options)
}

fn check_account(
    parameters: &Parameters,
    sts: &StsClient,
    credentials: &SharedProvider,
) -> Result<(), Error> {
    let allowed = parameters.get_list("allowed_account_ids");
    let forbidden = parameters.get_list("forbidden_account_ids");
    if allowed.is_empty() && forbidden.is_empty() {
        return Ok(());
    }
    let account = block_on(sts.with_credentials(credentials.clone()).fetch_account_id())?;
    if forbidden.contains(&account) || !(allowed.is_empty() || allowed.contains(&account)) {
        return Err(Error::InvalidArgument(format!(
            "The credentials belong to the AWS account {account}, which is not allowed."
        )));
    }
    Ok(())
}
