//! Roles and their passwords.

use super::server::{ABSENT, Name, PRESENT, Server};
use crate::actions::prelude::*;

/// The server never sees a password, but its log must not get the verifier either, from which one can be guessed.
const UNLOGGED: &str = "SET log_statement = none; SET log_min_error_statement = panic; \
    SET log_min_duration_statement = -1; SET log_min_duration_sample = -1; SET log_transaction_sample_rate = 0;";

/// Create a PostgreSQL role, which is a database user, with a password that the approver types.
///
/// The requester never sees the password, and the server gets only its verifier. A role that exists keeps the password
/// that it has. Where it may connect from is decided by pg_hba.conf.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Create {
    /// Letter case matters.
    name: Name,
    /// Have the approver type a password. Without one, the role can log in only where pg_hba.conf asks for none, as
    /// does the account of the same name on the local socket.
    #[serde(default)]
    password: bool,
    /// Let it create databases, as a test suite may need to.
    #[serde(default)]
    create_databases: bool,
    /// The port of the server, if the host has several. Default: the default server's.
    port: Option<Port>,
}

impl Change for Create {
    const NAME: &str = "postgres.create_role";
    const EXAMPLE: &str = r#"{"name": "shop", "password": true}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let server = Server(self.port);
        let name = &self.name;
        refuse_reserved(name)?;
        server.require(plan)?;
        let before = plan.fact(&server.role(name))?;
        let role = name.quoted();
        let options = if self.create_databases {
            "LOGIN CREATEDB"
        } else {
            "LOGIN"
        };
        let create = Run::new(server.psql())
            .with_input(format!("CREATE ROLE {role} {options};\n"))
            .sets(server.role(name), PRESENT)
            .undone_by(server.psql())
            .undone_with(format!("DROP ROLE {role};\n"));
        plan.run(create)?;

        let has_password = has_password(server, name);
        if self.password && plan.fact(&has_password)?.as_deref() != Some(SET) {
            let mut step = type_password(plan, server, name).sets(has_password, SET);
            // The password of a new role goes with the role.
            if before.as_deref() != Some(ABSENT) {
                step = step.backed_up(password_backup(server, name), server.psql());
            }
            plan.run(step)?;
            if before.as_deref() == Some(PRESENT) {
                warn_of_password(plan, name);
            }
        }
        if plan.changes_anything() {
            plan.rate(Risk::Medium);
            plan.tag(Tag::GrantsAccess);
        }
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let name = &self.name;
        let wanted = [
            (true, "rolcanlogin", "cannot log in"),
            (self.password, "rolpassword IS NOT NULL", "has no password"),
            (
                self.create_databases,
                "rolcreatedb",
                "cannot create databases",
            ),
        ];
        for (_, condition, fault) in wanted.into_iter().filter(|(is_wanted, ..)| *is_wanted) {
            if !Server(self.port).holds(host, &role_has(name, condition))? {
                return Ok(Goal::unmet(
                    format!("the role {name} {fault}"),
                    "it was there before; see postgres.roles, and drop it or choose another name",
                ));
            }
        }
        Ok(Goal::Met)
    }
}

/// Set the password of a PostgreSQL role to one that the approver types.
///
/// The requester never sees it, and the server gets only its verifier. Undo brings back the old one.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetPassword {
    /// The role.
    name: Name,
    /// The port of the server, if the host has several. Default: the default server's.
    port: Option<Port>,
}

impl Change for SetPassword {
    const NAME: &str = "postgres.set_password";
    const EXAMPLE: &str = r#"{"name": "shop"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let server = Server(self.port);
        let name = &self.name;
        server.require(plan)?;
        server.require_role(plan, name)?;
        warn_of_password(plan, name);
        plan.assume(has_password(server, name), SET);
        let step = type_password(plan, server, name);
        plan.run(step.backed_up(password_backup(server, name), server.psql()))
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let server = Server(self.port);
        let name = &self.name;
        if !server.holds(host, &role_has(name, "rolpassword IS NOT NULL"))? {
            return Ok(Goal::unmet(
                format!("the role {name} has no password"),
                "see the server's log",
            ));
        }
        let usable = "rolcanlogin AND coalesce(rolvaliduntil > now(), true)";
        Ok(if server.holds(host, &role_has(name, usable))? {
            Goal::Met
        } else {
            Goal::MetBut(format!(
                "the role {name} is NOLOGIN or past its VALID UNTIL, so it cannot log in with it"
            ))
        })
    }
}

/// Drop a PostgreSQL role.
///
/// The server refuses while the role owns anything or has privileges, so put postgres.drop_database or postgres.revoke
/// first. Undo brings it back with its password and memberships.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DropRole {
    /// The role.
    name: Name,
    /// The port of the server, if the host has several. Default: the default server's.
    port: Option<Port>,
}

