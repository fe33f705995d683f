//! What the server holds.

use serde_json::Value;

use super::server::{Name, SAFE_PATH, Server, ask, no_database};
use crate::actions::prelude::*;

/// Each is an argument of one command.
const MAX_TABLES: usize = 2000;

/// List PostgreSQL's roles, which are its users and groups.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Roles {
    /// The port of the server, if the host has several. Default: the default server's.
    port: Option<Port>,
}

impl Read for Roles {
    const NAME: &str = "postgres.roles";
    const RIGHTS: Rights = Rights::Root;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let sql = "SELECT rolname AS name, rolcanlogin AS login, rolsuper AS superuser, \
                rolcreatedb AS create_databases, rolpassword IS NOT NULL AS has_password, \
                ARRAY(SELECT pg_get_userbyid(roleid) FROM pg_auth_members WHERE member = r.oid ORDER BY 1) AS member_of \
            FROM pg_authid r WHERE rolname !~ '^pg_' ORDER BY 1";
        Ok(json!({"roles": Server(self.port).rows::<Value>(host, None, sql)?}))
    }
}

/// List PostgreSQL's databases, with their owners, sizes and who may connect.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Databases {
    /// The port of the server, if the host has several. Default: the default server's.
    port: Option<Port>,
}

impl Read for Databases {
    const NAME: &str = "postgres.databases";
    const RIGHTS: Rights = Rights::Root;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let sql = "SELECT datname AS name, pg_get_userbyid(datdba) AS owner, \
                pg_encoding_to_char(encoding) AS encoding, datcollate AS locale, pg_database_size(oid) AS bytes, \
                (SELECT json_object_agg(role, held) FROM ( \
                    SELECT CASE grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(grantee) END AS role, \
                        array_agg(DISTINCT lower(privilege_type)) AS held \
                    FROM aclexplode(coalesce(datacl, acldefault('d', datdba))) GROUP BY 1) acl) AS privileges \
            FROM pg_database WHERE datname NOT IN ('template0', 'template1') ORDER BY 1";
        Ok(json!({"databases": Server(self.port).rows::<Value>(host, None, sql)?}))
    }
}

/// Count the rows of the tables in a PostgreSQL database, exactly.
///
/// Unless the caller is root, it must be a step of a plan. Each partition is counted as a table of its own. All tables
/// together must be counted within a minute.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CountRows {
    /// The database.
    database: Name,
    /// Only these, each as `orders` or `public.orders`. Default: all.
    tables: Option<Several<Name>>,
    /// The port of the server, if the host has several. Default: the default server's.
    port: Option<Port>,
}

#[derive(Deserialize)]
struct Table {
    schema: String,
    name: String,
    /// As the server quotes it.
    identifier: String,
}

impl Table {
    fn is(&self, asked: &str) -> bool {
        self.name == asked || format!("{}.{}", self.schema, self.name) == asked
    }
}

impl CountRows {
    fn tables(&self, host: &dyn Host) -> Result<Vec<Table>> {
        let sql = "SELECT nspname AS schema, relname AS name, format('%I.%I', nspname, relname) AS identifier \
            FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace \
            WHERE relkind = 'r' AND nspname !~ '^pg_' AND nspname <> 'information_schema' ORDER BY 1, 2";
        let mut tables: Vec<Table> = Server(self.port).rows(host, Some(&self.database), sql)?;
        if let Some(asked) = &self.tables {
            if let Some(name) = asked
                .iter()
                .find(|name| !tables.iter().any(|table| table.is(name)))
            {
                return Err(Refusal::invalid(
                    format!(
                        "{} has no table {name} that holds rows itself",
                        self.database
                    ),
                    "leave out `tables` to count all; letter case matters",
                ));
            }
            tables.retain(|table| asked.iter().any(|name| table.is(name)));
        }
        if tables.len() > MAX_TABLES {
            return Err(Refusal::limit(
                format!("{} has more than {MAX_TABLES} tables", self.database),
                "name some of them in `tables`",
            ));
        }
        Ok(tables)
    }
}

impl Read for CountRows {
    const NAME: &str = "postgres.count_rows";
    const EXAMPLE: &str = r#"{"database": "shop"}"#;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let server = Server(self.port);
        let database = &self.database;
        if host.query(&Program::Id.with(["--user"]))?.text()?.trim() != "0" {
            return Err(Refusal::forbidden(
                "only the server's superuser can count the rows of every table",
                "send it as a step of a plan, which a person approves",
            ));
        }
        if !server.holds(
            host,
            &format!("EXISTS (SELECT FROM pg_database WHERE datname = '{database}')"),
        )? {
            return Err(no_database(database));
        }
        let tables = self.tables(host)?;
        // To plan `SELECT count(*)`, the server would call the functions in the table's indexes as the superuser.
        let copies = tables
            .iter()
            .map(|table| format!("--command=COPY {} TO '/dev/null'", table.identifier));
        let count = server
            .psql_in(database)
            .option("--command", Some(SAFE_PATH))
            .args(copies);
        let report = ask(host, &count)?;
        let counts: Vec<u64> = report
            .lines()
            .filter_map(|line| line.strip_prefix("COPY ")?.parse().ok())
            .collect();
        if counts.len() != tables.len() {
            return Err(Program::Psql.unexpected_report("try again"));
        }
        let counted = tables
            .iter()
            .zip(counts)
            .map(|(table, rows)| json!({"schema": table.schema, "name": table.name, "rows": rows}));
        Ok(json!({"database": database, "tables": counted.collect::<Vec<_>>()}))
    }

    fn plan(&self, plan: &mut Draft) -> Result<Rights> {
        let server = Server(self.port);
        server.require(plan)?;
        server.require_database(plan, &self.database)?;
        plan.rate(Risk::Medium);
        plan.tag(Tag::ReadsPrivateData);
        plan.note(
            "The requester receives the tables' names and how many rows each has, but no row.",
        );
        Ok(Rights::Root)
    }
}
