//! What a schema says about the parts of a value.

use std::collections::BTreeMap;

use plumb_value::{Path, Step, Type, Value, json};

use super::{Attribute, Block, NestedBlock, Nesting};
use crate::Stored;

impl Block {
    /// The path of each sensitive attribute, null ones too. A set that holds one is sensitive as a
    /// whole.
    pub fn sensitive_paths(&self, value: &Value) -> Vec<Path> {
        let mut found = Vec::new();
        self.find_sensitive(value, &mut Path::root(), &mut found);
        found
    }

    fn find_sensitive(&self, value: &Value, path: &mut Path, found: &mut Vec<Path>) {
        if !self.has_sensitive() {
            return;
        }
        for (name, part) in value.entries().unwrap_or_default() {
            path.push(Step::Attr(name.clone()));
            if self.attributes.get(&**name).is_some_and(|it| it.sensitive) {
                found.push(path.clone());
            } else if let Some(nested) = self.nested(name) {
                nested.find_sensitive(part, path, found);
            }
            path.pop();
        }
    }

    /// The value with each write-only attribute an unmarked null.
    pub fn without_write_only(&self, value: &Value) -> Value {
        if !self.has_write_only() {
            return value.clone();
        }
        value.map_children(|step, part| {
            let (Step::Attr(name) | Step::Key(name)) = &step else { return part.clone() };
            match (self.attributes.get(&**name), self.nested(name)) {
                (Some(attribute), _) if attribute.write_only => Value::null(attribute.ty.clone()),
                (_, Some(nested)) if nested.holds_one() => nested.block.without_write_only(part),
                (_, Some(nested)) if nested.block.has_write_only() => {
                    part.map_children(|_, element| nested.block.without_write_only(element))
                }
                _ => part.clone(),
            }
        })
    }

    /// The value of a block with nothing in it: null attributes and no nested blocks.
    pub fn empty_value(&self) -> Value {
        let attributes =
            self.attributes.iter().map(|(name, it)| (name.as_str(), Value::null(it.ty.clone())));
        let blocks = self.blocks.iter().map(|(name, it)| (name.as_str(), it.empty_value()));
        Value::object(attributes.chain(blocks))
    }

    /// The innermost attribute that `path` leads to or into. `None` if it ends at a block.
    pub fn attribute_at(&self, path: &Path) -> Option<&Attribute> {
        let (mut block, mut steps, mut innermost) = (self, path.steps().iter(), None);
        while let Some(step) = steps.next() {
            let (Step::Attr(name) | Step::Key(name)) = step else { return None };
            innermost = block.attributes.get(&**name);
            let Some(nested) = block.nested(name) else { break };
            if !nested.holds_one() {
                steps.next();
            }
            block = &nested.block;
        }
        innermost
    }

    /// Decodes stored attributes that were written with this very schema, or with one that only
    /// had more or fewer attributes.
    pub fn decode_stored(&self, stored: Stored<'_>) -> Result<Value, plumb_value::Error> {
        match stored {
            Stored::Json(text) => json::decode(&self.strip_removed(text), self.ty()),
            Stored::Flat(flat) => super::decode_flat(flat, self.ty()),
        }
    }
}

impl NestedBlock {
    /// Whether the value is one object rather than a collection of them.
    pub fn holds_one(&self) -> bool {
        matches!(self.nesting, Nesting::Single | Nesting::Group)
    }

    /// The value when no such block is written.
    pub fn empty_value(&self) -> Value {
        let element: Type = self.block.ty().clone();
        let none = BTreeMap::<&str, Value>::new();
        match self.nesting {
            Nesting::Single => Value::null(element),
            Nesting::Group => self.block.empty_value(),
            Nesting::List if element.has_dynamic() => Value::tuple([]),
            Nesting::List => Value::list(element, []),
            Nesting::Set => Value::set(element, []),
            Nesting::Map if element.has_dynamic() => Value::object(none),
            Nesting::Map => Value::map(element, none),
        }
    }

    fn find_sensitive(&self, value: &Value, path: &mut Path, found: &mut Vec<Path>) {
        if !self.block.has_sensitive() {
            return;
        }
        if self.holds_one() {
            return self.block.find_sensitive(value, path, found);
        }
        let before = found.len();
        for (step, element) in value.children() {
            path.push(step);
            self.block.find_sensitive(element, path, found);
            path.pop();
        }
        // The elements of a set have no address but their content.
        if self.nesting == Nesting::Set && found.len() > before {
            found.truncate(before);
            found.push(path.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schema() -> Block {
        let string = || Attribute::new(Type::String).optional();
        let inner = Block::default()
            .with("secret", string().sensitive())
            .with("once", string().write_only());
        Block::default()
            .with("name", string())
            .with("token", string().sensitive())
            .with("one", Attribute::of_nested(Nesting::Single, inner.clone()).optional())
            .with_block("list", NestedBlock::new(Nesting::List, inner))
            .with_block(
                "set",
                NestedBlock::new(
                    Nesting::Set,
                    Block::default().with("secret", string().sensitive()),
                ),
            )
    }

    fn value(text: &str) -> Value {
        json::decode(text, schema().ty()).unwrap()
    }

    fn shown(paths: Vec<Path>) -> Vec<String> {
        paths.iter().map(|it| it.to_string().trim_start_matches('.').to_owned()).collect()
    }

    const FULL: &str =
        r#"{"name":"n","one":{"once":"a"},"list":[{"once":"b"}],"set":[{"secret":"s"}]}"#;

    #[test]
    fn finds_sensitive_attributes_at_every_depth() {
        let (schema, full) = (schema(), value(FULL));
        assert_eq!(
            shown(schema.sensitive_paths(&full)),
            ["list[0].secret", "one.secret", "set", "token"]
        );
        assert_eq!(shown(schema.sensitive_paths(&schema.empty_value())), ["token"]);
    }

    #[test]
    fn write_only_values_and_their_marks_go() {
        let marked = value(FULL)
            .update_at(Path::root().attr("one").attr("once").steps(), &|it| it.clone().ephemeral());
        let stored = schema().without_write_only(&marked);
        assert_eq!(stored, value(r#"{"name":"n","one":{},"list":[{}],"set":[{"secret":"s"}]}"#));
        assert!(!stored.has_marks());
    }
}
