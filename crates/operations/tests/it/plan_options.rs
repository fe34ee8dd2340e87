//! Plan options: refused combinations, and the sources of variables.

use std::sync::Arc;

use async_trait::async_trait;
use plumb_engine::Mode;
use plumb_operations::run::{OptionsError, Run, RunKind, RunOptions};
use plumb_operations::{Error, Frontend, InputFlag, PlanOptions, Prompt, WorkingDirectory};
use plumb_syntax::Diagnostics;

use crate::fixture::{Fixture, create_environment, write_files};

#[tokio::test]
async fn invoke_is_refused_with_each_option_that_would_skip_the_action() {
    let fixture = Fixture::new("");
    let create_options =
        || PlanOptions { invoke: vec!["action.local_command.a".into()], ..PlanOptions::default() };
    let target = || vec!["terraform_data.a".parse().unwrap()];
    let replace = vec!["terraform_data.a".parse().unwrap()];
    for (flag, plan_options) in [
        ("-exclude", PlanOptions { excludes: target(), ..create_options() }),
        ("-destroy", PlanOptions { mode: Mode::Destroy, ..create_options() }),
        ("-replace", PlanOptions { replace, ..create_options() }),
        ("-detect-moves", PlanOptions { detect_moves: true, ..create_options() }),
        ("-generate-config-out", PlanOptions { generate_config: true, ..create_options() }),
    ] {
        let options = RunOptions::default();
        match Run::start(&fixture.directory, RunKind::Plan, &options, plan_options).await {
            Err(Error::Options(error)) => assert_eq!(error, OptionsError::InvokeWith(flag)),
            _ => panic!("{flag} was accepted"),
        }
    }
}

struct AnsweringFrontend;

#[async_trait(?Send)]
impl Frontend for AnsweringFrontend {
    async fn request_input(&self, _: Prompt<'_>) -> Result<Option<String>, Diagnostics> {
        Ok(Some("answer".into()))
    }
}

#[tokio::test]
async fn a_plan_records_the_source_of_each_variable_that_was_set() {
    let names = ["automatic", "environment", "file", "flag", "prompted"];
    let declarations: String = names.map(|name| format!("variable {name:?} {{}}\n")).concat();
    let fixture = Fixture::new(&(declarations + r#"variable "unset" { default = 1 }"#));
    let files = [("terraform.tfvars", "automatic = 1\nfile = 1"), ("prod.tfvars", "file = 2")];
    write_files(fixture.directory.path(), &files);
    let environment = create_environment().with("TF_VAR_environment", "1").with("TF_VAR_flag", "1");
    let directory = WorkingDirectory::open(fixture.directory.path(), environment)
        .unwrap()
        .with_frontend(Arc::new(AnsweringFrontend));
    let variables = vec![InputFlag::File("prod.tfvars".into()), InputFlag::Var("flag=2".into())];
    let options = RunOptions { variables, ..RunOptions::default() };

    let run =
        Run::start(&directory, RunKind::Plan, &options, PlanOptions::default()).await.unwrap();
    let sources = run.plan(&()).await.unwrap().plan.options.variable_sources;
    assert_eq!(Vec::from_iter(sources.keys()), names);
    assert_eq!(
        Vec::from_iter(sources.values()),
        ["terraform.tfvars", "TF_VAR_environment", "prod.tfvars", "-var", "the prompt"]
    );
}

#[tokio::test]
async fn a_speculative_plan_is_not_applied() {
    let fixture = Fixture::new(r#"resource "terraform_data" "a" {}"#);
    let plan_options = PlanOptions { is_speculative: true, ..PlanOptions::default() };
    let options = RunOptions::default();
    let mut run =
        Run::start(&fixture.directory, RunKind::Apply, &options, plan_options).await.unwrap();
    let plan = run.plan(&()).await.unwrap().plan;
    assert_eq!(plan.summary().add, 1);
    let error = run.apply(&plan, &(), &true).await.err().unwrap();
    assert!(Diagnostics::from(error).to_string().contains("Cannot apply a speculative plan"));
    assert!(run.get_stored_state().is_empty());
}
