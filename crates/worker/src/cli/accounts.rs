//! `accounts`.

use std::collections::BTreeMap;

use anyhow::Result;
use scoring_client::Namespace;

use super::exit::{Exit, usage};
use super::render::say;
use crate::dev::{Login, Roles};

const HEAD: &str = include_str!("accounts/head.conf");

/// One namespace's accounts. A line that starts with [`SUPPORT_ONLY`] is for the support role.
const NAMESPACE: &str = include_str!("accounts/namespace.conf");
const SUPPORT_ONLY: char = '?';

const ROLES: [&str; 5] = ["worker", "operator", "game", "reader", "support"];

#[derive(clap::Args)]
pub struct Accounts {
    /// A namespace to give accounts of its own; repeat it, or separate several with commas
    #[arg(long, env = "SCORING_NAMESPACE", value_name = "NAME")]
    #[arg(value_delimiter = ',', default_value = "scoring")]
    namespace: Vec<Namespace>,
    /// Leave the support role out, so that the servers need no password for it
    #[arg(long)]
    no_support: bool,
}

impl Accounts {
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

/// One namespace's accounts, with each role's name for its password.
pub fn for_dev(namespace: &Namespace) -> Roles {
    let (label, user_prefix) = affixes(namespace);
    let mut roles = Roles {
        config: String::new(),
        logins: BTreeMap::new(),
    };
    for role in ROLES {
        // A variable in the configuration comes before one in the environment.
        let variable = format!("SCORING{label}_{}_PASSWORD", role.to_ascii_uppercase());
        roles.config += &format!("{variable}: {role:?}\n");
        let login = Login {
            user: format!("{user_prefix}{role}"),
            password: role.to_owned(),
        };
        roles.logins.insert(role, login);
    }
    let accounts = Accounts {
        namespace: Vec::new(),
        no_support: false,
    };
    roles.config += &[HEAD, &accounts.accounts_of(namespace), "}"].concat();
    roles
}

/// What follows `SCORING` in a namespace's accounts and variables, and what starts its users' names.
fn affixes(namespace: &Namespace) -> (String, String) {
    match label(namespace) {
        Some(label) => (format!("_{label}"), format!("{namespace}-")),
        None => Default::default(),
    }
}

/// What tells a namespace's accounts and variables from the others'. The default one has none.
fn label(namespace: &Namespace) -> Option<String> {
    let label = namespace.to_string().to_ascii_uppercase().replace('-', "_");
    (*namespace != Namespace::default()).then_some(label)
}
