//! Names the root in what its operations report.

use std::sync::Arc;

use async_trait::async_trait;
use plumb_config::Variable;
use plumb_config::addr::RootAddr;
use plumb_syntax::{Diagnostic, Diagnostics};

use crate::frontend::{Frontend, Notice, Prompt};

pub(super) struct RootFrontend {
    pub addr: RootAddr,
    pub inner: Arc<dyn Frontend>,
}

/// Returns `diagnostics` with the root's address in each, and with `-all` in any advice to run `init`.
pub(super) fn attribute_diagnostics(diagnostics: Diagnostics, addr: &RootAddr) -> Diagnostics {
    let attribute = |diagnostic: Diagnostic| Diagnostic {
        detail: format!(
            "In {addr}: {}",
            diagnostic.detail.replace("plumb init", "plumb init -all")
        ),
        ..diagnostic
    };
    diagnostics.into_iter().map(attribute).collect()
}

#[async_trait(?Send)]
impl Frontend for RootFrontend {
    fn report_diagnostics(&self, diagnostics: &Diagnostics) {
        self.inner.report_diagnostics(&attribute_diagnostics(diagnostics.clone(), &self.addr));
    }

    fn report_notice(&self, notice: Notice<'_>) {
        self.inner.report_notice(notice);
    }

    async fn request_input(&self, prompt: Prompt<'_>) -> Result<Option<String>, Diagnostics> {
        let Prompt::Variable(variable) = prompt else {
            return self.inner.request_input(prompt).await;
        };
        let own = variable.description.as_deref().unwrap_or_default();
        let description = Some(format!("Required by {}. {own}", self.addr).trim_end().to_owned());
        let variable = Variable { description, ..variable.clone() };
        self.inner.request_input(Prompt::Variable(&variable)).await
    }

    fn prepare_cancellation(&self) -> Result<(), Diagnostics> {
        self.inner.prepare_cancellation()
    }
}
