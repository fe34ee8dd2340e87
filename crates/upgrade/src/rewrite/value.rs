//! Literal values, lists and maps.

use std::collections::HashMap;

use plumb_syntax::{object_key, quote};

use super::{Code, Want, Writer, braces};
use crate::NOTE;
use crate::facts::Kind;
use crate::legacy::{Item, Items, Node};

pub(super) fn assignment(name: &str, value: &str) -> String {
    format!("{name} = {value}")
}

/// Of two scalars with one key, 0.11 kept the later. The earlier one's comments move to it.
pub(super) fn merged(body: &Items) -> Items {
    let mut items: Vec<Option<Item>> = Vec::new();
    let mut scalars = HashMap::new();
    for mut item in body.items.iter().cloned() {
        if !matches!(item.value, Node::Object(_) | Node::List(_))
            && let Some(Some(earlier)) =
                scalars.insert(item.name().to_owned(), items.len()).map(|at| items[at].take())
        {
            item.above.splice(..0, earlier.above.into_iter().chain(earlier.beside));
            item.above.push(format!(
                "{NOTE}{:?} was set twice. The earlier value, which 0.11 ignored, is removed.",
                item.name()
            ));
        }
        items.push(Some(item));
    }
    Items {
        items: items.into_iter().flatten().collect(),
        closing: body.closing.clone(),
        multiline: body.multiline,
    }
}

/// Joins the repeats of each key for which `is_joined` holds: lists are concatenated and maps merged.
pub(super) fn joined(body: &Items, is_joined: impl Fn(&Item) -> bool) -> Items {
    let mut items: Vec<Item> = Vec::new();
    let mut first: HashMap<&[String], usize> = HashMap::new();
    for item in &body.items {
        let earlier = is_joined(item).then(|| *first.entry(&item.keys).or_insert(items.len()));
        match (earlier.and_then(|at| items.get_mut(at)).map(|it| &mut it.value), &item.value) {
            (Some(Node::Object(into)), Node::Object(more))
            | (Some(Node::List(into)), Node::List(more)) => {
                into.items.extend(more.items.iter().cloned());
                into.closing
                    .extend(item.above.iter().chain(&item.beside).chain(&more.closing).cloned());
                into.multiline = true;
            }
            _ => items.push(item.clone()),
        }
    }
    Items { items, closing: body.closing.clone(), multiline: body.multiline }
}

impl Writer<'_> {
    pub(super) fn argument(&mut self, item: &Item, want: Want) -> String {
        self.assignment(item.name(), item, want)
    }

    pub(super) fn assignment(&mut self, name: &str, item: &Item, want: Want) -> String {
        assignment(name, &self.keyed_value(item, want).text)
    }

    /// The value under the item's first key: `a "b" { }` is `a = { b = { } }`.
    pub(super) fn keyed_value(&mut self, item: &Item, want: Want) -> Code {
        let wrap = |inner: Code, key: &String| {
            Code::new(format!("{{\n{} = {}\n}}", object_key(key), inner.text), Kind::Map)
        };
        item.keys.iter().skip(1).rev().fold(self.value(&item.value, want), wrap)
    }

    /// 0.11 took a list of one map for that map.
    pub(super) fn out_of_brackets<'i>(&mut self, item: &'i Item) -> &'i Item {
        match &item.value {
            Node::List(list) if list.items.len() == 1 => {
                self.keep_comments(list);
                &list.items[0]
            }
            _ => item,
        }
    }

    pub(super) fn value(&mut self, node: &Node, want: Want) -> Code {
        match node {
            Node::Bool(bool) => match want {
                Want::Text | Want::Stored => {
                    Code::new(format!("\"{}\"", u8::from(*bool)), Kind::Text)
                }
                Want::Number => Code::new(u8::from(*bool).to_string(), Kind::Integer),
                Want::Bool | Want::Anything => Code::new(bool.to_string(), Kind::Bool),
            },
            Node::Number(number) => match (want, number.as_str()) {
                (Want::Bool, "0" | "1") => Code::new((number == "1").to_string(), Kind::Bool),
                _ => Code::new(number, Kind::Scalar),
            },
            Node::Text(text) => {
                let code = self.string(text);
                self.used_as(code, want)
            }
            Node::List(list) => self.list(list, want),
            Node::Object(map) => {
                let entries = self.lines(&merged(&joined(map, |_| true)), |w, entry| {
                    let key = w.key(entry);
                    assignment(&key, &w.element(entry, want).text)
                });
                Code::new(braces("", &entries).trim_start(), Kind::Map)
            }
        }
    }

    fn key(&mut self, entry: &Item) -> String {
        if self.raw || !entry.name().contains('$') {
            return object_key(entry.name());
        }
        let text = crate::legacy::Text {
            value: entry.name().to_owned(),
            heredoc: None,
            span: entry.span.clone(),
        };
        let code = self.string(&text);
        let code = self.used_as(code, Want::Text);
        if code.text.starts_with('"') && !code.compound {
            code.text
        } else {
            format!("({})", code.text)
        }
    }

    fn element(&mut self, item: &Item, want: Want) -> Code {
        match &item.value {
            Node::Number(number) if want == Want::Stored => Code::new(quote(number), Kind::Text),
            _ => self.keyed_value(item, want),
        }
    }

    /// 0.11 spliced an interpolated list into the list around it.
    fn list(&mut self, list: &Items, want: Want) -> Code {
        let mut spliced = Vec::new();
        let text = self.bracketed(list, |w, item| {
            let code = w.element(item, want);
            if matches!(
                (&item.value, code.kind),
                (Node::Text(_), Kind::List | Kind::Set | Kind::Unknown)
            ) {
                spliced.push(code.clone());
            }
            code.text
        });
        match spliced.as_slice() {
            [] => Code::new(text, Kind::List),
            [only]
                if list.items.len() == 1 && only.kind != Kind::Unknown && !text.contains(NOTE) =>
            {
                self.keep_comments(list);
                only.clone()
            }
            _ => Code::new(format!("flatten({text})"), Kind::List),
        }
    }

    /// A list in brackets: on one line if it was, and otherwise an element a line.
    pub(super) fn bracketed(
        &mut self,
        list: &Items,
        mut write: impl FnMut(&mut Self, &Item) -> String,
    ) -> String {
        let has_comments = !list.closing.is_empty()
            || list.items.iter().any(|it| !it.above.is_empty() || it.beside.is_some());
        if !list.multiline && !has_comments {
            return format!(
                "[{}]",
                list.items.iter().map(|item| write(self, item)).collect::<Vec<_>>().join(", ")
            );
        }
        let lines = self.lines(list, |w, item| {
            let text = write(w, item);
            if text.starts_with("<<") { text + "\n," } else { text + "," }
        });
        if lines.is_empty() { "[]".to_owned() } else { format!("[\n{lines}]") }
    }
}
