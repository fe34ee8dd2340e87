//! `dynamic` blocks: one block for each element of a collection.

use plumb_lang::Evaluator;
use plumb_provider::schema::{NestedBlock, Nesting};
use plumb_syntax::{Block, Diagnostic, Diagnostics, Expr, Schema, Severity, did_you_mean};
use plumb_value::{Kind, Name, Type, Value};

use super::evaluate::{Generated, Mode};
use super::{Argument, BlockSource, Field, Repetition, Template, build};

pub(super) const KIND: &str = "dynamic";

#[derive(Debug)]
pub(super) struct Dynamic {
    pub for_each: Expr,
    pub iterator: Name,
    pub label: Option<Expr>,
    /// What is wrong with the content. As in the peers, it matters only if a block may be made.
    mistakes: Diagnostics,
}

pub(super) fn check_kind<'a>(
    block: &Block,
    known: impl Iterator<Item = &'a str> + Clone,
    diagnostics: &mut Diagnostics,
) {
    let kind = block.generated_kind();
    if !known.clone().any(|known| known == kind) {
        let detail = format!("There is no block type {kind:?} here.{}", did_you_mean(kind, known));
        diagnostics.error(&block.span, "Unsupported block type", detail);
    }
}

pub(super) fn source(
    block: &Block,
    nested: &NestedBlock,
    diagnostics: &mut Diagnostics,
) -> Option<BlockSource> {
    let required: &[&str] =
        if nested.nesting == Nesting::Map { &["for_each", "labels"] } else { &["for_each"] };
    let own = block.body.content(
        &Schema { required, optional: &["iterator"], blocks: &[("content", &[])] },
        diagnostics,
    );
    let iterator = match own.expr("iterator") {
        Some(expr) => diagnostics.check(iterator_name(expr))?,
        None => block.generated_kind().into(),
    };
    let label = diagnostics.check(own.expr("labels").map(only_label).transpose())?;
    let [content] = own.blocks.as_slice() else {
        let (summary, span) = match own.blocks.get(1) {
            Some(second) => ("Extraneous dynamic content block", &second.span),
            None => ("Missing dynamic content block", &block.span),
        };
        diagnostics.error(
            span,
            summary,
            "A dynamic block holds one `content` block: the body of each block that it makes.",
        );
        return None;
    };
    let mut mistakes = Diagnostics::new();
    let content = build::build(&content.body, &nested.block, &mut mistakes);
    let dynamic = Dynamic { for_each: own.expr("for_each")?.clone(), iterator, label, mistakes };
    Some(BlockSource {
        span: block.span.clone(),
        content,
        repetition: Repetition::Dynamic(dynamic),
    })
}

fn iterator_name(expr: &Expr) -> Result<Name, Diagnostic> {
    expr.as_keyword().ok_or_else(|| {
        Diagnostic::error(
            "Invalid dynamic iterator name",
            "An iterator is a single name, with no quotes.",
        )
        .at(expr.span())
    })
}

fn only_label(labels: &Expr) -> Result<Expr, Diagnostic> {
    match labels.as_list()? {
        [label] => Ok(label.clone()),
        _ => Err(Diagnostic::error(
            "Wrong number of dynamic block labels",
            "These blocks take 1 label.",
        )
        .at(labels.span())),
    }
}

impl Template {
    /// Turns the errors of references in the content of `dynamic` blocks into warnings, and keeps
    /// them to fail each block that is really made. The peers look at those references only then,
    /// so published modules have bad ones in blocks that their users leave empty.
    pub fn postpone_errors(&mut self, diagnostics: &mut Diagnostics) {
        if !diagnostics.has_errors() {
            return;
        }
        let start = |it: &Diagnostic| it.span.as_ref().map(|span| span.range().start);
        diagnostics.sort_by_key(start);
        self.each_dynamic_argument(false, &mut |argument| {
            let span = argument.expr.span();
            let [first, end] = [span.range().start, span.range().end]
                .map(|byte| diagnostics.partition_point(|it| start(it) < Some(byte)));
            for found in diagnostics.iter_mut().take(end).skip(first) {
                let same_file = found.span.as_ref().is_some_and(|it| it.file() == span.file());
                if found.is_error() && same_file {
                    argument.bad_references.push(found.clone());
                    found.severity = Severity::Warning;
                    found.detail += " This is an error once the dynamic block makes a block.";
                }
            }
        });
    }

