//! Recognizes two addresses that denote one remote object.

use plumb_config::addr::{InstanceKey, ProviderConfigAddr};
use plumb_value::Value;

use crate::plan::Change;

/// The attributes that commonly hold an object's unique name, in order of precedence.
const NAME_ATTRIBUTES: [&str; 8] =
    ["name", "filename", "identifier", "output_path", "key", "bucket", "secret_id", "account_id"];
/// The attributes that can distinguish two objects with the same id or name.
const SCOPE_ATTRIBUTES: [&str; 7] =
    ["region", "location", "zone", "project", "namespace", "resource_group_name", "vpc_id"];

/// An id or a unique name. Two objects collide if they have an equal `ObjectName`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct ObjectName<'c> {
    type_name: &'c str,
    provider: (&'c ProviderConfigAddr, &'c InstanceKey),
    attribute: &'c str,
    /// The name, with the kind and namespace of a Kubernetes object.
    parts: [&'c str; 3],
}

/// Returns the known id and unique name in `value`, which is the old or new object of `change`.
pub(crate) fn find_names<'c>(
    change: &'c Change,
    value: &'c Value,
) -> impl Iterator<Item = ObjectName<'c>> {
    let (type_name, provider) = (change.addr.type_name(), (&change.provider, &change.provider_key));
    let id = get_id(value).map(|id| ("id", [id, "", ""]));
    let names = id.into_iter().chain(find_unique_name(type_name, value));
    names.map(move |(attribute, parts)| ObjectName { type_name, provider, attribute, parts })
}

/// Whether two existing objects that share an `ObjectName` are one remote object.
pub(crate) fn is_same_object(left: &Value, right: &Value) -> bool {
    let agree = |attribute: &str| {
        get_text(left, attribute)
            .zip(get_text(right, attribute))
            .is_none_or(|(left, right)| left == right)
    };
    ["id", "arn"].into_iter().chain(SCOPE_ATTRIBUTES).all(agree)
}

/// Some providers give all objects of a type the placeholder id `none`.
pub(crate) fn get_id(value: &Value) -> Option<&str> {
    get_text(value, "id").filter(|id| *id != "none")
}

/// Iterates over the known strings at any depth of `value`, among which are the ids that it uses.
pub(crate) fn iter_strings(value: &Value) -> impl Iterator<Item = &str> {
    let mut stack = vec![value];
    std::iter::from_fn(move || stack.pop().inspect(|value| stack.extend(value.parts())))
        .filter_map(Value::as_str)
}

fn find_unique_name<'v>(type_name: &str, value: &'v Value) -> Option<(&'v str, [&'v str; 3])> {
    let object = value
        .attr("manifest")
        .filter(|manifest| manifest.attr("metadata").is_some())
        .unwrap_or(value);
    let metadata = object
        .attr("metadata")
        .map(|metadata| metadata.elements().and_then(<[_]>::first).unwrap_or(metadata));
    if let Some((metadata, name)) =
        metadata.and_then(|metadata| Some((metadata, get_text(metadata, "name")?)))
    {
        let [kind, namespace] = [get_text(object, "kind"), get_text(metadata, "namespace")];
        return Some(("name", [name, kind.unwrap_or_default(), namespace.unwrap_or_default()]));
    }
    // As `function_name` in aws_lambda_function, or `cluster_identifier` in aws_rds_cluster.
    let noun = type_name.rsplit('_').next()?;
    let is_own_name = |attribute: &str| {
        attribute
            .strip_prefix(noun)
            .is_some_and(|suffix| ["_name", "_identifier", "_id"].contains(&suffix))
    };
    let entries = value.entries()?.iter().map(|(attribute, _)| &**attribute);
    let own_names = entries.filter(|attribute| is_own_name(attribute));
    let (first, others) = NAME_ATTRIBUTES.split_at(1);
    let mut attributes = first.iter().copied().chain(own_names).chain(others.iter().copied());
    attributes.find_map(|attribute| Some((attribute, [get_text(value, attribute)?, "", ""])))
}

fn get_text<'v>(value: &'v Value, attribute: &str) -> Option<&'v str> {
    value.attr(attribute)?.as_str().filter(|text| !text.is_empty())
}
