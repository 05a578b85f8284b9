//! Runs one statement: streams its rows out, shows progress, and cancels.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressState, ProgressStyle};
use rustix::fs::{FileType, fstat};
use tokio::task::{block_in_place, yield_now};

use super::output::Style;
use super::terminal::report;
use crate::client::{Client, Rows};
use crate::error::Error;

/// Few enough that a terminal shows them before Ctrl-C feels slow.
const ROWS_PER_WRITE: usize = 2_048;
const TICK: Duration = Duration::from_millis(100);

/// Why a statement's result was not shown whole.
#[derive(Debug, thiserror::Error)]
pub(super) enum Stop {
    #[error(transparent)]
    Failed(#[from] Error),
    #[error("Canceled")]
    Canceled,
    #[error("The statement completed before it could be canceled")]
    Completed,
    #[error("No longer waiting for the server to confirm the cancel")]
    Abandoned,
    #[error("Cannot use the terminal or the output: {0}")]
    Terminal(#[from] io::Error),
}

pub(super) struct Runner {
    client: Client,
    style: Style,
    shows_progress: bool,
}

impl Runner {
    pub(super) fn new(client: Client, style: Style) -> Self {
        // A pipe may lead to a pager, which has the terminal to itself.
        let is_piped = fstat(io::stdout())
            .is_ok_and(|output| FileType::from_raw_mode(output.st_mode) == FileType::Fifo);
        let shows_progress = io::stderr().is_terminal() && !is_piped;
        Self {
            client,
            style,
            shows_progress,
        }
    }

    /// A first `interrupt` cancels the statement, and a second stops waiting.
    pub(super) async fn run(
        &self,
        sql: &str,
        interrupt: impl AsyncFn() -> io::Result<()>,
    ) -> Result<(), Stop> {
        let mut started = None;
        tokio::select! {
            biased;
            interrupted = interrupt() => interrupted?,
            shown = self.show(sql, &mut started) => return shown,
        }
        let mut rows = started.ok_or(Stop::Abandoned)?;
        tokio::select! {
            _ = interrupt() => Err(Stop::Abandoned),
            stop = cancel(&mut rows) => Err(stop?),
        }
    }

    /// Leaves the running statement in `started`, to outlive this future.
    async fn show(&self, sql: &str, started: &mut Option<Rows>) -> Result<(), Stop> {
        let progress = self.progress();
        let rows = started.insert(self.client.query(sql).await?);
        let mut printer = None;
        let mut text = String::new();
        while let Some(batch) = rows.next().await? {
            let printer = printer.get_or_insert_with(|| {
                self.style
                    .printer(batch.schema_ref(), io::stdout().is_terminal())
            });
            for start in (0..batch.num_rows()).step_by(ROWS_PER_WRITE) {
                let slice = batch.slice(start, ROWS_PER_WRITE.min(batch.num_rows() - start));
                printer.rows(&slice, &mut text).map_err(io::Error::other)?;
                progress.inc(slice.num_rows() as u64);
                write(&mut text, &progress)?;
                yield_now().await;
            }
        }
        if rows.was_canceled() {
            return Err(Stop::Canceled);
        }
        if let Some(printer) = &mut printer {
            printer.finish(&mut text).map_err(io::Error::other)?;
            write(&mut text, &progress)?;
        }
        if self.shows_progress {
            progress.finish_and_clear();
            report(tally(progress.position(), progress.elapsed(), 3));
        }
        Ok(())
    }

    fn progress(&self) -> ProgressBar {
        if !self.shows_progress {
            return ProgressBar::hidden();
        }
        let style = ProgressStyle::with_template("{spinner} {tally}")
            .expect("the template is valid")
            .with_key(
                "tally",
                |state: &ProgressState, out: &mut dyn std::fmt::Write| {
                    let _ = out.write_str(&tally(state.pos(), state.elapsed(), 1));
                },
            );
        let progress = ProgressBar::new_spinner().with_style(style);
        progress.enable_steady_tick(TICK);
        progress.with_finish(ProgressFinish::AndClear)
    }
}

/// Waits for the outcome, since a statement that writes may yet commit.
async fn cancel(rows: &mut Rows) -> Result<Stop, Error> {
    rows.cancel();
    while rows.next().await?.is_some() {}
    Ok(if rows.was_canceled() {
        Stop::Canceled
    } else {
        Stop::Completed
    })
}

/// Moves `text` to stdout, from under the progress line if they share a screen.
fn write(text: &mut String, progress: &ProgressBar) -> io::Result<()> {
    let write = || block_in_place(|| io::stdout().write_all(text.as_bytes()));
    if io::stdout().is_terminal() {
        progress.suspend(write)
    } else {
        write()
    }?;
    text.clear();
    Ok(())
}

fn tally(rows: u64, elapsed: Duration, digits: usize) -> String {
    let plural = if rows == 1 { "" } else { "s" };
    format!(
        "{} row{plural} in {:.digits$} s",
        HumanCount(rows),
        elapsed.as_secs_f64()
    )
}