    fn each_dynamic_argument(&mut self, inside: bool, visit: &mut dyn FnMut(&mut Argument)) {
        for (_, field) in &mut self.fields {
            match field {
                Field::Argument(argument) if inside => visit(argument),
                Field::Argument(_) | Field::Absent(_) => {}
                Field::Blocks(blocks) => {
                    for source in &mut blocks.sources {
                        let dynamic = matches!(source.repetition, Repetition::Dynamic(_));
                        source.content.each_dynamic_argument(inside || dynamic, visit);
                    }
                }
            }
        }
    }
}

impl Dynamic {
    /// Adds the blocks that `source` makes to `generated`.
    pub(super) fn expand<'t>(
        &self,
        source: &'t BlockSource,
        evaluator: &Evaluator,
        mode: Mode,
        generated: &mut Generated<'t>,
    ) -> Result<(), Diagnostics> {
        let collection = evaluator.eval(&self.for_each)?;
        let elements = self.elements(&collection)?;
        if self.mistakes.has_errors()
            && elements.as_ref().is_none_or(|elements| !elements.is_empty())
        {
            return Err(self.mistakes.clone());
        }
        let marks = collection.marks();
        // The collection decides how many blocks there are, so it is a cause even when it is empty.
        generated.marks.add(&marks.only_tags());
        let bound = |key, value| {
            let iterator = Value::object([("key", key), ("value", value)]).with_marks(marks);
            evaluator.bind(self.iterator.clone(), iterator)
        };
        let Some(elements) = elements else {
            generated.unknown = true;
            let stand_in = source.content.object(
                &bound(Value::DYNAMIC, Value::DYNAMIC),
                Mode::StandIn,
                marks,
            )?;
            generated.blocks.push((source, None, stand_in));
            return Ok(());
        };
        for (key, value) in elements {
            let evaluator = bound(key, value);
            let label =
                self.label.as_ref().map(|label| label_text(label, &evaluator)).transpose()?;
            if let Some(label) = &label {
                generated.marks.add(&label.marks().only_tags());
            }
            let label = label.and_then(|label| label.as_name().cloned());
            generated.blocks.push((source, label, source.content.object(&evaluator, mode, marks)?));
        }
        Ok(())
    }

    /// Each key and value, or `None` if the collection is unknown.
    fn elements(&self, collection: &Value) -> Result<Option<Vec<(Value, Value)>>, Diagnostic> {
        let ty = || collection.ty();
        let elements = match collection.kind() {
            Kind::Unknown(_) if ty().is_dynamic() || ty().is_sequence() || ty().is_mapping() => {
                return Ok(None);
            }
            Kind::List(items) | Kind::Tuple(items) => items
                .iter()
                .enumerate()
                .map(|(index, item)| (Value::number(index), item.clone()))
                .collect(),
            Kind::Set(items) => items.iter().map(|item| (item.clone(), item.clone())).collect(),
            Kind::Map(entries) | Kind::Object(entries) => entries
                .iter()
                .map(|(key, item)| (Value::string(key.clone()), item.clone()))
                .collect(),
            other => {
                let found = if matches!(other, Kind::Null) {
                    "null".to_owned()
                } else {
                    ty().with_article()
                };
                let detail = format!(
                    "A dynamic block needs a list, a set or a map to go through, but this is {found}."
                );
                return Err(Diagnostic::error("Invalid dynamic for_each value", detail)
                    .at(self.for_each.span()));
            }
        };
        Ok(Some(elements))
    }
}

fn label_text(expr: &Expr, evaluator: &Evaluator) -> Result<Value, Diagnostics> {
    let label = evaluator.eval_as(expr, &Type::String)?;
    let fault = match label.kind() {
        _ if label.is_sensitive() || label.is_ephemeral() => {
            "is sensitive or ephemeral, and labels are shown and stored"
        }
        Kind::Null => "is null",
        Kind::Unknown(_) => "is not known until apply",
        _ => return Ok(label),
    };
    Err(Diagnostic::error("Invalid dynamic block label", format!("This label {fault}."))
        .at(expr.span())
        .into())
}
