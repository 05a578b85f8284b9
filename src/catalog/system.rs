//! The `sys` schema, and those of its tables that need no other module's state.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType::{Boolean, Float64, Int64, Utf8};
use chrono::{FixedOffset, Offset, TimeDelta, TimeZone, Utc};
use chrono_tz::{OffsetComponents, TZ_VARIANTS};
use datafusion::scalar::ScalarValue;
use parking_lot::RwLock;

use super::SystemTable;
use super::rows::batch_of;
use crate::error::Result;
use crate::names;
use crate::session::{Context, OptionValue};

pub(super) const NAME: &str = "sys";

pub(super) struct System(RwLock<BTreeMap<String, Arc<dyn SystemTable>>>);

impl System {
    pub fn new() -> Self {
        let system = Self(RwLock::default());
        system.register(Arc::new(Version(env!("CARGO_PKG_VERSION").to_owned())));
        system.register(Arc::new(Options));
        system.register(Arc::new(TimezoneNames));
        system
    }

    /// Replaces any table of the same name.
    pub fn register(&self, table: Arc<dyn SystemTable>) {
        self.0.write().insert(names::fold(table.name()), table);
    }

    pub fn get(&self, name: &str) -> Option<Arc<dyn SystemTable>> {
        self.0.read().get(&names::fold(name)).cloned()
    }

    pub fn all(&self) -> Vec<Arc<dyn SystemTable>> {
        self.0.read().values().cloned().collect()
    }
}

pub(super) struct Version(pub String);

impl SystemTable for Version {
    fn name(&self) -> &'static str {
        "version"
    }

    /// Builds record no commit or time, so those columns are empty.
    fn rows(&self, _: &Context) -> Result<RecordBatch> {
        let release = concat!("Gangway ", env!("CARGO_PKG_VERSION"));
        let columns = [
            "version",
            "commit_id",
            "commit_message",
            "commit_time",
            "build_email",
            "build_time",
        ];
        let row = [self.0.as_str(), "", release, "", "", ""];
        batch_of(
            columns.map(|name| (name, Utf8)),
            [row.map(ScalarValue::from)],
        )
    }
}

struct Options;

impl SystemTable for Options {
    fn name(&self) -> &'static str {
        "options"
    }

    fn rows(&self, context: &Context) -> Result<RecordBatch> {
        let columns = [
            ("name", Utf8),
            ("kind", Utf8),
            ("type", Utf8),
            ("status", Utf8),
            ("num_val", Int64),
            ("string_val", Utf8),
            ("bool_val", Boolean),
            ("float_val", Float64),
        ];
        let rows = context.options.all().map(|(name, value, is_changed)| {
            let (kind, long, text, flag, double) = match value {
                OptionValue::Long(it) => ("LONG", Some(it), None, None, None),
                OptionValue::String(it) => ("STRING", None, Some(it), None, None),
                OptionValue::Boolean(it) => ("BOOLEAN", None, None, Some(it), None),
                OptionValue::Double(it) => ("DOUBLE", None, None, None, Some(it)),
            };
            let (level, status) = if is_changed {
                ("SESSION", "CHANGED")
            } else {
                ("SYSTEM", "DEFAULT")
            };
            let text = ScalarValue::Utf8(text);
            [
                name.into(),
                kind.into(),
                level.into(),
                status.into(),
                long.into(),
                text,
                flag.into(),
                double.into(),
            ]
        });
        batch_of(columns, rows)
    }
}

struct TimezoneNames;

impl SystemTable for TimezoneNames {
    fn name(&self) -> &'static str {
        "timezone_names"
    }

    fn rows(&self, _: &Context) -> Result<RecordBatch> {
        let columns = [
            ("timezone_name", Utf8),
            ("tz_offset", Utf8),
            ("offset_daylight_savings", Utf8),
            ("is_daylight_savings", Boolean),
        ];
        let now = Utc::now().naive_utc();
        let rows = TZ_VARIANTS.iter().map(|zone| {
            let offset = zone.offset_from_utc_datetime(&now);
            let standard = i32::try_from(offset.base_utc_offset().num_seconds()).ok();
            let standard = standard.and_then(FixedOffset::east_opt);
            [
                zone.name().into(),
                ScalarValue::Utf8(standard.map(|it| it.to_string())),
                offset.fix().to_string().into(),
                (offset.dst_offset() != TimeDelta::zero()).into(),
            ]
        });
        batch_of(columns, rows)
    }
}
