//! Which clients and files one run of `setup` is about.

use sysknife_base::{Refusal, Result};

use crate::{CLIENTS, Client, Goal, Launch, Part, Person, Scope, Target};

/// What a person asked `setup` for.
pub struct Selection<'a> {
    /// The ids of the clients that were named. If there are none, the installed clients are meant.
    pub ids: &'a [String],
    pub scope: Scope,
    /// None stands for both the server and the hook.
    pub part: Option<Part>,
    pub goal: Goal,
    pub person: &'a Person,
    pub launch: &'a Launch,
}

impl<'a> Selection<'a> {
    /// The clients to work on. It fails if a named one has no such file, or if none is found to set up.
    pub fn clients(&self) -> Result<Vec<&'static Client>> {
        let named = self.named_clients();
        for &client in &named {
            if self.targets(client).is_empty() {
                return Err(self.lacks_file(client));
            }
        }
        if !named.is_empty() {
            return Ok(named);
        }
        let found: Vec<_> = CLIENTS
            .iter()
            .filter(|&client| self.is_found(client))
            .collect();
        if found.is_empty() && self.goal == Goal::Add {
            let ids: Vec<_> = CLIENTS.iter().map(|client| client.id).collect();
            return Err(Refusal::invalid(
                format!("no MCP client was found for {}", self.person.name),
                format!(
                    "name one, as in `sysknife setup claude`: {}",
                    ids.join(", ")
                ),
            ));
        }
        Ok(found)
    }

    /// The clients that `ids` names.
    pub fn named_clients(&self) -> Vec<&'static Client> {
        CLIENTS
            .iter()
            .filter(|client| self.ids.iter().any(|id| id.eq_ignore_ascii_case(client.id)))
            .collect()
    }

    /// The files of `client` that hold the selected part.
    pub fn targets(&self, client: &'static Client) -> Vec<Target<'a>> {
        let targets = client.targets(self.scope, self.person, self.launch);
        let Some(part) = self.part else {
            return targets;
        };
        targets
            .into_iter()
            .filter_map(|target| target.only(part))
            .collect()
    }

    /// A client that was uninstalled may have left a file with our entry behind.
    fn is_found(&self, client: &'static Client) -> bool {
        if self.targets(client).is_empty() {
            return false;
        }
        client.is_installed(self.person) || self.goal == Goal::Remove && self.has_entry(client)
    }

    fn has_entry(&self, client: &'static Client) -> bool {
        client
            .targets(self.scope, self.person, self.launch)
            .iter()
            .any(|target| matches!(target.plan(Goal::Remove), Ok(Some(_))))
    }

    fn lacks_file(&self, client: &Client) -> Refusal {
        let (lacks, option) = match self.part {
            Some(Part::Hook) => ("hooks", "--only-hook"),
            _ => ("file for a project", "--project"),
        };
        Refusal::invalid(
            format!("{} has no {lacks}", client.title),
            format!("leave out {option}"),
        )
    }
}
