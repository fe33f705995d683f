//! Dumps, and restoring them.

use super::database::{creation, database_has};
use super::server::{Name, PRESENT, Server};
use crate::actions::prelude::*;
use crate::step::InputFile;
use crate::text::word;
use crate::{FileType, Pinned};

/// Dump a PostgreSQL database into a new file, as a backup that only root can read.
///
/// The dump is in pg_dump's custom format, or in plain SQL if the file's name ends in `.sql`. It holds no roles. Undo
/// deletes the file, unless the database is gone by then.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Dump {
    /// The database.
    database: Name,
    /// The new file, outside /etc. Missing folders above it are created.
    path: AbsPath,
    /// The port of the server, if the host has several. Default: the default server's.
    port: Option<Port>,
}

impl Change for Dump {
    const NAME: &str = "postgres.dump";
    const EXAMPLE: &str = r#"{"database": "shop", "path": "/var/backups/shop.dump"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let server = Server(self.port);
        server.require(plan)?;
        server.require_database(plan, &self.database)?;
        let format = if is_plain(&self.path) {
            "plain"
        } else {
            "custom"
        };
        let command = server
            .client(Program::PgDump, &self.database)
            .option("--format", Some(format));
        plan.dump(&self.path, command, server.database(&self.database))
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let start = host.read(&self.path, 0, FileType::START_BYTES)?;
        let is_dump = FileType::of(&start) == FileType::PostgresDump
            || String::from_utf8_lossy(&start).contains("-- PostgreSQL database dump");
        Ok(Goal::met_if(
            is_dump,
            format!("{} is not a dump", word(&self.path)),
            "see what else writes there",
        ))
    }
}

/// Restore a PostgreSQL dump into a new database, such as a copy of the one that was dumped.
///
/// It never writes into a database that exists: to replace one, put postgres.drop_database first. The file is used only
/// if it still has the SHA-256 that was shown, or is what an earlier postgres.dump of the plan has made. It is restored
/// whole or not at all.
///
/// A dump is code, and runs in a session of the server's superuser. `owner` decides who owns what it creates, but does
/// not confine a dump that was written to do harm.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Restore {
    /// A dump of one database: in pg_dump's custom or tar format, or plain SQL made without `--create`.
    path: AbsPath,
    /// The new database.
    database: Name,
    /// The role that owns the database, and that the dump is run as. A custom or tar dump's own owners and grants are
    /// then left out. Default: postgres, with the owners and grants that the dump names.
    owner: Option<Name>,
    /// The port of the server, if the host has several. Default: the default server's.
    port: Option<Port>,
}

impl Restore {
    fn command(&self, is_plain: bool) -> Command {
        let server = Server(self.port);
        let owner = self.owner.as_ref();
        if is_plain {
            // `CREATE DATABASE` fails in a transaction, which stops a dump before it can `\connect` to its original.
            return server
                .psql_in(&self.database)
                .args(["--quiet", "--single-transaction"])
                .option(
                    "--command",
                    owner.map(|owner| format!("SET ROLE {}", owner.quoted())),
                )
                .arg("--file=-");
        }
        let command = server
            .client(Program::PgRestore, &self.database)
            .arg("--single-transaction");
        match owner {
            Some(owner) => command
                .args(["--no-owner", "--no-acl"])
                .option("--role", Some(owner)),
            None => command,
        }
    }
}

impl Change for Restore {
    const NAME: &str = "postgres.restore";
    const EXAMPLE: &str =
        r#"{"path": "/var/backups/shop.dump", "database": "shop_copy", "owner": "shop"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let server = Server(self.port);
        let database = &self.database;
        server.require(plan)?;
        if plan.fact(&server.database(database))?.as_deref() == Some(PRESENT) {
            return Err(Refusal::invalid(
                format!("the database {database} already exists"),
                "restore into another name, or use postgres.drop_database in an earlier step",
            ));
        }
        let create = creation(plan, server, database, self.owner.as_ref(), None)?;
        // If the database has appeared after all, this fails, and so keeps the dump out of it.
        plan.run(Run {
            always: true,
            ..create
        })?;

        let input = plan.input_file(&self.path)?;
        let is_plain = match &input {
            InputFile::Dumped(path) => {
                plan.note(format!(
                    "It reads {}, exactly as an earlier step makes it.",
                    word(path)
                ));
                is_plain(path)
            }
            InputFile::Pinned(file) => {
                plan.note(format!("It reads {}: {file}", word(&file.path)));
                if plan.requester_can_change(&file.path) {
                    plan.note(
                        "The requester can write that file, and may have put anything into it.",
                    );
                }
                holds_sql(file)?
            }
        };
        plan.warn_of(
            Tag::RunsCode,
            "A dump is code: whoever wrote it, or a function in it, can act as PostgreSQL's \
             superuser and as the account postgres.",
        );
        plan.run(Run {
            input_file: Some(Box::new(input)),
            ..Run::new(self.command(is_plain))
        })
    }

    /// The restore is one transaction, which the step has seen succeed.
    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let exists =
            Server(self.port).holds(host, &database_has(&self.database, "datallowconn"))?;
        Ok(Goal::met_if(
            exists,
            format!("the database {} cannot be used", self.database),
            "see the server's log",
        ))
    }
}

fn is_plain(path: &str) -> bool {
    path.ends_with(".sql")
}

/// Whether `file` is for psql rather than for pg_restore. Refuses what is for neither.
fn holds_sql(file: &Pinned) -> Result<bool> {
    let what = match file.file_type {
        _ if file.bytes == 0 => "empty".into(),
        FileType::Text => return Ok(true),
        FileType::PostgresDump | FileType::Tar => return Ok(false),
        other => other.to_string(),
    };
    Err(Refusal::invalid(
        format!("{} is {what}, not a dump", word(&file.path)),
        "name a file that pg_dump has made; decompress a `.sql.gz` first",
    ))
}
