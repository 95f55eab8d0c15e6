//! `accounts`.

use std::collections::BTreeMap;

use anyhow::Result;
use scoring_client::Namespace;

use super::exit::{Exit, usage};
use super::render::say;
use crate::dev::{RoleLogin, Roles};

const HEAD: &str = include_str!("accounts/head.conf");

/// One namespace's accounts. A line that starts with [`SUPPORT_ONLY`] is for the support role.
const NAMESPACE: &str = include_str!("accounts/namespace.conf");
const SUPPORT_ONLY: char = '?';

const ROLES: [&str; 5] = ["worker", "operator", "game", "reader", "support"];

#[derive(clap::Args)]
pub struct AccountsCommand {
    /// A namespace to give accounts of its own; repeat it, or separate several with commas
    #[arg(long, env = "SCORING_NAMESPACE", value_name = "NAME")]
    #[arg(value_delimiter = ',', default_value = "scoring")]
    namespace: Vec<Namespace>,
    /// Leave the support role out, so that the servers need no password for it
    #[arg(long)]
    no_support: bool,
}

impl AccountsCommand {
    pub fn run(self) -> Result<Exit> {
        let mut file = HEAD.to_owned();
        for namespace in self.distinct_namespaces()? {
            file += &self.accounts_of(namespace);
        }
        say(file + "}")?;
        Ok(Exit::Done)
    }

    fn distinct_namespaces(&self) -> Result<Vec<&Namespace>> {
        let mut distinct: Vec<&Namespace> = Vec::new();
        for new in &self.namespace {
            match distinct.iter().find(|old| label(old) == label(new)) {
                None => distinct.push(new),
                Some(&old) if old == new => {}
                Some(old) => {
                    return Err(usage(format!(
                        "the namespaces {old} and {new} would share their accounts and passwords; \
                         make them differ by more than case, - and _"
                    )));
                }
            }
        }
        Ok(distinct)
    }

    fn accounts_of(&self, namespace: &Namespace) -> String {
        let name = namespace.to_string();
        let (label, user_prefix) = affixes(namespace);
        let lines = NAMESPACE.split_inclusive('\n');
        let wanted = lines.filter(|line| !(self.no_support && line.starts_with(SUPPORT_ONLY)));
        let template: String = wanted
            .map(|line| line.trim_start_matches(SUPPORT_ONLY))
            .collect();
        let and_support = if self.no_support {
            ""
        } else {
            ", SUPPORT@_LABEL@"
        };
        template
            .replace("@,SUPPORT@", and_support)
            .replace("@ns@", &name)
            .replace("@NS@", &name.to_ascii_uppercase())
            .replace("@_LABEL@", &label)
            .replace("@user-@", &user_prefix)
    }
}

/// One namespace's accounts for `dev --roles`. Each role's password is the role's name.
pub fn for_dev(namespace: &Namespace) -> Roles {
    let (label, user_prefix) = affixes(namespace);
    let mut roles = Roles {
        config: String::new(),
        logins: BTreeMap::new(),
    };
    for role in ROLES {
        // nats-server prefers a variable in its configuration to one in the environment.
        let variable = format!("SCORING{label}_{}_PASSWORD", role.to_ascii_uppercase());
        roles.config += &format!("{variable}: {role:?}\n");
        let login = RoleLogin {
            user: format!("{user_prefix}{role}"),
            password: role.to_owned(),
        };
        roles.logins.insert(role, login);
    }
    let accounts = AccountsCommand {
        namespace: Vec::new(),
        no_support: false,
    };
    roles.config += &[HEAD, &accounts.accounts_of(namespace), "}"].concat();
    roles
}

/// The suffix that follows `SCORING` in a namespace's account and variable names, and the prefix of
/// its user names. Both are empty for the default namespace.
fn affixes(namespace: &Namespace) -> (String, String) {
    match label(namespace) {
        Some(label) => (format!("_{label}"), format!("{namespace}-")),
        None => Default::default(),
    }
}

/// The namespace as it appears in account and variable names. `None` for the default namespace.
fn label(namespace: &Namespace) -> Option<String> {
    let label = namespace.to_string().to_ascii_uppercase().replace('-', "_");
    (*namespace != Namespace::default()).then_some(label)
}
