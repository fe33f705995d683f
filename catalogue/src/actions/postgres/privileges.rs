//! What a role may do in a database.

use super::server::{Name, PRESENT, Server, ask};
use crate::actions::prelude::*;

const GRANTED: &str = "granted";
const NOT_GRANTED: &str = "not granted";
const PARTLY: &str = "partly granted";
const UNKNOWN: &str = "not known yet";

/// Grant a PostgreSQL role privileges on a database and its tables.
///
/// Privileges on tables cover the tables and views that the schema has now. They come with the use of the schema, and
/// `insert` with the use of its sequences. A database's owner needs none of this.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    /// The database.
    database: Name,
    /// A role, or `public` for every role.
    role: Name,
    /// Any of `connect`, `temporary`, `create` (schemas, and tables in `schema`), `select`, `insert`, `update`, `delete`
    /// and `all`.
    privileges: Several<Privilege>,
    /// Where the tables are. Default: `public`.
    schema: Option<Name>,
    /// The port of the server, if the host has several. Default: the default server's.
    port: Option<Port>,
}

/// Revoke a PostgreSQL role's privileges on a database and its tables.
///
/// It says so if the role still has one of them: through `public`, through another role, or as a superuser. Only `all`
/// also takes away the use of the schema.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Revoke {
    /// The database.
    database: Name,
    /// A role, or `public` for every role.
    role: Name,
    /// As for postgres.grant.
    privileges: Several<Privilege>,
    /// Where the tables are. Default: `public`.
    schema: Option<Name>,
    /// The port of the server, if the host has several. Default: the default server's.
    port: Option<Port>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Privilege {
    Connect,
    Temporary,
    Create,
    Select,
    Insert,
    Update,
    Delete,
    All,
}

/// What a privilege is held on.
#[derive(Clone, Copy, PartialEq)]
enum Object {
    Database,
    Schema,
    Tables,
    Sequences,
}

/// A grant or a revocation.
struct Request<'a> {
    server: Server,
    database: &'a Name,
    role: &'a Name,
    privileges: &'a [Privilege],
    schema: &'a str,
    grants: bool,
}

impl Grant {
    fn request(&self) -> Request<'_> {
        Request {
            server: Server(self.port),
            database: &self.database,
            role: &self.role,
            privileges: &self.privileges,
            schema: self.schema.as_deref().unwrap_or("public"),
            grants: true,
        }
    }
}

impl Revoke {
    fn request(&self) -> Request<'_> {
        Request {
            server: Server(self.port),
            database: &self.database,
            role: &self.role,
            privileges: &self.privileges,
            schema: self.schema.as_deref().unwrap_or("public"),
            grants: false,
        }
    }
}

impl Change for Grant {
    const NAME: &str = "postgres.grant";
    const EXAMPLE: &str =
        r#"{"database": "shop", "role": "reports", "privileges": ["connect", "select"]}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        self.request().plan(plan)?;
        if plan.changes_anything() {
            plan.rate(Risk::Medium);
            plan.tag(Tag::GrantsAccess);
        }
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        Ok(match self.request().first_astray(host)? {
            Some(what) => Goal::unmet(
                format!("{} does not have {what}", self.role),
                "see the server's log",
            ),
            None => Goal::Met,
        })
    }
}

impl Change for Revoke {
    const NAME: &str = "postgres.revoke";
    const EXAMPLE: &str = r#"{"database": "shop", "role": "public", "privileges": ["connect"]}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        self.request().plan(plan)?;
        if plan.changes_anything() {
            plan.rate(Risk::Medium);
        }
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        Ok(match self.request().first_astray(host)? {
            Some(what) => Goal::still_granted(
                format!(
                    "{} still has {what}, through `public`, through another role or as a superuser",
                    self.role
                ),
                "see postgres.databases and postgres.roles, and revoke it there",
            ),
            None => Goal::Met,
        })
    }
}