impl Change for DropRole {
    const NAME: &str = "postgres.drop_role";
    const EXAMPLE: &str = SetPassword::EXAMPLE;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let server = Server(self.port);
        let name = &self.name;
        refuse_reserved(name)?;
        server.require(plan)?;
        let owns =
            format!("EXISTS (SELECT FROM pg_database WHERE pg_get_userbyid(datdba) = '{name}')");
        if plan.is_idle() && server.holds(plan.host(), &owns)? {
            return Err(Refusal::invalid(
                format!("the role {name} owns a database"),
                "see postgres.databases, and drop that in an earlier step",
            ));
        }
        let step = Run::new(server.psql())
            .with_input(format!("DROP ROLE {};\n", name.quoted()))
            .sets(server.role(name), ABSENT)
            .backed_up(
                role_backup(server, name),
                server.psql().arg("--single-transaction").arg("--file=-"),
            )
            .losing("the role's own settings and its comment, if it has any, are not kept");
        plan.run(step)?;
        plan.assume(has_password(server, name), NONE);
        if plan.changes_anything() {
            plan.warn(format!("Whatever logs in as {name} can no longer do so."));
        }
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let exists = Server(self.port).holds(host, &role_has(&self.name, "true"))?;
        Ok(Goal::met_if(
            !exists,
            format!("the role {} still exists", self.name),
            "see postgres.roles",
        ))
    }
}

const SET: &str = "set";
const NONE: &str = "none";

fn role_has(name: &Name, condition: &str) -> String {
    format!("EXISTS (SELECT FROM pg_authid WHERE rolname = '{name}' AND {condition})")
}

fn has_password(server: Server, name: &Name) -> Fact {
    let sql = format!(
        "SELECT '{SET}' WHERE {}",
        role_has(name, "rolpassword IS NOT NULL")
    );
    Fact::output(format!("the password of {name}"), server.query(&sql), NONE)
}

/// psql's `\password` reads the password twice, as plain lines, and computes the verifier itself.
fn type_password(plan: &mut Draft, server: Server, name: &Name) -> Run {
    let password = plan.secret(&format!("the password of the role {name}"), Quoting::Plain);
    let command = server
        .psql()
        .option("--command", Some(UNLOGGED))
        .option("--command", Some(format!("\\password {}", name.quoted())));
    Run::new(command).with_input(format!("{password}\n{password}\n"))
}

fn warn_of_password(plan: &mut Draft, name: &Name) {
    plan.warn_of(
        Tag::GrantsAccess,
        format!("Whoever knows the new password can log in to PostgreSQL as {name}."),
    );
}

/// Prints the SQL that sets the present password again.
fn password_backup(server: Server, name: &Name) -> Command {
    server.query(&format!(
        "SELECT format('{UNLOGGED} ALTER ROLE %I PASSWORD %L;', rolname, rolpassword) \
         FROM pg_authid WHERE rolname = '{name}'"
    ))
}

/// Prints the SQL that creates the role again.
fn role_backup(server: Server, name: &Name) -> Command {
    let attributes = [
        ("rolsuper", "SUPERUSER"),
        ("rolinherit", "INHERIT"),
        ("rolcreaterole", "CREATEROLE"),
        ("rolcreatedb", "CREATEDB"),
        ("rolcanlogin", "LOGIN"),
        ("rolreplication", "REPLICATION"),
        ("rolbypassrls", "BYPASSRLS"),
    ];
    let attributes = attributes
        .map(|(column, word)| format!("CASE WHEN {column} THEN '{word}' ELSE 'NO{word}' END"));
    let role = format!(
        "SELECT format('{UNLOGGED} CREATE ROLE %I %s CONNECTION LIMIT %s PASSWORD %L;', rolname, \
            concat_ws(' ', {}, 'VALID UNTIL ' || quote_literal(rolvaliduntil)), rolconnlimit, rolpassword) \
         FROM pg_authid WHERE rolname = '{name}'",
        attributes.join(", ")
    );
    // PostgreSQL 16 added the last two options. As JSON, a column that is missing is null.
    let memberships = format!(
        "SELECT format('GRANT %I TO %I%s;', pg_get_userbyid(roleid), pg_get_userbyid(member), \
            ' WITH ' || nullif(concat_ws(', ', CASE WHEN admin_option THEN 'ADMIN OPTION' END, \
                'INHERIT ' || (to_json(m) ->> 'inherit_option'), 'SET ' || (to_json(m) ->> 'set_option')), '')) \
         FROM pg_auth_members m WHERE '{name}' IN (pg_get_userbyid(roleid), pg_get_userbyid(member))"
    );
    server.query(&role).option("--command", Some(memberships))
}

fn refuse_reserved(name: &Name) -> Result<()> {
    if !name.starts_with("pg_") && !["postgres", "public", "none"].contains(&&**name) {
        return Ok(());
    }
    Err(Refusal::invalid(
        format!("the role {name} is PostgreSQL's own"),
        "name another role",
    ))
}
