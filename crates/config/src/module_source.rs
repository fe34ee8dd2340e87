//! The `source` of a module call, in the normal form that the peers record in `modules.json`.

use std::fmt;
use std::str::FromStr;

use plumb_lang::functions::clean_path;

use crate::addr::ProviderAddr;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ModuleSource {
    /// A cleaned path that starts with `./` or `../`.
    Local(String),
    Registry(RegistryModule),
    Remote(RemoteModule),
}

/// `[host/]namespace/name/system[//subdir]`
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RegistryModule {
    /// `None` means a public registry.
    pub host: Option<String>,
    pub namespace: String,
    pub name: String,
    pub system: String,
    /// Empty for the top of the package.
    pub subdir: String,
}

/// `[getter::]url[//subdir][?query]`, with any shorthand written out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RemoteModule {
    /// The `git` of `git::`.
    pub getter: Option<String>,
    /// Without the subfolder and the query.
    pub url: String,
    pub query: Option<String>,
    /// Empty for the top of the package.
    pub subdir: String,
}

/// The source is left out of the message, as it may hold a password.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SourceError {
    #[error("the subfolder after \"//\" leads out of the package")]
    SubdirLeavesPackage,
    #[error("a repository on this host is written as HOST/OWNER/NAME")]
    ShortRepository,
    #[error(
        "it is not a registry address or a URL, and a local path must start with \"./\" or \"../\""
    )]
    Unrecognised,
}

impl ModuleSource {
    pub fn is_local(&self) -> bool {
        matches!(self, Self::Local(_))
    }

    pub fn is_registry(&self) -> bool {
        matches!(self, Self::Registry(_))
    }

    /// Equality that takes the two public registries for one.
    pub fn same_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Registry(a), Self::Registry(b)) if a.is_public() && b.is_public() => {
                (&a.namespace, &a.name, &a.system, &a.subdir)
                    == (&b.namespace, &b.name, &b.system, &b.subdir)
            }
            _ => self == other,
        }
    }
}

impl FromStr for ModuleSource {
    type Err = SourceError;

    fn from_str(text: &str) -> Result<Self, SourceError> {
        if ["./", "../", ".\\", "..\\"].iter().any(|prefix| text.starts_with(prefix)) {
            let path = clean(&text.replace('\\', "/"));
            return Ok(Self::Local(match path.as_str() {
                ".." => "../".into(),
                _ if path.starts_with("../") => path,
                _ => format!("./{path}"),
            }));
        }
        let remote = RemoteModule::split(text)?;
        match RegistryModule::from_parts(&remote) {
            Some(module) => Ok(Self::Registry(module)),
            None => remote.written_out().map(Self::Remote),
        }
    }
}

impl RegistryModule {
    pub fn is_public(&self) -> bool {
        matches!(
            self.host.as_deref(),
            None | Some(ProviderAddr::TERRAFORM_REGISTRY | ProviderAddr::OPENTOFU_REGISTRY)
        )
    }

    fn from_parts(parts: &RemoteModule) -> Option<Self> {
        let (host, namespace, name, system) = match parts.url.split('/').collect::<Vec<_>>()[..] {
            [namespace, name, system] => (None, namespace, name, system),
            [host, namespace, name, system] => (Some(host.to_lowercase()), namespace, name, system),
            _ => return None,
        };
        let is_name = |part: &str| {
            !part.is_empty()
                && part.trim_matches(['-', '_']) == part
                && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
        };
        let is_host = |host: &str| {
            host.contains('.')
                && host.chars().all(|c| c.is_alphanumeric() || "-.:".contains(c))
                && !matches!(host, "github.com" | "bitbucket.org")
        };
        let valid = parts.getter.is_none()
            && parts.query.is_none()
            && host.as_deref().is_none_or(is_host)
            && is_name(namespace)
            && is_name(name)
            && !system.is_empty()
            && system.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit());
        valid.then(|| Self {
            host: host.map(|host| host.trim_end_matches(":443").to_owned()),
            namespace: namespace.into(),
            name: name.into(),
            system: system.into(),
            subdir: parts.subdir.clone(),
        })
    }
}

impl RemoteModule {
    /// Reads an address that cannot be a registry's or a local one, such as a registry answers with.
    pub fn parse(text: &str) -> Result<Self, SourceError> {
        Self::split(text)?.written_out()
    }

    fn split(text: &str) -> Result<Self, SourceError> {
        let (getter, text) = match text.split_once("::") {
            Some((getter, rest)) if getter.chars().all(|c| c.is_ascii_alphanumeric()) => {
                (Some(getter.into()), rest)
            }
            _ => (None, text),
        };
        let (text, query) =
            text.split_once('?').map_or((text, None), |(text, query)| (text, Some(query.into())));
        let start = text.find("://").map_or(0, |at| at + "://".len());
        let (url, subdir) =
            text[start..].find("//").map_or((text, ""), |at| text.split_at(start + at));
        let subdir = clean(subdir);
        if subdir.split('/').next() == Some("..") {
            return Err(SourceError::SubdirLeavesPackage);
        }
        Ok(Self { getter, url: url.into(), query, subdir })
    }

