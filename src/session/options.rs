//! The options that `ALTER SESSION` sets.

use std::collections::BTreeMap;

use crate::error::{ErrorKind, Result};
use crate::names;

#[derive(Debug, Clone, PartialEq)]
pub enum OptionValue {
    Boolean(bool),
    Long(i64),
    Double(f64),
    String(String),
}

const START_PAUSED: &str = "exec.query.start_paused";
const MAX_ROWS: &str = "exec.query.max_rows";
const UPDATE_RESULT_SETS: &str = "exec.query.return_result_set_for_ddl";
const IEEE_DIVISION: &str = "planner.ieee_754_divide_semantics";

const DEFAULTS: [(&str, OptionValue); 4] = [
    (MAX_ROWS, OptionValue::Long(0)),
    (UPDATE_RESULT_SETS, OptionValue::Boolean(true)),
    (START_PAUSED, OptionValue::Boolean(false)),
    (IEEE_DIVISION, OptionValue::Boolean(false)),
];

/// Dremio's and Drill's tuning knobs, which scripts set and which change no
/// answer. They are accepted and shown in `sys.options`, and have no effect.
const TUNING: [(&str, OptionValue); 13] = [
    ("exec.errors.verbose", OptionValue::Boolean(false)),
    ("planner.broadcast_threshold", OptionValue::Long(10_000_000)),
    ("planner.disable_exchanges", OptionValue::Boolean(false)),
    ("planner.enable_broadcast_join", OptionValue::Boolean(true)),
    (
        "planner.enable_decimal_data_type",
        OptionValue::Boolean(true),
    ),
    ("planner.enable_hashagg", OptionValue::Boolean(true)),
    ("planner.enable_hashjoin", OptionValue::Boolean(true)),
    ("planner.enable_mergejoin", OptionValue::Boolean(true)),
    ("planner.enable_multiphase_agg", OptionValue::Boolean(true)),
    (
        "planner.enable_nljoin_for_scalar_only",
        OptionValue::Boolean(false),
    ),
    ("planner.slice_target", OptionValue::Long(100_000)),
    ("planner.width.max_per_node", OptionValue::Long(0)),
    ("planner.width.max_per_query", OptionValue::Long(1000)),
];

/// The options that a session has changed.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Options(BTreeMap<&'static str, OptionValue>);

impl Options {
    pub fn start_paused(&self) -> bool {
        self.is(START_PAUSED, true)
    }

    /// Whether floating division by zero gives infinity instead of an error.
    pub fn ieee_division(&self) -> bool {
        self.is(IEEE_DIVISION, true)
    }

    /// Whether Drill's driver gets an update count for commands.
    pub fn update_counts(&self) -> bool {
        self.is(UPDATE_RESULT_SETS, false)
    }

    /// The limit that Drill's `setMaxRows` puts on queries.
    pub fn max_rows(&self) -> Option<usize> {
        match self.0.get(MAX_ROWS) {
            Some(&OptionValue::Long(rows)) if rows > 0 => usize::try_from(rows).ok(),
            _ => None,
        }
    }

    fn is(&self, name: &str, value: bool) -> bool {
        self.0.get(name) == Some(&OptionValue::Boolean(value))
    }

    pub fn set(&mut self, name: &str, value: OptionValue) -> Result<()> {
        let (name, default) = find(name)?;
        let expected = match (&default, &value) {
            (OptionValue::Boolean(_), OptionValue::Boolean(_))
            | (OptionValue::Long(_), OptionValue::Long(0..)) => {
                self.0.insert(name, value);
                return Ok(());
            }
            (OptionValue::Boolean(_), _) => "true or false",
            _ => "a whole number, 0 or more",
        };
        Err(ErrorKind::Validation.error(format!("Option {name} must be {expected}")))
    }

    pub fn reset(&mut self, name: &str) -> Result<()> {
        self.0.remove(find(name)?.0);
        Ok(())
    }

    /// Every option as its name, its value and whether this session changed it.
    pub fn all(&self) -> impl Iterator<Item = (&'static str, OptionValue, bool)> {
        known().map(|(name, default)| match self.0.get(name) {
            Some(value) => (name, value.clone(), true),
            None => (name, default, false),
        })
    }
}

fn known() -> impl Iterator<Item = (&'static str, OptionValue)> {
    DEFAULTS.into_iter().chain(TUNING)
}

fn find(name: &str) -> Result<(&'static str, OptionValue)> {
    known()
        .find(|(known, _)| names::same(known, name))
        .ok_or_else(|| {
            let hint = names::nearest(name, known().map(|(name, _)| name))
                .map(|nearest| format!(". Did you mean {nearest}?"))
                .unwrap_or_default();
            ErrorKind::Validation.error(format!("Unknown option {name}{hint}"))
        })
}
