//! Talking to the server as its superuser, over its Unix socket.

use serde::de::DeserializeOwned;

use crate::actions::prelude::*;

pub const PRESENT: &str = "present";
pub const ABSENT: &str = "absent";
/// The database that every server has for administration.
const MAINTENANCE: &str = "postgres";
/// A database's owner can set its search path, and so have their own functions stand in for the server's.
pub const SAFE_PATH: &str = "SET search_path = pg_catalog";

validated!(
    /// It has no quote or backslash, so it stays one name in SQL; and no `=` or `:`, so no client takes it for a
    /// connection string.
    Name,
    "a name of up to 63 bytes: letters, digits, blanks and `_-.@$+`, starting with a letter, a digit or `_`",
    |name| {
        is_line(name, 63)
            && name.starts_with(|first: char| first.is_alphanumeric() || first == '_')
            && !name.ends_with(' ')
            && name.chars().all(|character| character.is_alphanumeric() || " _-.@$+".contains(character))
    }
);

impl Name {
    /// As an identifier, whose letter case counts.
    pub fn quoted(&self) -> String {
        format!("\"{self}\"")
    }
}

/// One of the host's servers: that at this port, or the default one.
#[derive(Clone, Copy)]
pub struct Server(pub Option<Port>);

impl Server {
    pub fn client(self, program: Program, database: &str) -> Command {
        program
            .with(["-w"])
            .option("--port", self.0)
            .option("--dbname", Some(database))
    }

    /// Runs the SQL on its standard input, and stops at the first error.
    pub fn psql_in(self, database: &str) -> Command {
        self.client(Program::Psql, database)
            .args(["-X", "--set=ON_ERROR_STOP=1"])
    }

    pub fn psql(self) -> Command {
        self.psql_in(MAINTENANCE)
    }

    /// Prints the bare result of `sql`.
    pub fn query_in(self, database: &str, sql: &str) -> Command {
        self.psql_in(database)
            .args(["--quiet", "--no-align", "--tuples-only"])
            .option("--command", Some(SAFE_PATH))
            .option("--command", Some(sql))
    }

    pub fn query(self, sql: &str) -> Command {
        self.query_in(MAINTENANCE, sql)
    }

    /// Whether the condition `sql` holds.
    pub fn holds(self, host: &dyn Host, sql: &str) -> Result<bool> {
        Ok(ask(host, &self.query(&format!("SELECT {sql}")))? == "t")
    }

    /// The rows of `sql`, each as an object.
    pub fn rows<T: DeserializeOwned>(
        self,
        host: &dyn Host,
        database: Option<&str>,
        sql: &str,
    ) -> Result<Vec<T>> {
        let sql = format!("SELECT coalesce(json_agg(found), '[]') FROM ({sql}) found");
        let answer = ask(host, &self.query_in(database.unwrap_or(MAINTENANCE), &sql))?;
        serde_json::from_str(&answer).map_err(|_| {
            Program::Psql.unexpected_report("see whether the server is PostgreSQL 12 or later")
        })
    }

    /// Refuses unless the server answers, or an earlier step may yet install or start it.
    pub fn require(self, plan: &Draft) -> Result<()> {
        if plan.is_uncertain() {
            return Ok(());
        }
        if !plan.host().has(Program::Psql) {
            return Err(Refusal::unavailable(
                "this host has no PostgreSQL",
                plan.hint_to_install("postgresql"),
            ));
        }
        if plan.is_idle() {
            self.holds(plan.host(), "true")?;
        }
        Ok(())
    }

    pub fn role(self, name: &Name) -> Fact {
        let sql = format!("SELECT '{PRESENT}' FROM pg_roles WHERE rolname = '{name}'");
        Fact::output(format!("the role {name}"), self.query(&sql), ABSENT)
    }

    pub fn database(self, name: &Name) -> Fact {
        let sql = format!("SELECT '{PRESENT}' FROM pg_database WHERE datname = '{name}'");
        Fact::output(format!("the database {name}"), self.query(&sql), ABSENT)
    }

    /// It is never observed. A step assumes it to tell later ones that it creates the database.
    pub fn is_new(self, name: &Name) -> Fact {
        Fact::output(format!("whether {name} is new"), self.psql_in(name), "no")
    }

    pub fn require_role(self, plan: &mut Draft, name: &Name) -> Result<()> {
        if !plan.lacks(&self.role(name))? {
            return Ok(());
        }
        Err(Refusal::invalid(
            format!("PostgreSQL has no role {name}"),
            "see postgres.roles, or use postgres.create_role in an earlier step",
        ))
    }

    pub fn require_database(self, plan: &mut Draft, name: &Name) -> Result<()> {
        if plan.lacks(&self.database(name))? {
            return Err(no_database(name));
        }
        Ok(())
    }
}

pub fn no_database(name: &Name) -> Refusal {
    Refusal::invalid(
        format!("PostgreSQL has no database {name}"),
        "see postgres.databases; letter case matters",
    )
}

/// What `query` prints. Unlike a fact, it does not take a server that is down for an empty one.
pub fn ask(host: &dyn Host, query: &Command) -> Result<String> {
    const NO_CONNECTION: i32 = 2;
    let output = host.query(query)?;
    if output.code == Some(NO_CONNECTION) {
        return Err(Refusal::unavailable(
            "PostgreSQL does not answer on its socket, or does not let the account postgres in",
            "see service.status of postgresql, and give `port` unless it is the default; pg_hba.conf must have \
             `local all postgres peer`",
        ));
    }
    Ok(output.text()?.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::Name;

    #[test]
    fn no_name_can_end_its_quotes_or_pass_for_a_connection_string() {
        for name in [
            "",
            "a\"b",
            "a'b",
            "a\\b",
            "a;b",
            "host=x",
            "postgres://x",
            "-h",
            "a\nb",
            &"x".repeat(64),
        ] {
            assert!(Name::try_from(name.to_owned()).is_err(), "{name:?}");
        }
        for name in ["shop", "Shop-2", "user", "büro daten", "jo@corp.example"] {
            assert!(Name::try_from(name.to_owned()).is_ok(), "{name:?}");
        }
    }
}
