//! Creating and dropping databases.

use super::server::{ABSENT, Name, PRESENT, Server};
use crate::actions::prelude::*;

validated!(Locale, "a locale such as \"en_US.UTF-8\"", |name| is_token(
    name, "_.@-", 64
));

/// Create a PostgreSQL database.
///
/// It is encoded in UTF-8. Undo drops it, with all that it holds by then.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Create {
    /// Letter case matters.
    name: Name,
    /// The role that owns it, and so may create tables in it. Default: postgres.
    owner: Option<Name>,
    /// Decides how text is sorted. The server must have been started after it was generated. Default: the server's.
    locale: Option<Locale>,
    /// The port of the server, if the host has several. Default: the default server's.
    port: Option<Port>,
}

impl Change for Create {
    const NAME: &str = "postgres.create_database";
    const EXAMPLE: &str = r#"{"name": "shop", "owner": "shop"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let server = Server(self.port);
        server.require(plan)?;
        let step = creation(
            plan,
            server,
            &self.name,
            self.owner.as_ref(),
            self.locale.as_deref(),
        )?;
        plan.run(step)?;
        if plan.changes_anything() {
            plan.rate(Risk::Medium);
        }
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let name = &self.name;
        let mut wanted = vec![("true".to_owned(), "does not exist".to_owned())];
        if let Some(owner) = &self.owner {
            wanted.push((
                format!("pg_get_userbyid(datdba) = '{owner}'"),
                format!("exists, but {owner} does not own it"),
            ));
        }
        if let Some(locale) = &self.locale {
            let plain = |text: &str| format!("replace(lower({text}), '-', '')");
            let condition = format!(
                "{} = {}",
                plain("datcollate"),
                plain(&format!("'{locale}'"))
            );
            wanted.push((condition, "exists with another locale".into()));
        }
        for (condition, fault) in wanted {
            if !Server(self.port).holds(host, &database_has(name, &condition))? {
                return Ok(Goal::unmet(
                    format!("the database {name} {fault}"),
                    "see postgres.databases, and choose another name",
                ));
            }
        }
        Ok(Goal::Met)
    }
}

/// Drop a PostgreSQL database, keeping a dump for undo.
///
/// The server refuses while anyone is connected, so stop the application in an earlier step.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DropDatabase {
    /// The database.
    name: Name,
    /// Keep no dump, so that it cannot be undone. A database of more than 1 GiB needs this.
    #[serde(default)]
    for_good: bool,
    /// The port of the server, if the host has several. Default: the default server's.
    port: Option<Port>,
}

const MAX_KEPT_BYTES: u64 = 1 << 30;

impl Change for DropDatabase {
    const NAME: &str = "postgres.drop_database";
    const EXAMPLE: &str = r#"{"name": "shop_copy"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let server = Server(self.port);
        let name = &self.name;
        if ["postgres", "template0", "template1"].contains(&&**name) {
            return Err(Refusal::invalid(
                format!("the database {name} is PostgreSQL's own"),
                "name another database",
            ));
        }
        server.require(plan)?;
        let step = Run::new(server.psql())
            .with_input(drop_sql(name))
            .sets(server.database(name), ABSENT);
        if self.for_good {
            plan.run(step.irreversible(format!(
                "all data in {name} is deleted, and no dump is kept"
            )))?;
        } else {
            let is_large = database_has(name, &format!("pg_database_size(oid) > {MAX_KEPT_BYTES}"));
            if server.database(name).observe(plan.host())? == PRESENT
                && server.holds(plan.host(), &is_large)?
            {
                return Err(Refusal::limit(
                    format!(
                        "the database {name} is over the {} GiB that are kept for undo",
                        MAX_KEPT_BYTES >> 30
                    ),
                    "save it with postgres.dump in an earlier step, and give `for_good`",
                ));
            }
            let backup = server
                .client(Program::PgDump, name)
                .args(["--format=custom", "--create"]);
            let restore = server
                .client(Program::PgRestore, "postgres")
                .args(["--create", "--exit-on-error"]);
            plan.run(step.backed_up(backup, restore))?;
        }
        if plan.changes_anything() {
            plan.rate(Risk::High);
            if !self.for_good {
                plan.note(format!(
                    "All data in {name} is deleted. Undo restores a dump that is made just before."
                ));
            }
        }
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let exists = Server(self.port).holds(host, &database_has(&self.name, "true"))?;
        Ok(Goal::met_if(
            !exists,
            format!("the database {} still exists", self.name),
            "see postgres.databases",
        ))
    }
}

/// The step that creates an empty database.
pub fn creation(
    plan: &mut Draft,
    server: Server,
    name: &Name,
    owner: Option<&Name>,
    locale: Option<&str>,
) -> Result<Run> {
    if plan.fact(&server.database(name))?.as_deref() != Some(PRESENT) {
        plan.assume(server.is_new(name), "yes");
    }
    let mut sql = format!("CREATE DATABASE {}", name.quoted());
    if let Some(owner) = owner {
        server.require_role(plan, owner)?;
        sql += &format!(" OWNER {}", owner.quoted());
    }
    // Only template0 is sure to be empty, and may be copied with another encoding or locale.
    sql += " TEMPLATE template0 ENCODING 'UTF8'";
    if let Some(locale) = locale {
        sql += &format!(" LC_COLLATE '{locale}' LC_CTYPE '{locale}'");
    }
    Ok(Run::new(server.psql())
        .with_input(sql + ";\n")
        .sets(server.database(name), PRESENT)
        .undone_losing(server.psql(), format!("all data in {name} is deleted"))
        .undone_with(drop_sql(name)))
}

pub fn database_has(name: &Name, condition: &str) -> String {
    format!("EXISTS (SELECT FROM pg_database WHERE datname = '{name}' AND {condition})")
}

fn drop_sql(name: &Name) -> String {
    format!("DROP DATABASE {};\n", name.quoted())
}