    fn written_out(mut self) -> Result<Self, SourceError> {
        if self.url.contains("://") {
            return Ok(self);
        }
        if self.url.starts_with('/') {
            self.url.insert_str(0, "file://");
            return Ok(self);
        }
        let (host, path) = self.url.split_once('/').unwrap_or((&self.url, ""));
        let (getter, url) = if matches!(host, "github.com" | "bitbucket.org") {
            let mut parts = path.splitn(3, '/');
            let (owner, name) =
                parts.next().zip(parts.next()).ok_or(SourceError::ShortRepository)?;
            self.subdir = clean(&format!("{}/{}", parts.next().unwrap_or_default(), self.subdir));
            ("git", format!("https://{host}/{owner}/{}.git", name.trim_end_matches(".git")))
        } else if let Some((login, path)) =
            self.url.split_once(':').filter(|(login, _)| login.starts_with("git@"))
        {
            ("git", format!("ssh://{login}/{}", path.trim_start_matches('/')))
        } else if host.ends_with(".amazonaws.com") {
            match host.rfind(".s3.").or_else(|| host.rfind(".s3-")) {
                Some(dot) => {
                    ("s3", format!("https://{}/{}/{path}", &host[dot + 1..], &host[..dot]))
                }
                None => ("s3", format!("https://{}", self.url)),
            }
        } else if host.ends_with(".googleapis.com") {
            ("gcs", format!("https://{}", self.url))
        } else {
            return Err(SourceError::Unrecognised);
        };
        if self.subdir.split('/').next() == Some("..") {
            return Err(SourceError::SubdirLeavesPackage);
        }
        Ok(Self { getter: self.getter.or_else(|| Some(getter.into())), url, ..self })
    }
}

/// The shortest spelling of a path taken as relative, which for the folder itself is empty.
pub fn clean(path: &str) -> String {
    Some(clean_path(path.trim_start_matches('/'))).filter(|path| path != ".").unwrap_or_default()
}

impl fmt::Display for ModuleSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => f.write_str(path),
            Self::Registry(module) => module.fmt(f),
            Self::Remote(module) => module.fmt(f),
        }
    }
}

impl fmt::Display for RegistryModule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = self.host.as_deref().unwrap_or(ProviderAddr::TERRAFORM_REGISTRY);
        write!(f, "{host}/{}/{}/{}", self.namespace, self.name, self.system)?;
        write_subdir(f, &self.subdir)
    }
}

impl fmt::Display for RemoteModule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.getter.iter().try_for_each(|getter| write!(f, "{getter}::"))?;
        f.write_str(&self.url)?;
        write_subdir(f, &self.subdir)?;
        self.query.iter().try_for_each(|query| write!(f, "?{query}"))
    }
}

fn write_subdir(f: &mut fmt::Formatter<'_>, subdir: &str) -> fmt::Result {
    if subdir.is_empty() { Ok(()) } else { write!(f, "//{subdir}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> ModuleSource {
        text.parse().unwrap()
    }

    #[test]
    fn sources_take_their_normal_form() {
        for (written, normal) in [
            ("./a/../b/", "./b"),
            ("..\\x", "../x"),
            ("a/vpc/aws//modules/./x", "registry.terraform.io/a/vpc/aws//modules/x"),
            ("Example.com:8443/a/vpc/aws", "example.com:8443/a/vpc/aws"),
            ("github.com/a/b/sub?ref=v1", "git::https://github.com/a/b.git//sub?ref=v1"),
            ("git@example.com:a/b.git//sub", "git::ssh://git@example.com/a/b.git//sub"),
            ("git::file:///srv/repo//sub?ref=x", "git::file:///srv/repo//sub?ref=x"),
            (
                "b.s3-eu-west-1.amazonaws.com/m.zip",
                "s3::https://s3-eu-west-1.amazonaws.com/b/m.zip",
            ),
            ("/srv/module", "file:///srv/module"),
        ] {
            assert_eq!(parse(written).to_string(), normal);
            assert!(parse(normal).same_as(&parse(written)), "{written}");
        }
    }

    #[test]
    fn only_the_public_registries_are_one() {
        assert!(parse("a/b/c").same_as(&parse("registry.opentofu.org/a/b/c")));
        assert!(!parse("a/b/c").same_as(&parse("example.com/a/b/c")));
    }

    #[test]
    fn bad_sources_are_refused() {
        let error = |text: &str| text.parse::<ModuleSource>().unwrap_err();
        assert_eq!(error("modules/app"), SourceError::Unrecognised);
        assert_eq!(error("git::--upload-pack=x"), SourceError::Unrecognised);
        assert_eq!(error("github.com/a"), SourceError::ShortRepository);
        assert_eq!(error("a/b/c//x/../../y"), SourceError::SubdirLeavesPackage);
        assert_eq!(error("github.com/a/b/../../y"), SourceError::SubdirLeavesPackage);
    }
}
