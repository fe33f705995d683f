//! Sending a host's rows. The database says where to go on, so the host keeps no state, and a row sent twice is stored once.

use serde::Serialize;
use sysknife_audit::{PublicKey, seq_of};
use sysknife_base::Result;

use super::Database;
use super::patience::{TO_SHIP, within};
use crate::Source;

#[derive(Serialize)]
pub struct Shipped {
    pub rows: u64,
    /// The database has a row of that number which the log has not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub differs_at: Option<u64>,
}

impl Database {
    /// `checkpoint` was made before this call. It is sent last, so that the database never has one without its rows;
    /// and even after a fork, of which it is the evidence.
    pub async fn ship(
        &self,
        source: &Source<'_>,
        first_key: &PublicKey,
        checkpoint: &str,
    ) -> Result<Shipped> {
        let log = first_key.log_id();
        let insert_log =
            "insert into sysknife.logs (log, key) values ($1, $2) on conflict do nothing";
        within(
            TO_SHIP,
            self.0.execute(insert_log, &[&log, &first_key.to_pem()]),
        )
        .await?;
        let last = within(
            TO_SHIP,
            self.0
                .query_opt("select seq, line from sysknife.last_row($1)", &[&log]),
        )
        .await?;
        let last = last.map(|row| (row.get::<_, i64>(0) as u64, row.get::<_, String>(1)));

        let (mut lines, mut next) = source.page(last.as_ref().map_or(0, |last| last.0)).await?;
        let mut shipped = Shipped {
            rows: 0,
            differs_at: None,
        };
        if let Some((seq, line)) = last {
            let differs = match lines.first() {
                Some(first) if seq_of(first.as_bytes()) == Some(seq) => lines.remove(0) != line,
                // Without that row but with later ones, it has been archived.
                Some(_) => false,
                None => true,
            };
            shipped.differs_at = differs.then_some(seq);
        }
        let insert_rows = "insert into sysknife.rows (log, seq, line) select $1, * from unnest($2::bigint[], $3::text[]) on conflict do nothing";
        loop {
            let numbers: Vec<_> = lines
                .iter()
                .map(|line| seq_of(line.as_bytes()).map(|seq| seq as i64))
                .collect();
            if !lines.is_empty() {
                shipped.rows += within(
                    TO_SHIP,
                    self.0.execute(insert_rows, &[&log, &numbers, &lines]),
                )
                .await?;
            }
            (lines, next) = source.page(next).await?;
            if lines.is_empty() {
                break;
            }
        }
        let insert_checkpoint = "insert into sysknife.checkpoints (log, note) values ($1, $2)";
        within(
            TO_SHIP,
            self.0.execute(insert_checkpoint, &[&log, &checkpoint]),
        )
        .await?;
        Ok(shipped)
    }
}
