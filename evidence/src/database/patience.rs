//! How long the database is waited for. TCP's own limits notice a host that has gone, but not a server that is stuck.

use std::io;
use std::time::Duration;

use sysknife_base::{Refusal, Result};

use super::failure;

/// For a statement of the shipper, which writes about 1 MiB at most.
pub const TO_SHIP: Duration = Duration::from_secs(60);
/// For a query of the auditor, or its next row. The server may first have to go through all of a large table.
pub const TO_READ: Duration = Duration::from_secs(300);

/// Waits for the database's answer to one statement.
pub async fn within<T>(
    limit: Duration,
    answer: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<T> {
    match tokio::time::timeout(limit, answer).await {
        Ok(answer) => answer.map_err(|error| failure(&error)),
        Err(_) => {
            let cause = io::Error::other(format!(
                "it has not answered a statement within {} s",
                limit.as_secs()
            ));
            let hint =
                "see in pg_stat_activity whether it waits for a lock; nothing is lost meanwhile"
                    .into();
            Err(Refusal {
                hint,
                ..failure(&cause)
            })
        }
    }
}