impl Request<'_> {
    const OBJECTS: [Object; 4] = [
        Object::Database,
        Object::Schema,
        Object::Tables,
        Object::Sequences,
    ];

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        self.server.require(plan)?;
        self.server.require_database(plan, self.database)?;
        if !self.is_public() {
            self.server.require_role(plan, self.role)?;
        }
        for object in Self::OBJECTS {
            if object != Object::Database && !self.keywords(object).is_empty() {
                // postgres.databases tells anyone of a database, but nothing of what is in it.
                plan.depends_on_private_state();
                self.require_schema(plan)?;
            }
            self.plan_for(plan, object)?;
        }
        Ok(())
    }

    /// Names only what is missing, so that the undo takes back no more than the step did.
    fn plan_for(&self, plan: &mut Draft, object: Object) -> Result<()> {
        let aim = if self.grants { GRANTED } else { NOT_GRANTED };
        // What a database that an earlier step creates will grant cannot be asked yet.
        let is_known = plan.assumed(&self.server.is_new(self.database)).is_none()
            && self.server.database(self.database).observe(plan.host())? == PRESENT;
        let mut pending = Vec::new();
        let mut is_mixed = false;
        for keyword in self.keywords(object) {
            let fact = self.fact(object, &[keyword], aim);
            let before = match plan.assumed(&fact) {
                Some(forecast) => forecast.to_owned(),
                None if is_known => fact.observe(plan.host())?,
                None => UNKNOWN.into(),
            };
            if before != aim {
                is_mixed |= before == PARTLY;
                pending.push(keyword);
            }
        }
        if pending.is_empty() {
            return Ok(());
        }
        let fact = self.fact(object, &pending, aim);
        let before = match (is_known, is_mixed, self.grants) {
            (false, _, _) => UNKNOWN,
            (true, true, _) => PARTLY,
            (true, false, true) => NOT_GRANTED,
            (true, false, false) => GRANTED,
        };
        for keyword in &pending {
            plan.assume(self.fact(object, &[keyword], aim), aim);
        }
        plan.assume(fact.clone(), before);
        let psql = self.server.psql_in(self.database);
        let step = Run::new(psql.clone()).sets(fact, aim);
        let step = step.with_input(self.statement(object, &pending, self.grants));
        plan.run(if is_mixed {
            step.irreversible(
                "the privileges differ from table to table now, and that is not recorded",
            )
        } else {
            step.undone_by(psql)
                .undone_with(self.statement(object, &pending, !self.grants))
        })
    }

    fn require_schema(&self, plan: &Draft) -> Result<()> {
        let sql = format!(
            "SELECT count(*) FROM pg_namespace WHERE nspname = '{}'",
            self.schema
        );
        if !plan.is_idle() || ask(plan.host(), &self.server.query_in(self.database, &sql))? != "0" {
            return Ok(());
        }
        Err(Refusal::invalid(
            format!("{} has no schema {}", self.database, self.schema),
            "name the schema that holds the tables; postgres.count_rows lists them",
        ))
    }

    fn is_public(&self) -> bool {
        self.role.eq_ignore_ascii_case("public")
    }

    /// What is asked for on `object`, in SQL's words.
    fn keywords(&self, object: Object) -> Vec<&'static str> {
        use Privilege::*;
        let for_schema: &[_] = if self.grants {
            &[Create, Select, Insert, Update, Delete]
        } else {
            &[]
        };
        let implied_by: &[(&str, &[Privilege])] = match object {
            Object::Database => &[
                ("CONNECT", &[Connect]),
                ("TEMPORARY", &[Temporary]),
                ("CREATE", &[Create]),
            ],
            Object::Schema => &[("USAGE", for_schema), ("CREATE", &[Create])],
            Object::Tables => &[
                ("SELECT", &[Select]),
                ("INSERT", &[Insert]),
                ("UPDATE", &[Update]),
                ("DELETE", &[Delete]),
                ("TRUNCATE", &[]),
                ("REFERENCES", &[]),
                ("TRIGGER", &[]),
            ],
            Object::Sequences => &[("USAGE", &[Insert]), ("SELECT", &[]), ("UPDATE", &[])],
        };
        let is_asked = |by: &[Privilege]| {
            self.privileges
                .iter()
                .any(|asked| *asked == All || by.contains(asked))
        };
        implied_by
            .iter()
            .filter(|(_, by)| is_asked(by))
            .map(|(keyword, _)| *keyword)
            .collect()
    }

    fn statement(&self, object: Object, keywords: &[&str], grants: bool) -> String {
        let schema = self.schema;
        let target = match object {
            Object::Database => format!("DATABASE {}", self.database.quoted()),
            Object::Schema => format!("SCHEMA \"{schema}\""),
            Object::Tables => format!("ALL TABLES IN SCHEMA \"{schema}\""),
            Object::Sequences => format!("ALL SEQUENCES IN SCHEMA \"{schema}\""),
        };
        let role = if self.is_public() {
            "PUBLIC".into()
        } else {
            self.role.quoted()
        };
        let keywords = keywords.join(", ");
        if grants {
            format!("GRANT {keywords} ON {target} TO {role};\n")
        } else {
            format!("REVOKE {keywords} ON {target} FROM {role};\n")
        }
    }

    /// A query for the `oid` and the `acl` of each such object.
    fn objects(&self, object: Object) -> String {
        let schema = self.schema;
        let relations = |default: &str, kinds: &str| {
            format!(
                "SELECT c.oid, coalesce(relacl, acldefault('{default}', relowner)) AS acl \
                 FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace \
                 WHERE nspname = '{schema}' AND relkind IN ({kinds})"
            )
        };
        match object {
            Object::Database => "SELECT oid, coalesce(datacl, acldefault('d', datdba)) AS acl \
                FROM pg_database WHERE datname = current_database()"
                .into(),
            Object::Schema => format!(
                "SELECT oid, coalesce(nspacl, acldefault('n', nspowner)) AS acl \
                 FROM pg_namespace WHERE nspname = '{schema}'"
            ),
            Object::Tables => relations("r", "'r', 'p', 'v', 'm', 'f'"),
            Object::Sequences => relations("s", "'S'"),
        }
    }

    /// Whether the role itself has been granted the privileges. With no such object, it is as `aim` would have it.
    fn fact(&self, object: Object, keywords: &[&str], aim: &str) -> Fact {
        let grantee = if self.is_public() {
            "0".into()
        } else {
            format!("(SELECT oid FROM pg_roles WHERE rolname = '{}')", self.role)
        };
        let empty = if object == Object::Schema {
            NOT_GRANTED
        } else {
            aim
        };
        let sql = format!(
            "SELECT CASE WHEN count(*) = 0 THEN '{empty}' WHEN bool_and(held) THEN '{GRANTED}' \
                WHEN bool_or(held) THEN '{PARTLY}' END \
             FROM (SELECT EXISTS (SELECT FROM aclexplode(acl) \
                WHERE grantee = {grantee} AND privilege_type = keyword) AS held \
                FROM ({}) objects, unnest(ARRAY['{}']) keyword) grants",
            self.objects(object),
            keywords.join("', '")
        );
        Fact::output(
            self.describe(object, &keywords.join(", ")),
            self.server.query_in(self.database, &sql),
            NOT_GRANTED,
        )
    }

    fn describe(&self, object: Object, keyword: &str) -> String {
        let schema = self.schema;
        match object {
            Object::Database => format!("{keyword} on {}", self.database),
            Object::Schema => format!("{keyword} on the schema {schema}"),
            Object::Tables => format!("{keyword} on the tables in {schema}"),
            Object::Sequences => format!("{keyword} on the sequences in {schema}"),
        }
    }

    /// A privilege that the role in effect lacks though it is granted, or has though it is revoked.
    fn first_astray(&self, host: &dyn Host) -> Result<Option<String>> {
        let role = if self.is_public() {
            "public"
        } else {
            self.role
        };
        for object in Self::OBJECTS {
            let function = match object {
                Object::Database => "has_database_privilege",
                Object::Schema => "has_schema_privilege",
                Object::Tables => "has_table_privilege",
                Object::Sequences => "has_sequence_privilege",
            };
            for keyword in self.keywords(object) {
                // Without `OFFSET`, the server may call the function before it has picked the objects.
                let sql = format!(
                    "SELECT count(*) FROM ({} OFFSET 0) objects WHERE {function}('{role}', oid, '{keyword}') <> {}",
                    self.objects(object),
                    self.grants
                );
                if ask(host, &self.server.query_in(self.database, &sql))? != "0" {
                    return Ok(Some(self.describe(object, keyword)));
                }
            }
        }
        Ok(None)
    }
}
