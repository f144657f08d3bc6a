//! A file into a broker, whole or not at all.

use bytes::Bytes;
use serde::Serialize;

use super::file::{self, Unreadable};
use super::plan::{Plan, Step};
use crate::broker::{Broker, CallError, blocking};
use crate::model::{Admin, Declaration, Entity, Import, Imported, Listing, Name, Query, Reply};

#[derive(Debug, Default)]
pub struct Options {
    /// Everything goes into this virtual host, whatever the file says.
    pub vhost: Option<Name>,
    pub dry_run: bool,
    pub skip_unsupported: bool,
}

/// What an import has done, or would do. Each text is one line that is safe to log.
#[derive(Debug, Serialize)]
pub struct Report {
    /// How many things were not there before.
    pub created: usize,
    pub skipped: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    /// A line for each entry that cannot be honoured.
    #[error("nothing was imported: {}{}", .0[0], if .0.len() > 1 { ", and more" } else { "" })]
    Problems(Vec<String>),
    #[error(transparent)]
    Call(#[from] CallError),
}

pub async fn import(broker: &Broker, file: Bytes, options: Options) -> Result<Report, ImportError> {
    let Options { vhost, dry_run, skip_unsupported } = options;
    let mut plan = Plan::default();
    let take = |page: Listing| {
        plan.vhosts.extend(page.vhosts().into_iter().map(|status| (status.vhost.name.clone(), status.vhost)));
    };
    broker.each_page(Query::Vhosts { after: None }, take).await?;
    let mut plan = blocking(move || file::parse(&file, vhost, plan)).await?;

    // The engine is asked even if the file is lost already, so that all problems are named at once.
    let dry_run = dry_run || !(skip_unsupported || plan.problems.is_empty());
    let (mut declarations, mut subjects) = (Vec::new(), Vec::new());
    for Step { mut declaration, subject, password } in plan.take_steps() {
        if let Declaration::Entity(Entity::User(user)) = &mut declaration
            && let Some(password) = password.filter(|_| !dry_run)
        {
            user.password = Some(broker.hash_password(&password).await);
        }
        subjects.push((subject, vhost_of(&declaration)));
        declarations.push(declaration);
    }
    let import = Import { declarations, dry_run, skip_refused: skip_unsupported };
    let outcomes = match broker.connect().call(Admin::Import(import).into()).await? {
        Reply::Imported(outcomes) => outcomes,
        other => unreachable!("{other:?} does not answer an import"),
    };

    let mut created = 0;
    for (outcome, (subject, vhost)) in outcomes.into_iter().zip(subjects) {
        match outcome {
            Imported::Created => created += 1,
            Imported::Replaced | Imported::Unchanged => {}
            Imported::Refused(refusal) => match refusal.text(vhost.as_deref().unwrap_or_default()) {
                text if text.contains(&subject) => plan.problems.add(text),
                text => plan.problems.add(format_args!("{subject}: {text}")),
            },
        }
    }
    if !(skip_unsupported || plan.problems.is_empty()) {
        return Err(ImportError::Problems(plan.problems.into_lines()));
    }
    Ok(Report { created, skipped: plan.problems.into_lines(), warnings: plan.warnings.into_lines() })
}

fn vhost_of(declaration: &Declaration) -> Option<Name> {
    match declaration {
        Declaration::Entity(entity) => entity.key().vhost().cloned(),
        Declaration::Exchange(vhost, _) | Declaration::Queue(vhost, _) | Declaration::Binding(vhost, _) => {
            Some(vhost.clone())
        }
    }
}
