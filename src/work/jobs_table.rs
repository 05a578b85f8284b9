//! `sys.jobs`: the live statements and those that ended last.

use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType::{Float64, Int64, Timestamp, Utf8};
use arrow::datatypes::TimeUnit;
use chrono::{DateTime, Utc};

use super::job::{Outcome, Phase};
use super::manager::ForemenWorkManager;
use crate::catalog::SystemTable;
use crate::catalog::rows::batch_of;
use crate::error::Result;
use crate::session::Context;

impl SystemTable for ForemenWorkManager {
    fn name(&self) -> &'static str {
        "jobs"
    }

    fn rows(&self, context: &Context) -> Result<RecordBatch> {
        let columns = [
            ("job_id", Utf8),
            ("status", Utf8),
            ("user_name", Utf8),
            ("submitted_ts", Timestamp(TimeUnit::Millisecond, None)),
            ("queued_ms", Float64),
            ("planning_ms", Float64),
            ("running_ms", Float64),
            ("paused_ms", Float64),
            ("elapsed_ms", Float64),
            ("rows_returned", Int64),
            ("error_msg", Utf8),
            ("query", Utf8),
        ];
        let millis = |time: Duration| (time.as_micros() as f64 / 1e3).into();
        let rows = self.visible_to(&context.user).into_iter().map(|job| {
            let progress = job.progress();
            let error = progress
                .outcome
                .as_ref()
                .and_then(Outcome::error)
                .map(ToString::to_string);
            [
                job.id.to_string().into(),
                progress.state().into(),
                job.user.as_str().into(),
                DateTime::<Utc>::from(job.submitted)
                    .timestamp_millis()
                    .into(),
                millis(progress.spent(Phase::Queued)),
                millis(progress.spent(Phase::Planning)),
                millis(progress.spent(Phase::Running)),
                millis(progress.spent(Phase::Paused)),
                millis(progress.elapsed()),
                progress.rows.into(),
                error.as_deref().into(),
                job.sql.as_str().into(),
            ]
        });
        batch_of(columns, rows)
    }
}
