//! The prompt: reads statements over any number of lines, and keeps history.

use std::io;
use std::path::{Path, PathBuf};

use rustyline::error::ReadlineError;
use rustyline::{Behavior, Config, DefaultEditor};
use tokio::task::block_in_place;

use super::runner::{Runner, Stop};
use super::terminal::report;
use crate::error::ErrorKind;
use crate::sql::split_script;
use crate::state;

const PROMPT: &str = "gangway> ";
const CONTINUATION: &str = "      -> ";
const HISTORY_ENTRIES: usize = 1_000;
const HELP: &str = "End a statement with ; to run it. Ctrl-C cancels, Ctrl-R searches the history, Ctrl-D exits.\n\
    Look around with SHOW SCHEMAS; USE name; SHOW TABLES; DESCRIBE name;";

pub(super) async fn run(runner: &Runner, state_dir: &Path) -> Result<(), Stop> {
    let mut prompt = Prompt::new(state_dir)?;
    report(HELP);
    while let Some(entry) = block_in_place(|| prompt.read())? {
        for statement in split_script(&entry).0 {
            match runner.run(statement, ctrl_c).await {
                Ok(()) => continue,
                // A new connection would silently lack this one's schema and options.
                Err(Stop::Failed(lost)) if lost.kind == ErrorKind::Connection => {
                    return Err(lost.into());
                }
                Err(stop @ Stop::Terminal(_)) => return Err(stop),
                Err(stop) => report(stop),
            }
            break;
        }
    }
    Ok(())
}

async fn ctrl_c() -> io::Result<()> {
    tokio::signal::ctrl_c().await
}

struct Prompt {
    editor: DefaultEditor,
    /// `None` once the history has proved impossible to keep.
    history: Option<PathBuf>,
}

impl Prompt {
    fn new(state_dir: &Path) -> Result<Self, ReadlineError> {
        let config = Config::builder()
            .max_history_size(HISTORY_ENTRIES)?
            .history_ignore_space(true)
            .behavior(Behavior::PreferTerm);
        let mut editor = DefaultEditor::with_config(config.build())?;
        let history = state_dir.join("shell_history");
        // There is none at first. Any other fault shows when it is written.
        let _ = state::create(state_dir);
        let _ = editor.load_history(&history);
        Ok(Self {
            editor,
            history: Some(history),
        })
    }

    /// Lines up to one that ends a statement, or `None` to exit.
    fn read(&mut self) -> Result<Option<String>, ReadlineError> {
        let mut entry = String::new();
        loop {
            let prompt = if entry.is_empty() {
                PROMPT
            } else {
                CONTINUATION
            };
            let line = match self.editor.readline(prompt) {
                Ok(line) => line,
                Err(ReadlineError::Interrupted) => {
                    entry.clear();
                    continue;
                }
                Err(ReadlineError::Eof) => return Ok(None),
                Err(error) => return Err(error),
            };
            entry.extend([&line, "\n"]);
            match entry.trim().trim_end_matches(';').to_lowercase().as_str() {
                "exit" | "quit" | "\\q" => return Ok(None),
                "help" | "\\?" => report(HELP),
                _ if split_script(&entry).1.is_some() => continue,
                _ => {
                    self.remember(entry.trim_end())?;
                    return Ok(Some(entry));
                }
            }
            entry.clear();
        }
    }

    fn remember(&mut self, entry: &str) -> Result<(), ReadlineError> {
        self.editor.add_history_entry(entry)?;
        if let Some(history) = &self.history
            && let Err(error) = self.editor.append_history(history)
        {
            report(format_args!(
                "Not keeping history in {}: {error}",
                history.display()
            ));
            self.history = None;
        }
        Ok(())
    }
}

impl From<ReadlineError> for Stop {
    fn from(error: ReadlineError) -> Self {
        Self::Terminal(io::Error::other(error))
    }
}
