//! Visiting and rewriting a value at every depth.

use std::convert::Infallible;

use crate::marks::Marks;
use crate::path::{Path, Step};
use crate::types::Type;
use crate::value::{Kind, Value};

impl Value {
    /// Visits each holder before its parts. `visit` returns whether to go into the parts.
    pub fn walk(&self, mut visit: impl FnMut(&Path, &Value) -> bool) {
        fn go(value: &Value, path: &mut Path, visit: &mut dyn FnMut(&Path, &Value) -> bool) {
            if visit(path, value) {
                for (step, part) in value.children() {
                    path.push(step);
                    go(part, path, visit);
                    path.pop();
                }
            }
        }
        go(self, &mut Path::root(), &mut visit);
    }

    /// Rewrites the parts first, then their holder. The elements of a collection must still
    /// share one type afterwards.
    pub fn transform(&self, mut rewrite: impl FnMut(&Path, Value) -> Value) -> Value {
        fn go(
            value: &Value,
            path: &mut Path,
            rewrite: &mut dyn FnMut(&Path, Value) -> Value,
        ) -> Value {
            let rebuilt = value.map_children(|step, part| {
                path.push(step);
                let part = go(part, path, rewrite);
                path.pop();
                part
            });
            rewrite(path, rebuilt)
        }
        go(self, &mut Path::root(), &mut rewrite)
    }

    /// The same kind of value, with the same marks and each direct part rewritten.
    pub fn map_children(&self, mut rewrite: impl FnMut(Step, &Value) -> Value) -> Value {
        let Ok(value) =
            self.try_map_children(|step, part| Ok::<_, Infallible>(rewrite(step, part)));
        value
    }

    pub fn try_map_children<E>(
        &self,
        mut rewrite: impl FnMut(Step, &Value) -> Result<Value, E>,
    ) -> Result<Value, E> {
        if self.count().unwrap_or(0) == 0 {
            return Ok(self.clone());
        }
        let parts: Vec<Value> =
            self.children().map(|(step, part)| rewrite(step, part)).collect::<Result<_, E>>()?;
        let names = self.entries().unwrap_or_default().iter().map(|(name, _)| name.clone());
        let rebuilt = match self.kind() {
            Kind::List(_) => Value::list(Type::Dynamic, parts),
            Kind::Set(_) => Value::set(Type::Dynamic, parts),
            Kind::Map(_) => Value::map(Type::Dynamic, names.zip(parts)),
            Kind::Object(_) => Value::object(names.zip(parts)),
            _ => Value::tuple(parts),
        };
        Ok(rebuilt.with_marks(self.marks()))
    }

    /// Rewrites the part at `path`. If there is none, the value stays as it is.
    pub fn update_at(&self, path: &[Step], update: &dyn Fn(&Value) -> Value) -> Value {
        let Some((first, rest)) = path.split_first() else { return update(self) };
        let Some(target) = self.child(first) else { return self.clone() };
        self.map_children(|_, part| match std::ptr::eq(part, target) {
            true => part.update_at(rest, update),
            false => part.clone(),
        })
    }

    /// Each unknown becomes a null of its type, and keeps its marks.
    #[must_use]
    pub fn unknown_as_null(&self) -> Value {
        match self.kind() {
            _ if self.is_wholly_known() => self.clone(),
            Kind::Unknown(_) => Value::null(self.ty().clone()).with_marks(self.marks()),
            _ => self.map_children(|_, part| part.unknown_as_null()),
        }
    }

    /// A null keeps only its tags. Any other value stays as it is.
    #[must_use]
    pub fn disclose_null(self) -> Value {
        let tags = self.is_null().then(|| self.marks().only_tags());
        match tags {
            Some(tags) => self.replace_marks(tags),
            None => self,
        }
    }

    /// Rewrites the marks of every marked part.
    #[must_use]
    pub fn map_marks(&self, rewrite: &dyn Fn(&Marks) -> Marks) -> Value {
        let mut bare = self.unmark();
        if bare.has_marks() {
            bare = bare.map_children(|_, part| part.map_marks(rewrite));
        }
        if self.marks().is_empty() { bare } else { bare.replace_marks(rewrite(self.marks())) }
    }

    /// The value with no marks at any depth. [`Value::deep_marks`] gives what was removed.
    #[must_use]
    pub fn unmark_deep(&self) -> Value {
        self.map_marks(&|_| Marks::NONE)
    }

    /// Every marked part's path and marks, holders first.
    pub fn marked_paths(&self) -> Vec<(Path, Marks)> {
        let mut found = Vec::new();
        self.walk(|path, value| {
            if !value.marks().is_empty() {
                found.push((path.clone(), value.marks().clone()));
            }
            value.has_marks()
        });
        found
    }

    /// The path of every sensitive part, holders first.
    pub fn sensitive_paths(&self) -> Vec<Path> {
        let marked = self.marked_paths().into_iter();
        marked.filter(|(_, marks)| marks.is_sensitive()).map(|(path, _)| path).collect()
    }

    /// Adds marks at paths. A path that leads nowhere is skipped; one into a set marks the set.
    #[must_use]
    pub fn mark_paths(&self, marked: &[(Path, Marks)]) -> Value {
        self.mark_steps(marked.iter().map(|(path, marks)| (path.steps(), marks)).collect())
    }

    #[must_use]
    pub fn mark_sensitive_paths(&self, paths: &[Path]) -> Value {
        let sensitive = Marks::SENSITIVE;
        self.mark_steps(paths.iter().map(|path| (path.steps(), &sensitive)).collect())
    }

    fn mark_steps(&self, marked: Vec<(&[Step], &Marks)>) -> Value {
        let mut own = Marks::NONE;
        // Keyed by the part's address, as two different steps can reach one part.
        let mut below = std::collections::BTreeMap::<*const Value, Vec<_>>::new();
        for (steps, marks) in marked {
            match steps.split_first() {
                Some((step, rest)) if !matches!(self.kind(), Kind::Set(_)) => {
                    if let Some(part) = self.child(step) {
                        below.entry(part).or_default().push((rest, marks));
                    }
                }
                _ => own.add(marks),
            }
        }
        if below.is_empty() {
            return self.clone().with_marks(&own);
        }
        self.map_children(|_, part| match below.remove(&std::ptr::from_ref(part)) {
            Some(marked) => part.mark_steps(marked),
            None => part.clone(),
        })
        .with_marks(&own)
    }
}
