//! The `plumb.hcl` files: settings that only plumb reads.

mod discovery;
mod rule;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;

use plumb_syntax::{Block, Content, Diagnostics, Name, Schema, Source, parse_file};
use plumb_value::{Type, convert};

pub use rule::LifecycleRule;

use crate::decl::read;
use crate::load::folder::join;

pub const FILE_NAME: &str = "plumb.hcl";

const FILE: Schema = Schema {
    blocks: &[
        ("lifecycle", &["pattern"]),
        ("provider", &["name"]),
        ("root", &["name"]),
        ("moved", &[]),
    ],
    ..Schema::EMPTY
};

/// The `plumb.hcl` files that apply to one directory.
#[derive(Clone, Debug, Default)]
pub struct Project {
    /// From the outermost directory to the nearest. Each name is relative to the directory.
    pub sources: Vec<Arc<Source>>,
    /// In ascending order of precedence.
    pub rules: Vec<LifecycleRule>,
    /// The limit on concurrent calls to each configuration of a provider, by its name.
    pub provider_parallelism: BTreeMap<Name, NonZeroUsize>,
    /// The `root` and `moved` blocks, undecoded, in the order of `sources`.
    pub root_blocks: Vec<Block>,
}

impl Project {
    /// Reads the files in the absolute `directory` and in its parents, up to the top of the
    /// repository.
    pub fn load(directory: &Path, diagnostics: &mut Diagnostics) -> Self {
        Self::load_as(directory, ".", diagnostics)
    }

    /// Like [`Project::load`], but names the files as seen from where `directory` is `directory_name`.
    pub fn load_as(directory: &Path, directory_name: &str, diagnostics: &mut Diagnostics) -> Self {
        let sources = discovery::read_files(directory, directory_name, diagnostics);
        let mut project = Self::parse(sources, diagnostics);
        let local_name = join(directory_name, FILE_NAME);
        for rule in &mut project.rules {
            rule.is_local = rule.span.file() == local_name;
        }
        project
    }

    /// `sources` go from the outermost directory to the nearest.
    pub fn parse(sources: Vec<Arc<Source>>, diagnostics: &mut Diagnostics) -> Self {
        let mut project = Self::default();
        for source in &sources {
            let mut syntax_diagnostics = Diagnostics::new();
            let body = parse_file(source, &mut syntax_diagnostics);
            let is_valid = !syntax_diagnostics.has_errors();
            diagnostics.extend(syntax_diagnostics);
            if is_valid {
                for block in body.content(&FILE, diagnostics).blocks {
                    project.add_block(block, diagnostics);
                }
            }
        }
        Self { sources, ..project }
    }

    fn add_block(&mut self, block: Block, diagnostics: &mut Diagnostics) {
        match &*block.kind {
            "lifecycle" => self.rules.extend(LifecycleRule::decode(&block, diagnostics)),
            "provider" => {
                const PROVIDER: Schema = Schema { required: &["parallelism"], ..Schema::EMPTY };
                let name = read::label(&block, 0, "provider name", diagnostics);
                let content = block.body.content(&PROVIDER, diagnostics);
                let limit = read_count(&content, "parallelism", diagnostics);
                self.provider_parallelism.extend(limit.map(|limit| (name, limit)));
            }
            _ => self.root_blocks.push(block),
        }
    }
}

/// Reads the optional argument `name` as a positive whole number.
fn read_count(
    content: &Content,
    name: &str,
    diagnostics: &mut Diagnostics,
) -> Option<NonZeroUsize> {
    let expr = content.expr(name)?;
    let value = convert(&diagnostics.check(read::constant(expr))?, &Type::Number).ok();
    let count = value
        .and_then(|value| value.as_number()?.to_i64())
        .and_then(|count| NonZeroUsize::new(count.try_into().ok()?));
    if count.is_none() {
        let detail = format!("{name} must be a whole number of at least 1.");
        diagnostics.error(expr.span(), format!("Invalid {name} argument"), detail);
    }
    count
}

#[cfg(test)]
mod tests;
