//! Settings, in layers: defaults, a TOML file, `GANGWAY_*` variables, flags.

mod source;

pub use self::source::*;
